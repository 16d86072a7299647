"""Fills a workspace as a year of the daemon and the swarm would leave it, for the benchmarks of the server.

python benchmarks/aged_workspace.py HOME [--strategies 30000]
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from daemon.research.context import ResearchContext
from forven_actors.campaigns.judging import run_gauntlet
from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs, HiveConfig
from forven_core.evidence import Verdict
from forven_core.markets.generated import noise_market, planted_market, planted_rule
from forven_core.store import NewStrategy, Store
from forven_core.store.agents import AgentSource
from forven_core.store.crucibles import CrucibleStatus, Idea, Origin
from forven_core.store.research import Action, Kind, Lesson, State
from forven_core.store.roster import Roster
from forven_core.store.threads import Threads
from forven_core.strategies.language import parse

RULE = "span = {}\nlong_entry = zscore(close, span) < -{}\nlong_exit = zscore(close, span) > 0\n"
_FIGURES = {"sharpe": 1.0, "skill_sharpe": 0.5, "total_return": 0.2, "daily_drawdown": 0.1, "trades": 200}
_EVENTS = """
    WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted LIMIT ?)
    INSERT INTO events SELECT NULL, ? + n, iif(n % 3, 'trade', 'phase'), 'user-' || (1 + n % ?),
        'It sold 0.25 at 61,204.50, for a gain of 12.40.', '{}' FROM counted
"""
_TRADE = {
    "market": "BTC", "side": "long", "entry_time": 0, "entry_price": 1.0, "exit_time": 3600, "exit_price": 1.1,
    "exit_reason": "signal", "quantity": 1.0, "net_return": 0.1, "pnl": 0.1, "chapter": "uncertified",
}  # fmt: skip


@dataclass(frozen=True)
class Aged:
    """Every strategy's id, and the busiest of each other thing. The thread is on the last strategy."""

    strategies: list[str]
    crucible: str
    agent: str
    thread: str


def age(home: Path, count: int) -> Aged:
    """For every 30 strategies there are 10 verdicts, 1,000 events, an agent and a thread, and a crucible for 50."""
    with Store(home) as store:
        store.markets.add(replace(planted_market("BTC", 1, family="reversal", sharpe=4), generated=False))
        store.markets.add_many([noise_market(f"NOISE-{seed}", seed, years=4) for seed in range(2, 11)])
        judged = run_gauntlet(planted_rule("reversal", 1), ["BTC"], store=store).id
        with store.database.transaction():
            ids = _strategies(store, count, judged)
            crucible, agent = _crucibles(store, ids), _agents(store, ids)
            store.database.write(_EVENTS, count * 1000 // 30, store.clock.now() - 2e6, count // 30)
            return Aged(ids, crucible, agent, _threads(store, ids))


def _strategies(store: Store, count: int, judged: str) -> list[str]:
    """Those that fell carry real checks, so that their evidence is of a real size."""
    names, evidence = store.markets.names(), store.evidence.history(judged)[-1]
    rules = (parse(RULE.format(10 + number % 100, 1 + number / 1e5)) for number in range(count))
    new = [
        NewStrategy(each.source, each.version, [names[n % 10]], Costs(), "evolution", None, None, _FIGURES)
        for n, each in enumerate(rules)
    ]
    ids = [record.id for record in store.strategies.add_many(new)]
    checks = [check for check in evidence.checks if not check.sealed]
    for number, id in enumerate(ids[::3]):
        *passed, last = checks[: 1 + number % len(checks)]
        fell = {"checks": [*passed, last.model_copy(update={"passed": False})], "reason": last.reason}
        changes = {"strategy_id": id, "verdict": Verdict.REJECTED, "look": None}
        store.evidence.put(evidence.model_copy(update=fell | changes))
    return ids


def _crucibles(store: Store, ids: list[str]) -> str:
    context, names = ResearchContext(store, HiveConfig()), store.markets.names()
    for number, first in enumerate(range(0, len(ids), 50)):
        scope = {"thesis": {"indicators": ["rsi"], "timeframe": f"{1 + number}h"}}
        idea = Idea(claim=f"Dips of {1 + number} hours revert.", markets=[names[number % 10]], scope=scope)
        crucible = context.crucibles.add(idea, Origin.AGENT, "mean_reversion", refined=True)[0].id
        for id in ids[first : first + 30]:
            context.tasks.finish(context.tasks.queue(Kind.DEVELOP, crucible)[0], f"Its finalist is {id}.")
            context.decisions.record(Action.DEVELOP, crucible, "It is the most promising.", "fruitless")
            context.entrants.add(id, crucible, State.FELL)
            context.learn(crucible, Lesson.FRUITLESS, id)
        context.crucibles.move(crucible, CrucibleStatus.PARKED, stamp=str(2**40))
    store.database.write("UPDATE research_tasks SET created_at = created_at - ?", DAY_SECONDS)
    return crucible


def _agents(store: Store, ids: list[str]) -> str:
    """All but the last ten have retired after 100 days, and the last has closed a trade for each strategy."""
    roster, config, now = Roster(store), HiveConfig(), int(store.clock.now())
    chosen, rng = ids[::30], np.random.default_rng(0)
    for number, id in enumerate(chosen):
        fields = {"family": "user", "source": AgentSource.USER, "by_operator": True, "born": now}
        agent = roster.admit(config, 1000, markets=["BTC"], strategy_id=id, **fields).id
        first = now // DAY_SECONDS - 365 + 265 * number // len(chosen)
        for day, profit in enumerate(np.cumsum(rng.normal(0, 5, 100)), first):
            marks = {"day": day * DAY_SECONDS, "growth": 1 + profit / 1000, "profit": profit, "capital": 1000}
            store.database.insert("agent_days", agent_id=agent, **marks)
        if number < len(chosen) - 10:
            roster.update(agent, retired=now, reason="It was culled.")
    for _ in ids:
        store.database.insert("agent_trades", agent_id=agent, document=json.dumps(_TRADE))
    return agent


def _threads(store: Store, ids: list[str]) -> str:
    """Each has ten messages, but for the last, which has one for every ten strategies."""
    threads = Threads(store)
    for id in [*ids[::30], ids[-1]]:
        thread = threads.open(id).id
        for number in range(len(ids) // 10 if id == ids[-1] else 10):
            threads.add_message(thread, "assistant" if number % 2 else "user", "It loses in ranges. " * 30)
    return thread


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--strategies", type=int, default=30_000)
    asked = parser.parse_args()
    aged = age(asked.home, asked.strategies)
    print(json.dumps(vars(aged) | {"strategies": [aged.strategies[0], aged.strategies[-1]]}))
