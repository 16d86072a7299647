"""A certified strategy trades as it was tested, and is retired only once its edge has gone."""

import numpy as np
import pytest
from swarm_cases import DAY, HOLD, Bench

from forven_core.promotion.kill_switch_odds import drawdown_odds
from forven_core.promotion.retirement import decay_reason
from forven_core.store import Stage
from swarm.lifecycle.selection import AgentSelection
from swarm.signals.directives import Directive, Effect


def retired_on(sharpe, good_years, dead_years, paths=300):
    """The day on which each simulated strategy is retired, when it is tested daily. Days have fat tails."""
    drift = np.repeat([sharpe / 365**0.5, 0], [365 * good_years, 365 * dead_years])
    days = range(1, len(drift) + 1)
    return np.array(
        [
            next((day for day in days if decay_reason(returns[:day], sharpe, 365)), np.inf)
            for returns in drift + np.random.default_rng(0).standard_t(5, (paths, len(drift))) * 0.6**0.5
        ]
    )


@pytest.mark.parametrize("sharpe", [2, 0.8])
def test_a_true_edge_survives_its_first_year(sharpe):
    assert np.mean(retired_on(sharpe, 1, 0) > 365) >= 0.9


@pytest.mark.parametrize("good_years", [0, 1])
def test_a_sharpe_of_2_is_mostly_retired_within_two_years_of_dying(good_years):
    days = retired_on(2, good_years, 2, paths=150)
    assert np.mean(np.isfinite(days[days > 365 * good_years])) >= 0.6


def test_age_culls_only_the_uncertified_and_a_lost_edge_archives_the_certified(forven_home):
    bench = Bench(forven_home, "A", "B", costs={"fee_bps": 20})
    churn = "long_entry = close > 0\nmax_bars = 1\nsize = 0.01"
    strategy = bench.judged(churn, "A", sharpe=8)
    losing, uncertified = bench.factory.from_stored(strategy).id, bench.spawn(churn + "1", "B")
    modest = bench.factory.from_stored(bench.judged(churn, "B", sharpe=0.5)).id
    bench.run(1, 40 * DAY)
    assert "40 times as likely as its certified Sharpe of 8.00" in bench.roster.get(losing).reason
    assert bench.store.strategies.get(strategy).stage is Stage.ARCHIVED
    assert "Not promoted after 40 days" in bench.roster.get(uncertified).reason
    assert bench.roster.get(modest).retired is None and bench.roster.get(modest).summary.sharpe < 0


@pytest.mark.parametrize("steer_certified", [False, True])
def test_directives_resize_a_certified_entry_only_if_asked_to(forven_home, steer_certified):
    bench = Bench(forven_home, "A", steer_certified=steer_certified, weights="fixed")
    certified = bench.factory.from_stored(bench.judged(HOLD, "A")).id
    uncertified = bench.spawn(HOLD + " and volume >= 0", "A")
    bench.run(1, 0)
    bench.coordinator.direct(Directive(Effect.ScaleDown, "A", "regime", "A test.", 0, DAY, scale=0.5))
    bench.run(1, 3600)
    summaries = (bench.roster.get(each).summary for each in (certified, uncertified))
    held = [each.positions[0].value / each.equity for each in summaries]
    assert held == pytest.approx([0.5 if steer_certified else 1, 0.5], abs=0.02)


def test_the_odds_of_a_drawdown_are_those_of_a_random_walk():
    """With no drift, the chance of a fall of one standard deviation in a year is 0.63, and of two 0.09."""
    days = np.random.default_rng(1).normal(0, 0.05 / 365**0.5, 20_000)
    odds = [drawdown_odds(days, 0, 365, 1 - np.exp(-depth)) for depth in (0.05, 0.1)]
    assert odds == pytest.approx([0.63, 0.09], abs=0.07)  # less, for being read once a day
    assert drawdown_odds(days, 2, 365, 0.05) < odds[0] / 2


def test_two_bad_months_cut_an_old_certified_agents_capital_by_a_third_at_most(forven_home):
    bench = Bench(forven_home, "A")
    agent = bench.factory.from_stored(bench.judged(HOLD, "A"), capital=10_000)
    summary = agent.summary.model_copy(update={"until": agent.born + 3650 * DAY})
    for certified, (least, most) in {True: (6700, 7000), False: (0, 2000)}.items():
        aged = agent.model_copy(update={"summary": summary, "fitness": 0.5, "certified": certified})
        AgentSelection(bench.store, bench.config).rebalance([aged], frozen=False)
        assert least < bench.roster.get(agent.id).capital < most
