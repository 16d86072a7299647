"""Every check passes a real edge, and has a case that it rejects."""

from dataclasses import replace

import numpy as np
import pytest

from forven_core.config import Costs, Preset
from forven_core.markets.bars import Bars
from forven_core.markets.generated import noise_market
from forven_core.markets.resampled import Moves
from forven_core.strategies.language import parse
from gauntlet import readiness
from gauntlet.bootstrap import run_bootstrap_robustness
from gauntlet.checks import robustness
from gauntlet.cpcv import run_cpcv_pbo
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.examination import GATES, prepare, run_gates
from gauntlet.presets import PRESETS
from gauntlet.screen import distinct, quick_screen
from gauntlet.structural import capacity, run_structural_validation
from gauntlet.walk_forward import run_walk_forward

FREE = Costs(fee_bps=0, slippage_bps=0)
DIPS = '"""Sharp dips overshoot and then recover."""\nn = 30\nlong_entry = zscore(close, n) < -1.5\nmax_bars = 12\n'


def failed(checks):
    return {check.name for check in checks if not check.passed}


def with_moves(market, moves):
    return replace(market, bars=moves.chained(market.bars.timestamp, market.bars.open[0]))


@pytest.fixture(scope="module")
def noise():
    return noise_market("NOISE", 1, years=6)


@pytest.fixture(scope="module")
def dying(edge, noise):
    """The edge, with noise in its place from the seal on."""
    live, dead = Moves.of(edge[0].bars), Moves.of(noise.bars)
    sealed = np.arange(len(noise.bars)) >= 0.65 * len(noise.bars)
    columns = ("open", "high", "low", "close", "volume")
    return with_moves(
        edge[0], Moves(*(np.where(sealed, getattr(dead, each), getattr(live, each)) for each in columns))
    )


def test_a_real_edge_passes_everything_and_outscores_a_dead_one(edge, dying, holdout_of):
    holdout = holdout_of(*edge)
    checks = prepare(holdout.subject, tune=False)[1]
    assert not failed(checks + run_gates(holdout))
    assert (
        100
        >= robustness(checks + run_gates(holdout))
        > robustness(checks + run_gates(holdout_of(dying, edge[1]))) + 25
    )


@pytest.mark.parametrize("gate", GATES)
def test_each_gate_rejects_an_edge_that_died_at_the_seal(gate, edge, dying, holdout_of):
    check = gate(holdout_of(dying, edge[1]))
    assert check.sealed
    assert not check.passed


def test_each_statistical_gate_rejects_most_noise_even_without_costs(holdout_of):
    gates = (run_deflated_sharpe, run_walk_forward, run_cpcv_pbo, run_bootstrap_robustness)
    holdouts = [
        holdout_of(noise_market("N", seed, years=4, bar_seconds=14_400), DIPS, FREE) for seed in range(30)
    ]
    passes = [sum(gate(holdout).passed for holdout in holdouts) for gate in gates]
    assert max(passes) <= 9, passes


@pytest.mark.parametrize(
    ("drift", "rule"),
    [
        (1.5, "long_entry = close > 0\nmax_bars = 240"),
        (1.5, "long_entry = close > 0\nmax_bars = 240\nsize = 0.5"),
        (1.5, "long_entry = close > sma(close, 600)\nlong_exit = close < sma(close, 600)"),
        (-0.6, "short_entry = close > 0\nmax_bars = 240\nsize = 0.5"),
    ],
)
def test_drift_is_not_skill(drift, rule, holdout_of):
    markets = (noise_market("N", seed, years=8, bar_seconds=14_400, drift=drift) for seed in range(40))
    assert sum(run_deflated_sharpe(holdout_of(market, rule)).passed for market in markets) <= 4


def test_the_bar_rises_with_each_look(edge, holdout_of):
    p_values = [run_deflated_sharpe(holdout_of(*edge, looks=looks)).value for looks in (1, 2, 20)]
    assert p_values[0] < p_values[1] < p_values[2]


def test_walk_forward_refits_on_earlier_bars_only(edge, dying, holdout_of):
    detuned = parse(edge[1])
    detuned = detuned.with_parameters({"lookback": round(detuned.parameters["lookback"] * 1.25)})
    lived, died = (run_walk_forward(holdout_of(market, detuned.source)) for market in (edge[0], dying))
    windows, others = (each.metrics["out_of_sample"]["windows"] for each in (lived, died))
    assert all(window["parameters"]["lookback"] < detuned.parameters["lookback"] for window in windows)
    assert windows[0]["parameters"] == others[0]["parameters"]
    assert windows[0]["training_sharpe"] == pytest.approx(others[0]["training_sharpe"], abs=0.02)


def test_the_screen_drops_the_rare_the_implausible_and_the_skill_less(edge, noise, holdout_of):
    def screened(market, text, costs=None):
        return failed(quick_screen(holdout_of(market, text, costs).subject))

    assert screened(edge[0], "long_entry = zscore(close, 200) < -7\nmax_bars = 5") == {"enough_trades"}
    assert screened(noise, "long_entry = close > open\nmax_bars = 1") == {"not_overfit"}
    moves = Moves.of(noise.bars)
    bouncing = with_moves(noise, moves.times(np.sign(moves.close) * np.resize([1, -1], len(moves.close))))
    assert screened(bouncing, "long_entry = close < open\nshort_entry = close > open", FREE) == {"plausible"}


def test_bad_prices_are_a_hold_and_not_a_rejection(edge, holdout_of):
    bars = edge[0].bars
    close = np.where(np.arange(len(bars)) % 100 == 50, bars.close * 0.6, bars.close)
    spiked = Bars(bars.timestamp, bars.open, bars.high, np.minimum(bars.low, close), close, bars.volume)
    (check,) = quick_screen(holdout_of(replace(edge[0], bars=spiked), edge[1]).subject)
    assert (check.name, check.passed, check.decided) == ("data_quality", False, False)


def test_duplicates_are_found_by_behaviour(edge, holdout_of):
    record, halved, other = (
        holdout_of(edge[0], text).subject.record for text in (edge[1], edge[1] + "size = 0.5", DIPS)
    )
    assert not distinct(halved, {"a": other, "b": record}).passed
    assert distinct(halved, {"a": other, "b": record}).metrics["nearest"] == "b"
    assert distinct(other, {"b": record}).passed


def test_readiness_steps_reject_a_losing_rule(noise, holdout_of):
    checks = prepare(holdout_of(noise, DIPS.replace("12", "2"), Costs(fee_bps=30)).subject, tune=True)[1]
    steps = {"timeframe_sweep", "parameter_optimisation", "confirmation", "monte_carlo", "parameter_jitter"}
    assert failed(checks) >= steps | {"cost_stress", "regime_split"}


def test_jitter_rejects_a_rule_that_works_at_one_setting_only(noise, holdout_of):
    moves = Moves.of(noise.bars)
    sign = np.sign(moves.close)
    for bar in range(50, len(sign), 7):
        sign[bar] = sign[bar - 41]
    echo = with_moves(noise, moves.times(sign * np.sign(moves.close)))
    rule = "n = 40\nlong_entry = lag(close > open, n)\nshort_entry = lag(close < open, n)"
    subject = holdout_of(echo, rule, FREE).subject
    assert subject.record.skill_sharpe > 3
    assert not readiness.parameter_jitter(subject).passed


def test_the_break_even_cost_does_break_even(edge, holdout_of):
    subject = holdout_of(*edge).subject
    cost = readiness.cost_stress(subject).value
    at_cost = subject.history.run(subject.strategy, Costs(fee_bps=cost - 2, slippage_bps=2))
    assert min(at_cost.skill_sharpe, at_cost.annual(at_cost.returns)) == pytest.approx(0, abs=0.05)


def test_tuning_moves_towards_the_planted_parameters(edge, holdout_of):
    planted = parse(edge[1]).parameters
    off = parse(edge[1]).with_parameters({"threshold": round(planted["threshold"] * 0.82, 2)})
    best, _ = prepare(holdout_of(edge[0], off.source).subject, tune=True)
    assert abs(best.parameters["threshold"] - planted["threshold"]) < 0.1 * planted["threshold"]


def test_only_numbers_that_can_move_are_tuned(edge, holdout_of):
    rule = "long_entry = close < 0.97 * sma(close, 50) and hour > 13\nmax_bars = 10"
    parameters = {
        parameter.value: parameter for parameter in holdout_of(edge[0], rule).subject.parameters.all
    }
    assert set(parameters) == {0.97, 50, 10}
    assert parameters[50].whole
    assert parameters[0.97].reach < 0.2


def test_stress_rejects_leverage_and_what_only_looks_safe(edge, holdout_of):
    assert "drawdown" in failed(holdout_of(edge[0], edge[1] + "size = 5").subject.stress)
    brief = "long_entry = zscore(close, 300) < -3.2\nmax_bars = 1\nstop_loss = 0.001 * close"
    assert "crash" in failed(holdout_of(edge[0], brief, FREE).subject.stress)
    dormant = edge[1] + "size = 3 if volatility(2000) > 0.009 else 0.3"
    assert "doubled_volatility" in failed(holdout_of(edge[0], dormant).subject.stress)


def test_structure_needs_a_hypothesis_and_room(edge, holdout_of):
    bare = run_structural_validation(holdout_of(edge[0], edge[1].split('"""')[2]))
    assert not bare.passed
    assert "hypothesis" in bare.reason
    assert not run_structural_validation(holdout_of(*edge, capital=1e10)).passed


def test_a_market_without_volume_says_that_capacity_is_unknown(edge, holdout_of):
    silent = replace(edge[0], bars=replace(edge[0].bars, volume=np.zeros(len(edge[0].bars))))
    for market in (silent, replace(edge[0], volume_in_ticks=True)):
        check = capacity(holdout_of(market, edge[1]).subject)
        assert check.value is None
        assert "no volume" in check.reason


def test_regime_labels_ignore_their_own_day_and_later_ones(edge, holdout_of):
    subject = holdout_of(*edge).subject
    days = subject.record.days
    labels = subject.regimes.labels(edge[0], days)
    assert set(labels) == {-1, 0, 1, 2, 3}
    for at in range(25, len(days), 97):
        assert subject.regimes.labels(edge[0].before(int(days[at])), days[at : at + 1]) == labels[at]


def test_no_preset_eases_a_gate():
    default, gates = vars(PRESETS[Preset.DEFAULT]), list(vars(PRESETS[Preset.DEFAULT]))[5:]
    assert gates[0] == "max_p_value"
    for limits in PRESETS.values():
        for name in gates:
            assert (vars(limits)[name] - default[name]) * (-1 if name.startswith("max") else 1) >= 0
