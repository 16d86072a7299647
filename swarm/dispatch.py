"""Hands agents their bars and commands, and stores what comes of them."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from evolution.archive import labels
from forven_core.clock import SimulatedClock
from forven_core.config import Costs, HiveConfig
from forven_core.errors import ForvenError
from forven_core.exchanges.recent import News, with_news
from forven_core.exchanges.sources import sources
from forven_core.store import Stage, Store
from forven_core.strategies.language import Strategy, parse
from pheromone import steering
from pheromone.channels import Reading
from swarm import directives, memory
from swarm.books import Books
from swarm.crew import Crew
from swarm.feed import Feed
from swarm.kill_chain import Step as Severity
from swarm.knowledge import check_text
from swarm.lead_lag import market_correlations
from swarm.ranges import within
from swarm.records import AgentInfo
from swarm.roster import Roster
from swarm.steps import Assignment, Command, Step
from swarm.supply import listings

_RELINK_SECONDS = 7 * 86_400


class Rule(NamedTuple):
    strategy: Strategy
    costs: Costs


def character(agent: AgentInfo) -> tuple[str, str]:
    """The side and the style that its backtest showed."""
    return _character(agent.cell)


@cache
def _character(cell: int | None) -> tuple[str, str]:
    behaviour = {} if cell is None else labels(cell)
    return behaviour.get("direction", "both"), behaviour.get("style", "mixed")


class Dispatcher:
    """`quotes` holds the last bid and ask that it was told of for each market, and `fresh` bars not yet stored."""

    def __init__(self, store: Store, config: HiveConfig, crew: Crew, field: memory.KeptField) -> None:
        self.store, self.config, self.crew, self.field = store, config, crew, field
        self.roster, self.books = Roster(store), Books(store)
        self.board = directives.DirectiveBoard()
        if state := store.control.get(memory.DIRECTIVES):
            self.board.restore(state)
        self.quotes: dict[str, tuple[float, float]] = {}
        self.fresh: dict[str, News] = {}
        self._unobserved: list[tuple[Sequence[AgentInfo], Mapping[str, Step | ForvenError]]] = []
        self._ceilings: dict[str, float] = {}
        self._rules: dict[str, Rule] = {}
        self._linked: tuple[int, list[str]] = (0, [])

    def rule(self, agent: AgentInfo) -> Rule:
        if agent.strategy_id is None:
            raise ForvenError(f"Agent {agent.id} has no rule yet. {agent.needs}")
        if agent.strategy_id not in self._rules:
            record = self.store.strategies.get(agent.strategy_id)
            self._rules[record.id] = Rule(parse(record.source), record.costs)
        return self._rules[agent.strategy_id]

    def now(self) -> int:
        """Market time: when the latest bar closed of any market that an agent has traded."""
        listed = listings(self.store)
        return max((listed[name].closed for name in self.markets()), default=int(self.store.clock.now()))

    def markets(self) -> list[str]:
        return self.roster.markets()

    def feed(self, agents: Sequence[AgentInfo], whole_hive: bool = True) -> Feed:
        """The hive's markets, or only these agents', and all that they read, up to the clock."""
        traded = self.markets() if whole_hive else [name for agent in agents for name in agent.markets]
        rules = [self.rule(agent).strategy for agent in agents if agent.strategy_id]
        markets = {*traded, *(name for rule in rules for name in rule.others)}
        series = {name for rule in rules for name in rule.series}
        feed = self.crew.feed(sorted(markets), sorted(series), int(self.store.clock.now()))
        fresh = {
            name: with_news(feed.markets[name], self.fresh[name]) for name in markets & self.fresh.keys()
        }
        return Feed({**feed.markets, **fresh}, feed.series) if fresh else feed

    def muster(self) -> None:
        sql = "SELECT id FROM agents WHERE active AND document ->> 'strategy_id' IS NOT NULL"
        self.crew.muster([row[0] for row in self.store.database.rows(sql)])

    def send(
        self,
        agents: Sequence[AgentInfo],
        command: Command | None = None,
        flatten: bool = False,
        barred: Collection[str] = (),
        hurried: bool = False,
    ) -> dict[str, Step | ForvenError]:
        """Each agent trades the bars that it has not seen, and then obeys. Its step is stored on return.

        The `barred` make no entry. When `hurried`, the field learns of these steps only at `catch_up`.
        """
        if not agents:
            return {}
        self.muster()
        feed = self.feed(agents, whole_hive=not hurried)
        outcomes = self.crew.work(self._assignments(agents, command, flatten, barred), feed)
        with self.store.database.transaction():
            results = {each.id: self._record(each, step) for each, step in zip(agents, outcomes, strict=True)}
        moved = (
            step.summary.seen != each.summary.seen
            for each in agents
            if isinstance(step := results[each.id], Step)
        )
        if any(moved):
            if hurried:
                self._unobserved.append((agents, results))
            else:
                self._observe(agents, results, feed)
        return results

    def direct(self, directive: directives.Directive) -> None:
        self.store.markets.info(directive.market)
        check_text("The directive's reason", directive.reason)
        seconds = within("The directive's life in seconds", directive.expires_at - directive.issued_at, 1)
        now = self.now()
        self.board.post(timed := directive._replace(issued_at=now, expires_at=now + round(seconds)))
        self._publish([timed])

    def catch_up(self) -> None:
        while self._unobserved:
            self._observe(*self._unobserved.pop(0), self.feed(()))

    def ask(self, agent: AgentInfo, command: Command | None = None, flatten: bool = False) -> Any:
        step = self.send([agent], command, flatten)[agent.id]
        if isinstance(step, ForvenError):
            raise step
        return step.answer

    def _assignments(
        self, agents: Sequence[AgentInfo], command: Command | None, flatten: bool, barred: Collection[str]
    ) -> list[Assignment]:
        chain, halted = memory.kill_chain(self.store, self.config), self.store.control.halted()
        readings = self.field.snapshot() if self.config.pheromones else {}
        assignments, quoted = [], self._at_quotes(agents)
        states, flat = self.books.states([each.id for each in agents]), chain.step is Severity.FlattenAll
        for agent in agents:
            rule = self.rule(agent)
            stopped = flat or bool(halted and agent.stage is Stage.LIVE_GRADUATED)
            allowed = 0.0 if stopped else chain.entry_scale(agent.id)
            scale = 0.0 if agent.id in barred else allowed
            assignments.append(
                Assignment(
                    agent.id,
                    rule.strategy.source,
                    agent.markets,
                    rule.costs,
                    agent.born,
                    agent.chapter,
                    agent.capital,
                    *states[agent.id],
                    {market: scale * self._steered(agent, market, readings) for market in agent.markets},
                    not allowed,
                    flatten or stopped,
                    command,
                    agent.id in quoted,
                    self._max_value(agent),
                )
            )
        return assignments

    def _at_quotes(self, agents: Sequence[AgentInfo]) -> set[str]:
        """Those whose entries must be ones that a venue offered. A replay has no venue, and resting quotes no entry."""
        if isinstance(self.store.clock, SimulatedClock) or all(each.stage is Stage.PAPER for each in agents):
            return set()
        followed = sources(self.store, self.config.floor)
        return {
            agent.id
            for agent in agents
            if agent.stage is Stage.LIVE_GRADUATED
            or (
                agent.stage is Stage.SHADOW
                and followed.keys() >= set(agent.markets)
                and not self.rule(agent).strategy.rests_quotes
            )
        }

    def _max_value(self, agent: AgentInfo) -> float | None:
        """A live entry stays within its ceiling even at the worst price that the gateway would accept."""
        if agent.stage is not Stage.LIVE_GRADUATED or not (strategy_id := agent.strategy_id):
            return None
        if strategy_id not in self._ceilings:
            if not (grant := self.store.approvals.live_grant(strategy_id)):
                return None
            self._ceilings[strategy_id] = grant.ceiling
        return self._ceilings[strategy_id] / (1 + self.config.floor.entry_slippage_bps / 10_000)

    def _steered(self, agent: AgentInfo, market: str, readings: Mapping[str, Reading]) -> float:
        """From what was known before the bars that it is about to trade."""
        side, style = character(agent)
        weight, since = agent.fitness * agent.summary.reputation, agent.summary.until or agent.born
        scale = steering.entry_scale(readings.get(market, Reading()), side, style, weight)
        if self._directing:
            scale *= directives.entry_scale(self.board.active(since, market), market, since, side, style)
        return scale

    @property
    def _directing(self) -> bool:
        return self.config.pheromones if self.config.directives is None else self.config.directives

    def _record(self, agent: AgentInfo, step: Step | ForvenError) -> Step | ForvenError:
        if isinstance(step, ForvenError) or self.books.record(step, agent.capital):
            return step
        return ForvenError(f"Another process changed the books of {agent.id} meanwhile. Ask again.")

    def _observe(
        self, agents: Sequence[AgentInfo], steps: Mapping[str, Step | ForvenError], feed: Feed
    ) -> None:
        """Brings the field and the directives up to the new bars."""
        names = self.markets()
        now, markets = feed.closed_at(names), [feed.markets[name] for name in names]
        if self.config.pheromones:
            links = None
            if now - self._linked[0] >= _RELINK_SECONDS or names != self._linked[1]:
                links, self._linked = market_correlations(markets, now), (now, names)
            deposits = [
                (*scent, agent.fitness, step.summary.reputation)
                for agent in agents
                if isinstance(step := steps[agent.id], Step)
                for scent in step.scents
            ]
            self.field.update(now, links, deposits)
        if self._directing:
            before = self.board.state()
            issued = self.board.update(markets, now)
            if self.board.state() != before:
                self._publish(issued)

    def _publish(self, issued: Sequence[directives.Directive]) -> None:
        with self.store.database.transaction():
            self.store.control.set(memory.DIRECTIVES, self.board.state())
            for reason, market in dict.fromkeys((each.reason, each.market) for each in issued):
                self.store.events.add("directive", reason, subject=market)
