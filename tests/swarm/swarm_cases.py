"""Markets, a rule and a small hive that the swarm's tests share."""

import json
from functools import cache

import pytest

from forven_core.clock import SimulatedClock
from forven_core.config import HiveConfig
from forven_core.evidence import Check, Evidence, Verdict
from forven_core.markets.generated import noise_market, planted_market, planted_rule
from forven_core.store import Store
from forven_core.store.books import Books, Step
from forven_core.store.certificates import current_engine
from forven_core.store.roster import Roster
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from forven_core.trading import Trader
from swarm.coordinator import SwarmCoordinator
from swarm.execution.daily_results import DailyResults
from swarm.lifecycle.factory import AgentFactory
from swarm.lifecycle.proposals import GATES

DAY, HOUR, FIRST = 86_400, 3600, 1_514_764_800
BIRTH = FIRST + 60 * DAY
RULE = """
long_entry = zscore(close, 12) < -1
short_entry = zscore(close, 12) > 1.5
long_exit = zscore(close, 12) > 0.5
stop_loss = 1.5 * atr(14)
take_profit = 2 * atr(14)
max_bars = 9
"""
HOLD = "long_entry = close > 0"
WEIGHTS = "weight = 0.3 * clip(zscore(close, 200), -1, 1) / members()\nbuffer = 0.1"
WINNER = planted_rule("reversal", 1)
UNSTEERED = {"pheromones": False, "weights": "fixed", "age_cull_days": 3650}


@cache
def market(name):
    if name == "EDGE":
        return planted_market(name, 1, family="reversal", sharpe=6, years=1)
    return noise_market(name, sum(name.encode()), years=1)


class Bench:
    """A coordinator in this process, on a clock that the test moves."""

    def __init__(self, home, *markets, **settings):
        self.store, self.config = Store(home, SimulatedClock(BIRTH)), HiveConfig(**settings)
        self.store.markets.add_many([market(each) if isinstance(each, str) else each for each in markets])
        self.factory, self.roster = AgentFactory(self.store, self.config), Roster(self.store)
        self.restart()

    def restart(self):
        self.coordinator = SwarmCoordinator(self.store, self.config)

    def spawn(self, text, *markets, capital=None):
        return self.factory.from_rule(parse(text), markets, capital).id

    def spawn_in_format_1(self, text, *markets, capital=1000):
        """Such an agent has a Trader for each market, with an equal part of its capital."""
        agent, costs = self.spawn(text, *markets, capital=capital), self.config.costs
        diary = DailyResults(markets, BIRTH).state()
        own = {
            "warmed_from": {},
            "chapter": "uncertified",
            "trades": [[], []],
            "diary": diary,
            "reputation": {},
        }
        known = (self.store.markets.load(name, BIRTH) for name in markets)
        states = (Trader(parse(text), each, costs, capital / len(markets)).state() for each in known)
        state = b"\n".join([json.dumps(own).encode(), *states])
        Books(self.store).record(Step(agent, 0, state, "{}", "[]", 0.5, [], [], [], [], []), capital)
        return agent

    def run(self, ticks, seconds=DAY):
        return [self.coordinator.tick(int(self.store.clock.now()) + seconds) for _ in range(ticks)]

    def use(self, agent, tool, **arguments):
        return self.coordinator.use_tool(agent, tool, arguments)

    def messages(self, kind):
        return [each.message for each in self.store.events.list(kind=kind, newest_first=False, limit=1000)]

    def judged(self, text, name, gates=GATES, sharpe=None):
        """A stored strategy with a certified verdict that lists these gates. 0.123456 is its sealed figure."""
        rule = parse(text)
        stored = self.store.strategies.add(
            rule.source, rule.version, [name], self.config.costs, origin="user", seen_until=None
        )
        checks = [
            Check(
                name=each,
                value=0.123456,
                threshold=0,
                passed=True,
                reason="0.123456",
                sealed=True,
                metrics={"skill_sharpe": sharpe} if sharpe else {},
            )
            for each in gates
        ]
        stamps = {"data": "", "engine": current_engine(), "look": 1}
        self.store.evidence.put(
            Evidence(
                strategy_id=stored.id, verdict=Verdict.CERTIFIED, reason="0.123456", checks=checks, **stamps
            )
        )
        return stored.id


def assert_backtest_trades(trades, text, bars, born, until, capital):
    """The backtest closes its last position at the end, which an agent does not."""
    known = bars.before(until)
    expected = Backtester(known).run(parse(text), known.bars.count_before(born)).trades
    assert len(trades) >= 3
    assert len(expected) - len(trades) in (0, 1)
    for made, wanted in zip(trades, expected, strict=False):
        wanted = wanted._replace(quantity=wanted.quantity * capital)._asdict()
        for name, value in wanted.items():
            assert made[name] == (pytest.approx(value, rel=1e-9) if isinstance(value, float) else value)
