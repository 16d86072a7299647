"""The loop that joins it all: bars drive agents, fills drive fitness, and fitness drives capital and life."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from forven_core.clock import DAY_SECONDS, SimulatedClock
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.exchanges.recent import News
from forven_core.ranges import within
from forven_core.store import Stage, Store
from pheromone.channels import Reading
from swarm import memory, tools
from swarm.crew import Crew, InProcessCrew
from swarm.directives import Directive
from swarm.dispatch import Dispatcher
from swarm.factory import AgentFactory
from swarm.nursery import Nursery
from swarm.phases import Phase
from swarm.policy import Policy, RulePolicy, Use
from swarm.records import AgentInfo
from swarm.retirement import retire
from swarm.selection import Selection
from swarm.steps import Command, Step, Trim
from swarm.supply import Listing, listings

Quotes = Mapping[str, tuple[float, float]]  # a bid and an ask, by market
AT_QUOTES = (Stage.SHADOW, Stage.LIVE_GRADUATED)


class SwarmCoordinator:
    """All that matters is in the store, and it reads the halt, the mode and approvals each time that it acts."""

    def __init__(
        self,
        store: Store,
        config: HiveConfig,
        crew: Crew | None = None,
        field: memory.KeptField | None = None,
        policy: Policy | None = None,
    ) -> None:
        self._store, self._config, self._policy = store, config, policy or RulePolicy()
        self._dispatcher = Dispatcher(
            store, config, crew or InProcessCrew(), field or memory.KeptField.of(store)
        )
        self._roster, self._selection = self._dispatcher.roster, Selection(store, config)
        self._portfolio, self._nursery = self._dispatcher.portfolio, Nursery(self._dispatcher)
        self._factory = AgentFactory(store, config, supply=self._dispatcher.supply)
        self._faults: dict[str, str] = {}
        # Whether agents may have traded since the kill chain last looked, as they may have just before a crash.
        self._unmeasured = not isinstance(store.clock, SimulatedClock)
        self._days: dict[str, int] = {}  # on which the policy last had each agent

    def tick(self, at: int | None = None) -> dict[str, Any]:
        """Trades any new bars, then applies selection. A replay gives `at`, the time to move its clock to."""
        store, selection, transaction = self._store, self._selection, self._store.database.transaction
        if at is not None:
            if not isinstance(store.clock, SimulatedClock):
                raise ForvenError("Only a replay's clock can be set. Call tick() with no time.")
            store.clock.time = at
        last_event, stepped = store.events.last_id(), self.advance()
        spawned = 0 if self._portfolio.frozen() else self._nursery.fill()
        agents, days = self._roster.agents(), self._days
        due = [
            each for each in agents if each.phase is not Phase.MONITORING or _day(each) != days.get(each.id)
        ]
        self._drive(due)
        self._days = {each.id: _day(each) for each in agents}
        with transaction():
            agents = self._roster.agents()
            scored = selection.score(agents, self._portfolio.tracks(agents), self._portfolio.now())
            if promoted := selection.promote(agents):
                selection.follow_stages(agents)
                agents = self._roster.agents()
        culled = sum(self._cull(name, reason) for name, reason in selection.doomed(agents).items())
        with transaction():
            agents = self._roster.agents()
            scaled = selection.rebalance(agents, self._portfolio.frozen())
            number = store.control.get(memory.TICKS, 0) + 1
            store.control.set(memory.TICKS, number)
        return {
            "tick": number,
            "fitness_updated": scored,
            "culled": culled,
            "promoted": promoted,
            "scaled": scaled,
            "rebalanced": scaled > 0,
            "total_agents": len(agents),
            "spawned": spawned,
            "stepped": len(stepped),
            "vacancies": store.control.get(memory.VACANCIES, 0),
            "news": [each.message for each in memory.news(store, last_event)],
        }

    def advance(self) -> list[str]:
        """Hands each agent the stored bars that it has not seen, checks the portfolio, and names those that stepped."""
        agents, listed = self._prepared(), listings(self._store)
        stepped = self._send([each for each in agents if each.admitted and _has_news(each, listed)])
        if stepped or self._unmeasured:
            self._portfolio.measure()
            self._unmeasured = False
        self._send(self._portfolio.forbidden())
        return stepped

    def act(
        self, quotes: Quotes, stages: Collection[Stage] = AT_QUOTES, barred: Collection[str] = ()
    ) -> list[AgentInfo]:
        """Agents in these stages do now, at the quotes, what the next open would. Gives them as they then are.

        The agents named in `barred` may exit but not enter.
        """
        return self._at_quotes("act", quotes, stages, barred)

    def act_live(self, fresh: Mapping[str, News], quotes: Quotes, barred: Collection[str] = ()) -> None:
        """As `act` for live agents alone, on bars that are not stored yet. All that can wait is left for later."""
        self._dispatcher.fresh.update(fresh)
        agents = _quoted(self._roster.agents(), quotes, [Stage.LIVE_GRADUATED])
        self._send(agents, self._command("act", quotes), barred, hurried=True)

    def trim(self, trims: Sequence[Trim]) -> None:
        """Brings live agents down to what their venues hold."""
        living = {agent.id: agent for agent in self._roster.agents()}
        for trim in trims:
            if agent := living.get(trim.agent_id):
                self._unmeasured = True
                self._send([agent], Command("trim", {trim.market: trim._asdict()}))

    def warm(self) -> None:
        """Reads any market whose file has changed now, so that no order waits for it."""
        self._dispatcher.feed(self._roster.agents(), self._roster.markets())

    def touch(self, quotes: Quotes, stages: Collection[Stage] = AT_QUOTES) -> list[AgentInfo]:
        """As `act`, but only stops and targets that the quotes have reached are filled."""
        return self._at_quotes("touch", quotes, stages)

    def muster(self) -> None:
        """Starts a process for each stored agent that lacks one."""
        self._dispatcher.muster()

    def retire(
        self, agent_id: str, reason: str = "The operator retired it.", culled: bool = False
    ) -> AgentInfo:
        agent = retire(self._dispatcher, agent_id, reason, culled)
        self._faults.pop(agent_id, None)
        self._send(self._portfolio.forbidden())
        return agent

    def use_tool(self, agent_id: str, name: str, arguments: Mapping[str, Any]) -> Any:
        sealed = not isinstance(self._store.clock, SimulatedClock)
        return tools.use(tools.Seat(self._dispatcher, agent_id, sealed), name, arguments)

    def direct(self, directive: Directive) -> None:
        """Puts it in force for as long as it says, counted from the latest bar."""
        self._dispatcher.surroundings.direct(directive, self._portfolio.now())

    def ranked_markets(self) -> list[str]:
        """Where research and new agents should go, best first."""
        return self._nursery.ranked_markets()

    def field(self) -> dict[str, Reading]:
        return self._dispatcher.surroundings.field.snapshot()

    def _prepared(self) -> list[AgentInfo]:
        """The living agents, after taking up new data, new stages and newcomers."""
        self._dispatcher.catch_up()
        for agent in [each for each in self._roster.agents() if each.strategy_id is None]:
            try:
                self._factory.retry(agent)
            except ForvenError as error:
                self._fault(agent.id, error)
        with self._store.database.transaction():
            archived = self._selection.follow_stages(self._roster.agents())
        for name in archived:
            self._cull(name, "Its strategy was archived.")
        agents = self._roster.agents()
        if newcomers := [each for each in agents if not each.admitted and each.strategy_id]:
            self._drive(newcomers)
            return self._roster.agents()
        return agents

    def _drive(self, agents: Sequence[AgentInfo]) -> None:
        for agent in agents:
            if agent.strategy_id:
                try:
                    self._policy.drive(agent, self._hands(agent.id))
                except ForvenError as error:
                    self._fault(agent.id, error)

    def _hands(self, agent_id: str) -> Use:
        return lambda tool, /, **arguments: self.use_tool(agent_id, tool, arguments)

    def _send(
        self,
        agents: Sequence[AgentInfo],
        command: Command | None = None,
        barred: Collection[str] = (),
        hurried: bool = False,
    ) -> list[str]:
        stepped = []
        for name, step in self._dispatcher.send(agents, command, barred=barred, hurried=hurried).items():
            if isinstance(step, Step):
                stepped.append(name)
                self._faults.pop(name, None)
            else:
                self._fault(name, step)
        return stepped

    def _at_quotes(
        self, method: str, quotes: Quotes, stages: Collection[Stage], barred: Collection[str] = ()
    ) -> list[AgentInfo]:
        command = self._command(method, quotes)
        stepped = self._send(_quoted(self._prepared(), quotes, stages), command, barred)
        return [each for each in self._roster.agents() if each.id in stepped]

    def _command(self, method: str, quotes: Quotes) -> Command:
        for market, (bid, ask) in quotes.items():
            within(f"The ask of {market}", ask, within(f"The bid of {market}", bid, 1e-12))
        self._dispatcher.quotes.update(quotes)
        self._unmeasured = True
        return Command(method, {market: {"bid": bid, "ask": ask} for market, (bid, ask) in quotes.items()})

    def _cull(self, agent_id: str, reason: str) -> bool:
        try:
            self.retire(agent_id, reason, culled=True)
        except ForvenError as error:
            self._fault(agent_id, error)
            return False
        return True

    def _fault(self, agent_id: str, error: ForvenError) -> None:
        """Logged once, however many ticks it lasts."""
        if self._faults.get(agent_id) != str(error):
            self._faults[agent_id] = str(error)
            self._store.events.add("agent_fault", f"{agent_id}: {error}", subject=agent_id)


def _quoted(agents: Sequence[AgentInfo], quotes: Quotes, stages: Collection[Stage]) -> list[AgentInfo]:
    return [
        each
        for each in agents
        if each.admitted and each.stage in stages and not quotes.keys().isdisjoint(each.markets)
    ]


def _has_news(agent: AgentInfo, listed: Mapping[str, Listing]) -> bool:
    """A market may resolve after its last bar, and the agent must then be paid."""
    summary = agent.summary

    def next_close(name: str) -> int:
        return summary.seen[name] + listed[name].bar_seconds if name in summary.seen else agent.born + 1

    return (
        any(listed[name].closed >= next_close(name) for name in agent.markets)
        or any(listed[each.market].resolved for each in summary.positions)
        or (
            bool(summary.seen)
            and not summary.finished
            and all(listed[name].resolved for name in agent.markets)
        )
    )


def _day(agent: AgentInfo) -> int:
    return (agent.summary.until or agent.born) // DAY_SECONDS
