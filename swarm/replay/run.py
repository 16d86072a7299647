"""The whole swarm over history, on a simulated clock and in a scratch store, and the breeding of replacements."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import pairwise

import numpy as np

from evolution.archive import Archive
from evolution.entries.evaluator import EntryEvaluator
from evolution.island import Island
from evolution.problem import Problem
from evolution.storing import shortfall, store_found
from forven_core.clock import DAY_SECONDS, SimulatedClock, iso
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.display import Reporter, silent
from forven_core.exchanges.fees import venue_costs
from forven_core.scratch import scratch_folder
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.roster import Roster
from forven_core.strategies.tear_sheet import TearSheet
from pheromone.channels import Reading
from swarm import memory
from swarm.coordinator import SwarmCoordinator
from swarm.execution.market_data import MarketData
from swarm.lifecycle.fitness import forward_figures
from swarm.replay.records import Replay, ReplayAgent, ReplayPlan, Skipped
from swarm.replay.setup import ReplaySetup

Start = Callable[[Store, HiveConfig], AbstractContextManager[SwarmCoordinator]]
HISTORY_DAYS = 730
REST_DAYS = 30
_CACHE_MEGABYTES = 64
_SCALED = "Entries were shrunk or skipped, by steering or by a trip of the kill chain."
_RESIZED = (
    "Its capital was changed. A portfolio's positions follow only at its next trades, which cost more, "
    "so its return parts from its backtest's. To compare the two, set `weights: fixed`."
)


def replay(
    store: Store, config: HiveConfig, plan: ReplayPlan, start: Start | None = None, report: Reporter = silent
) -> Replay:
    """The workspace gains only fixed seals and any look. With `start`, the agents run on actors."""
    setup = ReplaySetup.of(store, config, plan)
    clock = SimulatedClock(setup.start)
    inside = config.model_copy(update={"initial_mode": AutonomyMode.Auto, "paper_trials": plan.replace})
    with scratch_folder("replay") as folder, Store(folder, clock, durable=False) as scratch:
        setup.populate(scratch, store, inside)
        look = setup.take_look(store, config, plan)
        breeder, roster = Breeder(scratch, inside, plan.generations, plan.seed), Roster(scratch)
        capital: list[dict[str, float]] = []
        fields: list[dict[str, Reading]] = []
        running = start(scratch, inside) if start else nullcontext(SwarmCoordinator(scratch, inside))
        with running as coordinator:
            for done, time in enumerate(setup.ticks, 1):
                clock.time = time
                tick = coordinator.tick(time)
                if tick["vacancies"] and plan.replace and time < setup.end:
                    breeder.breed(coordinator.ranked_markets()[0])
                capital.append(_by_market(roster.agents()))
                fields.append(coordinator.field())
                report(
                    "Replaying", done, len(setup.ticks), f"{iso(time)[:10]}, {tick['total_agents']} agents"
                )
        return _result(scratch, setup, config, plan, look, capital, fields)


def _by_market(agents: Sequence[AgentInfo]) -> dict[str, float]:
    held: dict[str, float] = {}
    for agent in agents:
        for market in agent.markets:
            held[market] = held.get(market, 0.0) + agent.capital / len(agent.markets)
    return held


def _skipped(scratch: Store, agents: Sequence[AgentInfo], ticks: Sequence[int]) -> list[Skipped]:
    """One entry for each agent and cause, the most frequent first. A cause quotes its first case's figures."""
    cases: dict[tuple[str, str], list[tuple[int, str]]] = {}
    for at, kind, name, text in scratch.events.of_kinds(("entry_refused", "entry_scaled"), 0):
        cause = f"Entries were refused. {text.partition('. ')[2]}" if kind == "entry_refused" else _SCALED
        cases.setdefault((name, re.sub(r"[\d,.]+", "", cause)), []).append((int(at), cause))
    found = [
        Skipped(agent=name, since=each[0][0], until=each[-1][0], ticks=len(each), cause=each[0][1])
        for (name, _), each in cases.items()
    ]
    for agent in agents:
        marks = Books(scratch).marks(agent.id) if agent.summary.members else []
        if days := [after.day for before, after in pairwise(marks) if after.capital != before.capital]:
            found.append(
                Skipped(agent=agent.id, since=days[0], until=days[-1], ticks=len(days), cause=_RESIZED)
            )
        if agent.retired is not None and (left := sum(time > agent.retired for time in ticks)):
            cause = f"It was retired. {agent.reason}"
            found.append(
                Skipped(agent=agent.id, since=agent.retired, until=ticks[-1], ticks=left, cause=cause)
            )
    return sorted(found, key=lambda each: -each.ticks)


def _result(
    scratch: Store,
    setup: ReplaySetup,
    config: HiveConfig,
    plan: ReplayPlan,
    look: int | None,
    capital: Sequence[dict[str, float]],
    fields: Sequence[dict[str, Reading]],
) -> Replay:
    agents = Roster(scratch).agents(retired=True)
    markets = [setup.feed.markets[name] for name in scratch.markets.members(setup.markets)]
    marks = {agent.id: Books(scratch).marks(agent.id) for agent in agents}
    days = np.array(sorted({mark.day for each in marks.values() for mark in each}), np.int64)
    equity = np.full(len(days), config.total_capital, float)
    for each in marks.values():
        profits = np.array([0.0, *(mark.profit for mark in each)])
        equity += profits[np.searchsorted([mark.day for mark in each], days, side="right")]
    before = np.append(config.total_capital, equity[:-1])[: len(days)]
    returns, days_per_year = equity / before - 1, max(market.days_per_year for market in markets)
    figures = forward_figures(returns, days_per_year)
    closes = [market.bars.close[[max(market.count_closed(setup.start) - 1, 0), -1]] for market in markets]

    # Not the scratch store's own stamps, which rise when a later search finds the same rule again.
    founders = zip(agents, setup.founders, strict=False)
    fitted = {agent.id for agent, founder in founders if (founder.seen_until or 0) >= setup.start}

    def life(agent: AgentInfo) -> ReplayAgent:
        record = scratch.strategies.get(agent.strategy_id) if agent.strategy_id else None
        return ReplayAgent(
            **agent.model_dump(include={"id", "source", "markets", "born", "reason"}),
            **agent.summary.model_dump(
                include={"trades", "total_return", "sharpe", "max_drawdown", "profit"}
            ),
            rule=record.source if record else None,
            hindsight=agent.id in fitted,
            died=agent.retired,
            days=[mark.day for mark in marks[agent.id]],
            growth=[mark.growth for mark in marks[agent.id]],
            capital=[mark.capital for mark in marks[agent.id]],
        )

    return Replay(
        markets=setup.markets,
        generated=any(market.generated for market in markets),
        start=setup.start,
        end=setup.end,
        look=look,
        pheromones=config.pheromones,
        weights=config.weights,
        seed=plan.seed,
        total_capital=config.total_capital,
        total_return=figures.total_return,
        sharpe=figures.sharpe,
        max_drawdown=figures.max_drawdown,
        buy_and_hold_return=float(np.mean([last / first - 1 for first, last in closes])),
        capital_at_work=float(np.mean([sum(each.values()) for each in capital])) / config.total_capital,
        births=len(agents) - len(setup.founders),
        deaths=sum(agent.retired is not None for agent in agents),
        days=days.tolist(),
        equity=equity.tolist(),
        times=setup.ticks,
        capital={name: [each.get(name, 0.0) for each in capital] for name in setup.markets},
        field={
            name: {
                channel: [round(getattr(each.get(name, Reading()), channel), 4) for each in fields]
                for channel in Reading._fields
            }
            for name in setup.markets
        },
        tear_sheet=TearSheet.of(days, returns, days_per_year) if len(days) else None,
        agents=[life(agent) for agent in agents],
        events=memory.news(scratch),
        skipped=_skipped(scratch, agents, setup.ticks),
    )


class Breeder:
    """One island, on the bars that closed before the store's clock. Each market has an archive of its own."""

    def __init__(self, store: Store, config: HiveConfig, generations: int, seed: int) -> None:
        self._store, self._supply, self._costs = store, MarketData(store), config.costs
        self._config = config.evolution.model_copy(update={"cache_megabytes": _CACHE_MEGABYTES})
        self._generations, self._seed = generations, seed
        self._elites: dict[str, list[str]] = {}
        self._bred_at: dict[str, int] = {}

    def breed(self, name: str) -> None:
        """Stores the front of a search of this market, unless it was searched lately or is a universe."""
        now = int(self._store.clock.now())
        if name in self._store.markets.universes():
            return
        if now - self._bred_at.get(name, 0) < REST_DAYS * DAY_SECONDS:
            return
        market = self._supply.feed([name], [], now).markets[name]
        recent = replace(
            market, bars=market.bars[market.bars.count_before(now - HISTORY_DAYS * DAY_SECONDS) :]
        )
        problem = Problem([recent], venue_costs(self._store, [name], self._costs), self._config)
        if shortfall(problem):
            return
        evaluator, incumbents = EntryEvaluator(problem), self._elites.get(name, [])
        epoch = Island(evaluator, incumbents).advance(
            self._generations, f"{self._seed} {name} {now}", [], None
        )
        # The incumbents are scored afresh, so that an edge that has died leaves the archive.
        elites = [each.genome for each in Archive(evaluator.scored(incumbents).elites()).offer(epoch.elites)]
        front = evaluator.findings(list(dict.fromkeys(elites + epoch.population)), [], 0).front
        store_found(self._store, problem, front)
        self._elites[name], self._bred_at[name] = elites, now
