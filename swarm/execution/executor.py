"""The order path: hands agents their bars and quotes, stores their steps, and runs the kill chain on them.

It does no research and never calls the coordinator, so no order or stop waits for a backtest or a tuning.
"""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

from forven_core.clock import SimulatedClock
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.markets.order_book import OrderBook
from forven_core.markets.timeframe import bar_close
from forven_core.ranges import within
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Step
from forven_core.store.recent import MarketState, News, market_states
from forven_core.store.sources import has_venues
from swarm import memory
from swarm.context import SwarmContext, rule_id
from swarm.execution.agent import AgentPool, LocalAgentPool
from swarm.execution.steps import Assignment, Command, Ends, Reach, StartState, StepReply, StepRequest, Trim
from swarm.lifecycle.fitness import Track
from swarm.risk.kill_chain import Severity
from swarm.signals.steering import WeightedTrace

Quotes = Mapping[str, tuple[float, float]]  # a bid and an ask, by market
AT_QUOTES = (Stage.SHADOW, Stage.LIVE_GRADUATED)
_Choice = Callable[[AgentInfo], bool]


class Executor:
    """Any thread may call it, outside a transaction. A call waits only for the agents that it needs.

    It reads the halt, the trips and the approvals from the store at every step.
    """

    def __init__(
        self,
        store: Store,
        config: HiveConfig,
        pool: AgentPool | None = None,
        field: memory.StoredField | None = None,
    ) -> None:
        self._store, self._config, self._pool = store, config, pool or LocalAgentPool()
        self._context = SwarmContext(store, config, field or memory.StoredField.of(store))
        self._lock = threading.Condition(threading.Lock())  # free while agents work
        self._busy: set[str] = set()
        self._held: dict[str, tuple[int, Ends]] = {}  # what each agent's process has: a revision, and inputs
        self._quotes: dict[str, tuple[float, float]] = {}
        self._fresh: dict[str, News] = {}
        self._moves: list[WeightedTrace] = []
        # Whether agents may have traded since the kill chain last looked, as they may have just before a crash.
        self._unmeasured = not isinstance(store.clock, SimulatedClock)

    def act(
        self,
        quotes: Quotes,
        stages: Collection[Stage] = AT_QUOTES,
        barred: Collection[str] = (),
        fresh: Mapping[str, News] = {},
        skipped: Collection[str] = (),
        books: Mapping[str, OrderBook] = {},
    ) -> list[str]:
        """Agents in these stages do now, at the quotes, what the next open would. Names those that stepped.

        The `barred` may exit but not enter, and the `skipped` do nothing.
        `fresh` has closed bars that are not stored yet. Shadow fills walk the `books` for their size.
        """
        with self._lock:
            self._fresh.update(fresh)
            return self._at_quotes("act", quotes, books, stages, barred, skipped)

    def touch(
        self, quotes: Quotes, stages: Collection[Stage] = AT_QUOTES, books: Mapping[str, OrderBook] = {}
    ) -> list[str]:
        """As `act`, but only stops and targets that the quotes have reached are filled."""
        with self._lock:
            return self._at_quotes("touch", quotes, books, stages)

    def trim(self, trims: Sequence[Trim]) -> None:
        """Brings live agents down to what their venues hold."""
        with self._lock:
            for name in dict.fromkeys(trim.agent_id for trim in trims):
                own = {trim.market: trim._asdict() for trim in trims if trim.agent_id == name}
                self._run(_named(name), Command("trim", own))

    def advance(self) -> list[str]:
        """Hands each agent the stored bars that it has not seen, runs the kill chain, and names those that stepped."""
        with self._lock:
            stepped, listed = [], market_states(self._store)
            if due := [each.id for each in self._context.roster.agents() if _has_news(each, listed)]:
                stepped = self._run(_named(*due))
            if self._unmeasured:
                self._context.portfolio.measure()
                self._unmeasured = False
        self.close_forbidden()
        return stepped

    def close_forbidden(self) -> None:
        """Closes each position and order that a trip or the halt does not allow."""
        with self._lock:
            if forbidden := self._context.portfolio.forbidden():
                self._run(_named(*(each.id for each in forbidden)))

    def order(self, agent_id: str, command: Command | None = None, flatten: bool = False) -> Any:
        """One agent's answer to a command. Its failure is raised."""
        with self._lock:
            steps = self._step(_named(agent_id), command, flatten)
            self._context.roster.living(agent_id)
        if isinstance(step := steps[agent_id], ForvenError):
            raise step
        return step.answer

    def start_agents(self) -> None:
        """Starts a process for each stored agent that lacks one, and ends those of the retired."""
        with self._lock:
            self._keep(self._context.roster.agents())

    def warm(self) -> None:
        """Has shadow and live agents read their history now, and rereads changed files, so that no order waits."""
        with self._lock:
            agents = [each for each in self._context.roster.agents() if _trades_at_quotes(each)]
            self._context.readable_feed(agents, self._fresh)
            revisions = self._context.books.revisions()
            held = {name for name, (revision, _) in self._held.items() if revision == revisions.get(name)}
            if cold := {each.id for each in agents} - held - self._busy:
                self._run(_named(*cold))

    def take_moves(self) -> list[WeightedTrace]:
        """What agents have done since the last call, for the field."""
        with self._lock:
            moves, self._moves = self._moves, []
            return moves

    def tracks(self) -> dict[str, Track]:
        """The living agents' forward records, which it keeps in memory as it stores their steps."""
        with self._lock:
            return self._context.portfolio.tracks(self._context.roster.agents())

    def quote(self, market: str) -> tuple[float, float] | None:
        """The last bid and ask that it was given."""
        return self._quotes.get(market)

    def set_time(self, at: int) -> None:
        if not isinstance(self._store.clock, SimulatedClock):
            raise ForvenError("Only a replay's clock can be set. Call tick() with no time.")
        self._store.clock.time = at

    def _at_quotes(
        self,
        method: str,
        quotes: Quotes,
        books: Mapping[str, OrderBook],
        stages: Collection[Stage],
        barred: Collection[str] = (),
        skipped: Collection[str] = (),
    ) -> list[str]:
        for market, (bid, ask) in quotes.items():
            within(f"The ask of {market}", ask, within(f"The bid of {market}", bid, 1e-12))
        self._quotes.update(quotes)

        def quoted(agent: AgentInfo) -> bool:
            return (
                agent.admitted
                and agent.stage in stages
                and agent.id not in skipped
                and not quotes.keys().isdisjoint(self._context.market_data.members(agent.markets))
            )

        prices = {market: {"bid": bid, "ask": ask} for market, (bid, ask) in quotes.items()}
        return self._run(quoted, Command(method, prices, books), barred)

    def _run(
        self, chosen: _Choice, command: Command | None = None, barred: Collection[str] = ()
    ) -> list[str]:
        """As `_step`, but failures are logged. Names the agents that stepped."""
        stepped = []
        for name, step in self._step(chosen, command, barred=barred).items():
            if isinstance(step, Step):
                stepped.append(name)
                self._context.clear_fault(name)
                self._unmeasured = True
            else:
                self._context.fault(name, step)
        return stepped

    def _step(
        self, chosen: _Choice, command: Command | None, flatten: bool = False, barred: Collection[str] = ()
    ) -> dict[str, Step | ForvenError]:
        """Each chosen agent trades the bars that it has not seen, and then obeys. Its step is stored on return."""
        while True:
            living = self._context.roster.agents()
            agents = list(filter(chosen, living))
            if self._busy.isdisjoint(names := [each.id for each in agents]):
                break
            self._lock.wait()
        if not agents:
            return {}
        self._keep(living)
        self._busy.update(names)
        try:
            return self._work(agents, self._assignments(agents, command, flatten, barred))
        finally:
            self._busy.difference_update(names)
            self._lock.notify_all()

    def _keep(self, living: Sequence[AgentInfo]) -> None:
        running = [*(each.id for each in living if each.strategy_id), *self._busy]
        self._pool.keep(running)
        for name in self._held.keys() - running:
            del self._held[name]

    def _assignments(
        self, agents: Sequence[AgentInfo], command: Command | None, flatten: bool, barred: Collection[str]
    ) -> dict[str, Assignment]:
        """What each is told for its step: its capital, and how much of an entry it may take."""
        store, config = self._store, self._config
        chain, halted = memory.kill_chain(store, config), store.control.halted()
        steered = self._context.signals.entry_scales()
        on_venues = cache(lambda *markets: has_venues(store, markets))
        assignments = {}
        for agent in agents:
            stopped = chain.step_for(agent.is_live) is Severity.FlattenAll or bool(halted and agent.is_live)
            allowed = 0.0 if stopped else chain.entry_scale(agent.id, agent.is_live)
            scale = 0.0 if agent.id in barred else allowed
            ceiling, strategy = live_ceiling(store, agent, agent.stage), self._context.rule(agent).strategy
            members = self._context.market_data.members(agent.markets)
            # A weight has no entry to resize, and a scale that wavered would trade it to and fro.
            as_tested = strategy.holds_weights or (agent.certified and not config.steer_certified)
            granted = store.approvals.granted_symbols(rule_id(agent)) if ceiling else None
            assignments[agent.id] = Assignment(
                agent.id,
                str(agent.chapter),
                agent.capital,
                {name: scale * (1 if as_tested else steered(agent, name)) for name in members},
                config.fitness_half_life_days,
                paused=not allowed,
                flatten=flatten or stopped,
                command=command if agent.stage is Stage.SHADOW else command and command._replace(books={}),
                # Its entries must be ones that a venue offered. Resting quotes make no entry.
                at_quotes=agent.stage in AT_QUOTES
                and on_venues(*agent.markets)
                and not strategy.rests_quotes,
                # Within the ceiling even at the worst price that the gateway would accept.
                max_value=ceiling and ceiling / (1 + config.floor.entry_slippage_bps / 10_000),
                markets=agent.markets,
                excluded=frozenset() if granted is None else frozenset(members).difference(granted),
                now=store.clock.now(),
                wait_seconds=0
                if isinstance(store.clock, SimulatedClock)
                else config.floor.member_wait_seconds,
            )
        return assignments

    def _work(
        self, agents: Sequence[AgentInfo], assignments: Mapping[str, Assignment]
    ) -> dict[str, Step | ForvenError]:
        """A process is sent only the bars that it lacks.

        One that is new, out of step with the store, or whose history has changed gets its stored state and all bars.
        """
        books, (feed, stopped) = self._context.books, self._context.readable_feed(agents, self._fresh)
        whole = cache(feed.within)
        ends = cache(lambda reach: whole(reach).ends())
        news = cache(lambda reach, held: whole(reach).after(held))
        revisions, sent = books.revisions(), {}

        def job(agent: AgentInfo) -> StepRequest:
            name, (strategy, costs) = agent.id, self._context.rule(agent)
            reach = Reach.of(assignments[name].entry_scales, strategy)
            held, sent[name] = self._held.pop(name, None), ends(reach)
            if held and held[0] == revisions.get(name, 0) and (added := news(reach, held[1])):
                return StepRequest(assignments[name], held[0], None, added)
            revision, state = books.state(name)
            return StepRequest(
                assignments[name],
                revision,
                StartState(strategy.source, costs, agent.born, state),
                whole(reach),
            )

        done: dict[str, Step | ForvenError] = dict(stopped)
        # Twice at most, since a job with an origin is always answered.
        while waiting := [each for each in agents if each.id not in done]:
            outcomes = self._unlocked(list(map(job, waiting)))
            done |= {each.id: got for each, got in zip(waiting, outcomes, strict=True) if got is not None}
        with self._store.database.transaction():
            steps = {each.id: self._record(each, done[each.id]) for each in agents}
        for agent in agents:
            if isinstance(step := steps[agent.id], Step):
                self._held[agent.id] = step.revision + 1, sent[agent.id]
                self._moves += [WeightedTrace(agent.fitness * step.reputation, each) for each in step.traces]
        return steps

    def _unlocked(self, jobs: Sequence[StepRequest]) -> list[StepReply]:
        """Another thread's order goes ahead while these agents start, warm up or trade."""
        self._lock.release()
        try:
            return self._pool.work(jobs)
        finally:
            self._lock.acquire()

    def _record(self, agent: AgentInfo, step: Step | ForvenError) -> Step | ForvenError:
        if isinstance(step, ForvenError) or self._context.books.record(step, agent.capital):
            return step
        return ForvenError(f"Another process changed the books of {agent.id} meanwhile. Ask again.")


def live_ceiling(store: Store, agent: AgentInfo, stage: Stage) -> float | None:
    if stage is not Stage.LIVE_GRADUATED or agent.strategy_id is None:
        return None
    grant = store.approvals.live_grant(agent.strategy_id)
    return grant.ceiling if grant else None


def _named(*agent_ids: str) -> _Choice:
    return lambda agent: agent.id in agent_ids


def _trades_at_quotes(agent: AgentInfo) -> bool:
    return agent.admitted and agent.stage in AT_QUOTES


def _has_news(agent: AgentInfo, listed: Mapping[str, MarketState]) -> bool:
    """A market may resolve after its last bar, and the agent must then be paid."""
    summary = agent.summary

    def next_close(name: str) -> int:
        if summary.members:
            return (summary.until or agent.born) + 1
        return (
            bar_close(summary.seen[name], listed[name].bar_seconds)
            if name in summary.seen
            else agent.born + 1
        )

    return agent.admitted and (
        any(listed[name].closed >= next_close(name) for name in agent.markets)
        or any(listed[each.market].resolved for each in summary.positions)
        or (
            bool(summary.seen)
            and not summary.finished
            and all(listed[name].resolved for name in agent.markets)
        )
    )
