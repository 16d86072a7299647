"""Agents that run a weight rule, or any rule on several markets, in one account."""

from dataclasses import replace

import numpy as np
import pytest
from swarm_cases import BIRTH, DAY, HOLD, HOUR, RULE, UNSTEERED, WEIGHTS, Bench, market

from forven_core import promotion
from forven_core.clock import Clock
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import Stage, Store
from forven_core.store.books import Books
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from swarm.replay.records import Founder, ReplayPlan
from swarm.replay.run import replay


def with_universe(home, **settings):
    bench = Bench(home, "C", **UNSTEERED | settings)
    bench.store.markets.add_universe("U", [market("A"), market("B")])
    return bench


def backtest(store, text, names, born, until):
    markets = [store.markets.load(name, until) for name in store.markets.members(names)]
    return History(markets, HiveConfig().costs, born, pessimistic=False).run(parse(text))


@pytest.mark.parametrize(
    ("text", "names"), [(WEIGHTS, ["U"]), (WEIGHTS, ["C"]), (RULE, ["U"]), (RULE, ["U/A", "C"])]
)
def test_fed_bar_by_bar_across_restarts_its_equity_is_its_backtests(forven_home, text, names):
    bench = with_universe(forven_home)
    agent, equity = bench.spawn(text, *names, capital=1000), []
    for bar in range(50):
        if bar % 17 == 5:
            bench.restart()
        bench.run(1, HOUR)
        equity.append(bench.roster.get(agent).summary.equity / 1000)
    expected = backtest(bench.store, text, names, BIRTH, BIRTH + 3 * DAY)
    assert np.ptp(equity) > 0.002
    assert equity == pytest.approx(expected.equity[:50], rel=1e-10)
    growth = [mark.growth for mark in Books(bench.store).marks(agent)]
    assert growth[:2] == pytest.approx(np.cumprod(1 + expected.daily_returns)[:2], rel=1e-10)
    assert not bench.messages("agent_fault")
    assert not bench.coordinator.retire(agent).summary.positions


def test_a_new_member_is_taken_up(forven_home):
    bench = with_universe(forven_home)
    agent = bench.spawn("weight = 1 / members()", "U")
    bench.run(1)
    bench.store.markets.add_universe("U", [market("D")])
    bench.run(1)
    summary = bench.roster.get(agent).summary
    weights = {each.market: each.value / summary.equity for each in summary.positions}
    assert weights == pytest.approx(dict.fromkeys(["U/A", "U/B", "U/D"], 1 / 3), abs=0.02)


class Wall(Clock):
    """Not a replay's, so that agents wait."""

    time = BIRTH + 400 * DAY

    def now(self):
        return self.time


def test_markets_imported_one_by_one_are_waited_for_but_not_for_ever(forven_home):
    bench = Bench(forven_home, *(market(name).before(BIRTH) for name in "AB"), **UNSTEERED)
    agent = bench.spawn(HOLD, "A", "B")
    bench.store = Store(forven_home, wall := Wall())
    bench.restart()

    def arrive(name, days):
        bench.store.markets.add(market(name).before(BIRTH + days * DAY))
        bench.coordinator.tick()
        summary = bench.roster.get(agent).summary
        return (summary.until - BIRTH) / DAY, [each.market for each in summary.positions]

    assert arrive("A", 2) == (0, [])
    wall.time += HOUR
    assert arrive("B", 2) == (2, ["A", "B"])
    assert arrive("A", 4) == (2, ["A", "B"])
    wall.time += DAY
    assert arrive("A", 4) == (4, ["A"])


def test_a_weight_rule_that_never_closes_a_trade_is_promoted_on_its_days(forven_home):
    rising = market("A").bars
    trend = np.exp(np.arange(len(rising)) * 1e-3)
    prices = {name: getattr(rising, name) * trend for name in ("open", "high", "low", "close")}
    bench = Bench(forven_home, **UNSTEERED)
    bench.store.markets.add_universe("U", [replace(market("A"), bars=replace(rising, **prices)), market("B")])
    bench.store.control.set_mode(AutonomyMode.Semi)
    strategy = bench.judged("weight = 0.3", "U")
    agent = bench.factory.from_stored(strategy).id
    bench.run(5)
    assert "It has 4 of 10 days in the market on paper." in promotion.unmet(
        bench.store, strategy, bench.config
    )
    bench.run(11)
    assert bench.roster.get(agent).stage is Stage.SHADOW
    assert not Books(bench.store).trades(agent)


def test_the_cap_is_for_each_member_and_tools_work_on_the_account(forven_home):
    bench = with_universe(forven_home, weights="fitness", total_capital=10_000, initial_mode="semi")
    agent = bench.spawn("window = 30\nweight = 0.2 * zscore(close, window)", "U", capital=9000)
    assert bench.roster.get(agent).capital == 3000
    bench.run(1, HOUR)
    assert bench.roster.get(agent).capital == 3000
    bench.run(1, 40 * DAY)
    assert bench.use(agent, "backtest")["market"] == "U"
    assert np.isfinite(bench.use(agent, "tune_parameters")["skill_sharpe"])
    with pytest.raises(ForvenError, match="takes no orders by hand"):
        bench.use(agent, "submit_order", side="buy", quantity=1)
    assert not bench.roster.get(agent).by_hand


def test_a_replay_outlives_the_culling_of_its_portfolio(forven_home):
    bench = with_universe(forven_home, age_cull_days=10)
    bench.store.clock.time = BIRTH + 400 * DAY
    churn = Founder(strategy="weight = 0.1 * sign(roc(close, 1))", markets=["U"])
    assert replay(bench.store, bench.config, ReplayPlan(founders=[churn], interval_hours=960)).deaths == 1


@pytest.mark.parametrize("weights", ["fitness", "fixed"])
def test_a_replay_says_when_a_portfolios_capital_was_changed(forven_home, weights):
    bench = with_universe(forven_home, weights=weights, age_cull_days=1000)
    bench.store.clock.time = BIRTH + 400 * DAY
    churn = Founder(strategy="weight = 0.1 * sign(roc(close, 1))", markets=["U"])
    result = replay(bench.store, bench.config, ReplayPlan(founders=[churn], interval_hours=960))
    assert any("capital was changed" in each.cause for each in result.skipped) == (weights == "fitness")


def test_a_replay_of_a_universe(forven_home):
    bench = with_universe(forven_home)
    bench.store.clock.time = BIRTH + 400 * DAY
    plan = ReplayPlan(founders=[Founder(strategy=WEIGHTS, markets=["U"])], interval_hours=960, replace=False)
    result = replay(bench.store, bench.config, plan)
    expected = backtest(bench.store, WEIGHTS, ["U"], result.start, result.end)
    assert result.agents[0].growth[:-1] == pytest.approx(np.cumprod(1 + expected.daily_returns)[:-1])
