"""The checks on weight rules and universes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from forven_actors import HiveController
from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs, GauntletConfig
from forven_core.markets.bars import MemberTerms, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.universes import noise_universe, planted_universe, planted_universe_rule
from forven_core.markets.instrument import Instrument
from forven_core.markets.resampled import scaled_volatility
from forven_core.store.seals import own_seal
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.skill import sharpe
from gauntlet import readiness
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.examination import prepare, run_gates
from gauntlet.judge import unfunded
from gauntlet.look_ahead import look_ahead
from gauntlet.screen import Observations, quick_screen
from gauntlet.shifts import Shifts
from gauntlet.spread import spread_cost
from gauntlet.statistics import Sample, deflated_sharpe, dependence
from gauntlet.stress import crashes
from gauntlet.structural import capacity
from gauntlet.subject import Holdout, Subject
from gauntlet.walk_forward import run_walk_forward

FREE = Costs(fee_bps=0, slippage_bps=0)
TREND = planted_universe_rule("trend", 2)


@pytest.fixture(scope="module")
def trending():
    return planted_universe("U", 2, family="trend", sharpe=2, members=24, years=16)


@pytest.fixture(scope="module")
def noise():
    return noise_universe("U", 1, members=24, years=8)


def holdout(markets, text, costs=FREE):
    seal = own_seal(markets[0].bars.timestamp)
    opened = History([each.before(seal) for each in markets], costs)
    return Holdout(Subject(parse(text), opened, GauntletConfig()), History(markets, costs, seal), 1)


def subject(markets, text, costs=FREE):
    return Subject(parse(text), History(markets, costs), GauntletConfig())


def failed(checks):
    return {check.name for check in checks if not check.passed}


def with_column(market, name, values):
    stamps = market.bars.timestamp
    return replace(market, columns={name: Series(stamps, stamps + DAY_SECONDS, values)})


def repriced(market, **columns):
    return replace(market, bars=replace(market.bars, **columns))


def test_a_slow_edge_is_certified_and_a_newcomer_costs_it_nothing(trending):
    with HiveController() as hive:
        hive.store.markets.add_universe("U", trending)
        judged = hive.gauntlet(TREND, ["U"])
        assert (judged.verdict, judged.look) == ("certified", 1), judged.reason
        assert hive.store.evidence.latest(judged.id).members == [each.name for each in trending]
        hive.store.markets.add_universe("U", [replace(noise_universe("V", 5, years=16)[0], name="late")])
        again = hive.gauntlet(judged.id)
        assert (again.checks, hive.store.looks.total()) == (judged.checks, 1)


def test_a_rule_of_entries_is_judged_on_a_universe_too(trending):
    rule = '"""Prices adjust slowly to news."""\nlong_entry = roc(close, 60) > 0\nshort_entry = roc(close, 60) < 0'
    case = holdout(trending[:8], rule, Costs())
    checks = {check.name: check for check in [*prepare(case.subject, tune=False)[1], *run_gates(case)]}
    assert checks["enough_trades"].value < len(case.subject.backtest.trades)
    assert "days redrawn" in checks["monte_carlo"].reason
    assert checks["timeframe_sweep"].metrics["skill_sharpe"].keys() == {"1d"}
    assert checks["deflated_sharpe"].metrics["skill_sharpe"] == case.backtest.skill_sharpe > 0


@pytest.mark.parametrize("persistence", [0, 0.5, 0.9])
def test_days_that_resemble_each_other_count_for_less(persistence):
    series = lfilter([1], [1, -persistence], np.random.default_rng(0).standard_normal((300, 2000)))
    found = np.mean(list(map(dependence, series)))
    assert found == pytest.approx((1 + persistence) / (1 - persistence), rel=0.2)
    assert np.mean([deflated_sharpe(Sample.of(each), 1, 0) > 0.95 for each in series]) < 0.09


def test_a_weight_rules_evidence_is_its_days(noise):
    always = subject(noise[:1], "weight = 0.5").backtest
    assert len(always.trades) == 1 < 1000 < Observations.of(always).found
    rare = "weight = 0.5 * (zscore(close, 500) < -3.5)"
    assert failed(quick_screen(subject(noise[:1], rare))) == {"enough_trades"}


@pytest.mark.parametrize("members", [1, 8])
def test_holding_ever_more_of_a_rising_market_is_not_skill(members):
    checks = []
    for seed in range(12):
        markets = noise_universe("U", seed, members=8, years=10, drift=0.45)[:members]
        aged = [with_column(each, "age", (each.bars.timestamp / 1.77e9) ** 16) for each in markets]
        checks.append(run_deflated_sharpe(holdout(aged, 'weight = 0.005 * column("age") / volatility(60)')))
    assert np.median([check.metrics["skill_sharpe"] for check in checks]) > 1
    assert sum(check.passed for check in checks) <= 2


def test_no_shift_shows_a_slow_rule_its_future():
    rule, copies = parse("weight = 0.1 * sign(roc(close, 250))"), []
    for seed in range(12):
        market = noise_market("N", seed, years=5, bar_seconds=DAY_SECONDS)
        copies.append(
            sharpe(Shifts(History([market], FREE, int(market.bars.timestamp[-1000])), rule).daily(20), 365)
        )
    assert np.mean(copies, axis=0).max() < 0.5


def test_a_window_is_compared_with_the_three_before_it(trending):
    case = holdout(trending, "weight = 0.1 * sign(roc(close, 1)) / members()")
    skill, sealed = History(trending, FREE).run(case.subject.strategy).skill_returns, len(case.backtest.days)
    first = run_walk_forward(case).metrics["out_of_sample"]["windows"][0]
    assert first["training_sharpe"] == pytest.approx(sharpe(skill[:-sealed][-3 * -(-sealed // 5) :], 261))


def test_members_crash_together_in_proportion_to_their_volatility(noise):
    markets = [replace(scaled_volatility(noise[0], size), name=str(size)) for size in (0.5, 1, 2)]
    for weight, sign in ((0.2, -1), (-0.2, 1)):
        own = subject(markets, f"weight = {weight} * (volatility(30) > 0)")
        crashed = next(crashes(own.history, own.backtest)).markets
        pairs = list(zip(markets, crashed, strict=True))
        (bar,) = {int(np.argmax(before.bars.open != after.bars.open)) for before, after in pairs}
        gaps = [each.bars.open[bar] / each.bars.close[bar - 1] - 1 for each in crashed]
        assert gaps == pytest.approx([0.1 * sign, 0.2 * sign, 0.4 * sign], rel=0.03)


def test_regimes_are_the_baskets_whatever_the_order_of_its_members(noise):
    one, other = (readiness.regime_split(subject(each, TREND)) for each in (noise, noise[::-1]))
    alone = readiness.regime_split(subject(noise[:1], TREND))
    assert one.metrics["days"] == other.metrics["days"] != alone.metrics["days"]


def test_capacity_is_that_of_the_thin_members(noise):
    def room(*dollars):
        markets = [
            replace(repriced(noise[0], volume=each / noise[0].bars.close), name=str(number))
            for number, each in enumerate(dollars)
        ]
        return capacity(subject(markets, "weight = 0.25 * (weekday == 1)")).value

    # An order is a quarter of the account, and may be 1% of a day's value.
    assert room(1e8, 1e6) == pytest.approx(4e4, rel=0.03)
    assert room(1e8, 0) == pytest.approx(4e6, rel=0.03)
    assert room(0, 0) is None


def test_members_own_costs_are_stressed_and_replace_the_spread(trending):
    own = subject([replace(each, terms=MemberTerms(cost_bps=10)) for each in trending], TREND, Costs())
    check = readiness.cost_stress(own)
    at_break_even = own.history.run(own.strategy, cost_factor=check.value / 10)
    assert (check.threshold, min(at_break_even.sharpe, at_break_even.skill_sharpe)) == pytest.approx(
        (15, 0), abs=0.05
    )
    assert "was given" in spread_cost(own, check.value).reason


def test_bad_prices_in_a_few_members_hold_only_a_rule_that_lives_on_them(trending):
    def spiked(market):
        close = market.bars.close * np.where(np.arange(len(market.bars)) % 100 == 50, 0.6, 1)
        return replace(
            repriced(market, close=close, low=np.minimum(market.bars.low, close)), closes_only=True
        )

    few, many = ([*map(spiked, trending[:count]), *trending[count:]] for count in (1, 4))
    assert "1 of 24 members" in quick_screen(subject(few, TREND))[0].reason
    assert failed(quick_screen(subject(many, TREND))) == {"data_quality"}
    harvest = "weight = 0.1 * (lag(roc(close, 1), 99) < -0.3)"
    assert failed(quick_screen(subject(few, harvest))) == {"data_quality"}


def test_missing_funding_in_a_few_members_holds_nothing(noise):
    def perpetuals(lacking):
        paid = [Series(each.bars.timestamp, each.bars.timestamp, 0 * each.bars.close) for each in whole]
        return [
            replace(each, instrument=Instrument.PERPETUAL, funding=None if number < lacking else paid[number])
            for number, each in enumerate(whole)
        ]

    whole = [noise_market(f"P{seed}", seed, years=2, bar_seconds=8 * 3600) for seed in range(20)]
    assert unfunded(perpetuals(1), None) is None
    assert unfunded(perpetuals(2), None).value == pytest.approx(1 / 19, abs=0.005)


def test_a_members_own_column_is_tested_for_look_ahead(noise):
    def leaky(market):
        return with_column(market, "carry", np.append(np.diff(np.log(market.bars.close)), 0))

    rule, one = parse('weight = column("carry")'), [*noise[:-1], leaky(noise[-1])]
    assert look_ahead(noise, rule, 0) is None
    assert "column('carry')" in look_ahead(list(map(leaky, noise)), rule, 0).reason
    assert look_ahead(one, rule, 0) is None
    assert noise[-1].name in look_ahead(one, rule, 0, {noise[-1].name: 1.0}).reason


def test_an_exchange_that_closes_early_gives_no_lead():
    west = noise_market("WEST", 1, years=8, bar_seconds=DAY_SECONDS)
    close = np.append(west.bars.open[0], west.bars.close[:-1])  # It learns a day later.
    east = repriced(west, open=np.append(close[0], close[:-1]), close=close)
    markets = [replace(west, days_per_year=261), replace(east, name="EAST", days_per_year=261)]
    own = subject(markets, "weight = 2 * (cross_mean(roc(close, 1)) - roc(close, 1))")
    assert own.backtest.skill_sharpe > 3
    assert [(each.passed, each.decided) for each in readiness.stale_opens(own)] == [(False, False)]


@pytest.mark.parametrize(
    "scale",
    [
        "weight = signal\ntarget_volatility = 0.1\nmax_leverage = 3",
        "risk = 0.1\nweight = signal\ntarget_volatility = 2 * risk",
        "gearing = 0.3\nsized = -0.5 * signal\nweight = gearing * sized / 16 / members()",
    ],
)
def test_tuning_leaves_scale_alone(scale, noise):
    own = subject(noise, f"signal = clip(roc(close, 100), -0.2, 0.25)\n{scale}")
    assert [each.value for each in own.parameters.all] == [100, 0.2, 0.25]


def test_a_number_that_would_stop_a_weight_rule_trading_moves_less(noise):
    (level, _) = subject(noise, "weight = 0.05 * sign(close - 0.99 * sma(close, 10))").parameters.all
    assert level.reach < 0.5


def test_tuning_lowers_the_target_volatility(trending):
    own = subject(trending, TREND + "target_volatility = 0.8")
    assert "`target_volatility`" in next(check.reason for check in own.stress if not check.passed)
    sized, checks = prepare(own, tune=True)
    assert sized.slots["target_volatility"] < 0.5
    assert not failed(checks)


def test_a_members_column_goes_with_it_to_longer_bars():
    markets = planted_universe("U", 1, family="carry", sharpe=2, members=8, years=16)
    found = readiness.timeframe_sweep(subject(markets, planted_universe_rule("carry", 1))).metrics
    assert found["skill_sharpe"]["1w"] > 0.5
