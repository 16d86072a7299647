"""Every check passes a real edge, and has a case that it rejects."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from forven_core.config import Costs, Preset
from forven_core.markets.bars import Bars
from forven_core.markets.generated import noise_market, planted_market, planted_rule
from forven_core.markets.resampled import Moves, scaled_volatility
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.skill import sharpe
from gauntlet import readiness
from gauntlet.bootstrap import run_bootstrap_robustness
from gauntlet.checks import robustness
from gauntlet.cpcv import run_cpcv_pbo
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.examination import GATES, prepare, run_gates
from gauntlet.presets import PRESETS
from gauntlet.screen import beyond_luck, distinct, quick_screen
from gauntlet.statistics import Sample
from gauntlet.stress import normal_drawdown
from gauntlet.structural import capacity, hypothesis, run_structural_validation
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
        holdout_of(edge[0], text).subject.backtest for text in (edge[1], edge[1] + "size = 0.5", DIPS)
    )
    assert not distinct(halved, {"a": other, "b": record}).passed
    assert distinct(halved, {"a": other, "b": record}).metrics["nearest"] == "b"
    assert distinct(other, {"b": record}).passed


def test_readiness_steps_reject_a_losing_rule(noise, holdout_of):
    checks = prepare(holdout_of(noise, DIPS.replace("12", "2"), Costs(fee_bps=30)).subject, tune=True)[1]
    steps = {"timeframe_sweep", "parameter_optimisation", "confirmation", "monte_carlo", "parameter_jitter"}
    assert failed(checks) >= steps | {"cost_stress", "regime_split"}


@pytest.fixture(scope="module")
def echo(noise):
    """Every seventh bar goes the way of the bar 41 before it."""
    moves = Moves.of(noise.bars)
    sign = np.sign(moves.close)
    for bar in range(50, len(sign), 7):
        sign[bar] = sign[bar - 41]
    return with_moves(noise, moves.times(sign * np.sign(moves.close)))


def test_jitter_rejects_a_rule_that_works_at_one_setting_only(echo, holdout_of):
    rule = "n = 40\nlong_entry = lag(close > open, n)\nshort_entry = lag(close < open, n)"
    subject = holdout_of(echo, rule, FREE).subject
    assert subject.backtest.skill_sharpe > 3
    assert not readiness.parameter_jitter(subject).passed


def test_the_break_even_cost_does_break_even(edge, holdout_of):
    subject = holdout_of(*edge).subject
    cost = readiness.cost_stress(subject).value
    at_cost = subject.history.run(subject.strategy, cost_factor=cost / 6.5)
    assert min(at_cost.skill_sharpe, at_cost.sharpe) == pytest.approx(0, abs=0.05)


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
    brief = "long_entry = zscore(close, 300) < -3.2\nmax_bars = 1\nstop_loss = 0.001 * close\nsize = 3"
    assert "crash" in failed(holdout_of(edge[0], brief, FREE).subject.stress)
    dormant = edge[1] + "size = 3 if volatility(2000) > 0.009 else 0.3"
    assert "doubled_volatility" in failed(holdout_of(edge[0], dormant).subject.stress)


@pytest.mark.parametrize(("family", "seed"), [("reversal", 3), ("breakout", 5)])
def test_a_stronger_edge_passes_the_stresses_too_and_leverage_never_does(
    family, seed, holdout_of, monkeypatch
):
    monkeypatch.setattr("forven_core.markets.generated.single.MAX_SHARPE", 8)
    rule = planted_rule(family, seed)
    martingale = "size = 0.1 * 2 ** (sum(close < lag(close, 24), 24) / 4)"
    for ratio in (1, 2, 3, 5, 8):
        market = planted_market("EDGE", seed, family=family, sharpe=ratio, years=3)
        assert not failed(holdout_of(market, rule).subject.stress), ratio
        for sizing in ("size = 4", martingale):
            assert "crash" in failed(holdout_of(market, rule + sizing).subject.stress), (ratio, sizing)


def test_normal_is_the_mean_drawdown_of_walks_with_no_edge():
    returns = np.random.default_rng(0).normal(0, 0.006, (400, 2000))
    levels = np.cumsum(returns, axis=1)
    falls = (np.maximum.accumulate(levels, axis=1) - levels).max(axis=1)
    for edge in (0, 0.003):
        normal = normal_drawdown(SimpleNamespace(daily_returns=returns[0] + edge), PRESETS[Preset.DEFAULT])
        assert normal == pytest.approx(1 - np.exp(-falls.mean()), rel=0.06)


@pytest.mark.parametrize("sizing", ["size = 5", "size = 6 if volume > 0 else 5", ""])
def test_tuning_chooses_a_bearable_size(sizing, edge, holdout_of):
    market = edge[0] if sizing else scaled_volatility(edge[0], 3.5)
    subject = holdout_of(market, edge[1] + sizing).subject
    assert "drawdown" in failed(prepare(subject, tune=False)[1])
    sized, checks = prepare(subject, tune=True)
    assert not failed(checks) & {"drawdown", "doubled_volatility", "crash"}
    assert 0.2 < subject.history.run(sized).max_drawdown < 0.35


@pytest.mark.parametrize(
    "text",
    [
        "long_entry = lag(close > open, 40)",
        "unused = 5\nlong_entry = lag(close > open, 40)",
        "idle = 5\nlong_entry = lag(close > open, 40) and idle > 0",
        "long_entry = lag(close - open, 40) + 0 * hour > 0",
        "long_entry = True\nsize = 1 if lag(close > open, 40) else 0.001",
        "".join(f"p{n} = 5\n" for n in range(30))
        + f"long_entry = {' + '.join(f'p{n}' for n in range(30))} > 0 and lag(close > open, 40)",
    ],
)
def test_no_way_of_writing_a_rule_hides_its_numbers(text, echo, holdout_of):
    holdout = holdout_of(echo, text + "\nmax_bars = 1", FREE)
    assert holdout.subject.backtest.skill_sharpe > 2
    assert not readiness.parameter_jitter(holdout.subject).passed
    assert "Refitted" in run_walk_forward(holdout).reason


def test_an_unused_name_changes_no_check(edge, holdout_of):
    rule = "long_entry = zscore(close, 30) < -2.1\nmax_bars = 11\n"
    plain, padded = (holdout_of(edge[0], text) for text in (rule, rule + "unused = 5"))
    assert prepare(plain.subject, tune=False)[1] == prepare(padded.subject, tune=False)[1]
    assert run_walk_forward(plain).value == run_walk_forward(padded).value


def test_formulas_labels_and_the_scale_of_a_size_are_not_parameters(edge, holdout_of):
    rule = (
        "n = 30\nstart = 13\nh = hour\nmid = (high + low) / 2\n"
        "long_entry = zscore(mid, n) ** 2 > 3 and h >= start and weekday < 5\nsize = 0.5 * min(rsi(close, 14), 1)"
    )
    assert [each.value for each in holdout_of(edge[0], rule).subject.parameters.all] == [30, 3, 14]


def test_a_failed_check_gives_its_value_and_its_limit(noise, holdout_of):
    rule = '"""Trends persist."""\n' + DIPS.split('"""')[2].replace("12", "2") + "size = 5"
    holdout = holdout_of(noise, rule, Costs(fee_bps=30), capital=1e12)
    checks = [*prepare(holdout.subject, tune=False)[1], *run_gates(holdout), beyond_luck(-4, holdout.subject)]
    faults = [check for check in checks if not check.passed]
    assert len(faults) >= 18
    for check in faults:
        shown = [float(each.replace(",", "")) for each in re.findall(r"-?\d[\d,]*(?:\.\d+)?", check.reason)]
        for figure in (check.value, check.threshold):
            assert np.isclose([[figure], [100 * figure]], shown, rtol=0.02, atol=0.051).any(), check
    assert "4 different words are needed, and it has 2" in hypothesis(holdout.subject).reason


def test_constant_prices_are_named_and_have_no_sharpe(noise, holdout_of):
    flat = np.full(len(noise.bars), 100.0)
    market = replace(noise, bars=Bars(noise.bars.timestamp, flat, flat, flat, flat, flat))
    (check,) = quick_screen(holdout_of(market, "long_entry = True\nmax_bars = 1").subject)
    assert (check.decided, "close is 100 on all" in check.reason) == (False, True)
    equity = 0.99 ** np.arange(500)
    returns = equity[1:] / equity[:-1] - 1
    assert returns.std() > 0 == sharpe(returns) == Sample.of(returns).sharpe


def test_structure_needs_a_hypothesis_and_room(edge, holdout_of):
    bare = run_structural_validation(holdout_of(edge[0], edge[1].split('"""')[2]))
    assert not bare.passed
    assert "hypothesis" in bare.reason
    assert not run_structural_validation(holdout_of(*edge, capital=1e10)).passed


def test_a_market_without_volume_says_that_capacity_is_unknown(edge, holdout_of):
    silent = replace(edge[0], bars=replace(edge[0].bars, volume=np.zeros(len(edge[0].bars))))
    for market in (silent, replace(edge[0], volume_unit_unknown=True)):
        check = capacity(holdout_of(market, edge[1]).subject)
        assert check.value is None
        assert "no volume" in check.reason


def test_a_volume_that_may_be_money_must_leave_room_either_way(edge, holdout_of):
    market, text = edge
    in_money = replace(market, bars=replace(market.bars, volume=market.bars.volume / market.bars.close))
    least, most = (capacity(holdout_of(each, text).subject).value for each in (in_money, market))
    assert most > 20 * least
    doubtful = replace(market, volume_unit_unknown=True, volume_may_be_money=True)
    checks = [
        capacity(holdout_of(doubtful, text, capital=each).subject)
        for each in (least / 2, least * 2, most * 2)
    ]
    assert [(each.passed, each.decided) for each in checks] == [(True, True), (False, False), (False, True)]


def test_regime_labels_ignore_their_own_day_and_later_ones(edge, holdout_of):
    subject = holdout_of(*edge).subject
    days = subject.backtest.days
    labels = subject.regimes.labels(History([edge[0]], FREE), days)
    assert set(labels) == {-1, 0, 1, 2, 3}
    for at in range(25, len(days), 97):
        assert (
            subject.regimes.labels(History([edge[0].before(int(days[at]))], FREE), days[at : at + 1])
            == labels[at]
        )


def test_no_preset_eases_a_gate():
    default, gates = vars(PRESETS[Preset.DEFAULT]), list(vars(PRESETS[Preset.DEFAULT]))[5:]
    assert gates[0] == "max_p_value"
    for limits in PRESETS.values():
        for name in gates:
            assert (vars(limits)[name] - default[name]) * (-1 if name.startswith("max") else 1) >= 0
