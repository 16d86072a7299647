"""The agents' lifecycle: their research and tuning, and how fitness turns into capital, promotion and culling."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from forven_core.clock import DAY_SECONDS, SimulatedClock
from forven_core.config import HiveConfig
from forven_core.errors import DamagedFileError, ForvenError
from forven_core.markets.bars import Market
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentInfo, Phase
from pheromone.channels import Reading
from swarm import memory, tools
from swarm.context import SwarmContext
from swarm.execution.executor import AT_QUOTES, Executor, Quotes
from swarm.execution.steps import Feed
from swarm.lifecycle.factory import AgentFactory
from swarm.lifecycle.policy import RulePolicy, Use
from swarm.lifecycle.retirement import retire
from swarm.lifecycle.selection import AgentSelection
from swarm.lifecycle.spawning import Spawner
from swarm.signals.directives import Directive


class SwarmCoordinator:
    """It does one thing at a time, and leaves all trading to its `executor`, which the floor calls directly.

    All that matters is in the store, and it reads the halt, the mode and approvals each time that it acts.
    """

    def __init__(
        self,
        store: Store,
        config: HiveConfig,
        executor: Executor | None = None,
        field: memory.StoredField | None = None,
    ) -> None:
        self._store, self._policy = store, RulePolicy()
        self._context = context = SwarmContext(store, config, field or memory.StoredField.of(store))
        self.executor = executor or Executor(store, config, field=context.signals.field)
        self._roster, self._selection = context.roster, AgentSelection(store, config)
        self._portfolio, self._spawner = context.portfolio, Spawner(context)
        self._factory = AgentFactory(store, config, market_data=context.market_data)
        self._days: dict[str, int] = {}  # on which the policy last had each agent

    def tick(self, at: int | None = None) -> dict[str, Any]:
        """Trades any new bars, then applies selection. A replay gives `at`, the time to move its clock to."""
        store, selection, transaction = self._store, self._selection, self._store.database.transaction
        if at is not None:
            self.executor.set_time(at)
            cast(SimulatedClock, store.clock).time = at  # the executor may be in another process
        last_event, stepped = store.events.last_id(), self.advance()
        spawned = 0 if self._portfolio.frozen() else self._spawner.fill()
        agents, days = self._roster.agents(), self._days
        due = [
            each for each in agents if each.phase is not Phase.MONITORING or _day(each) != days.get(each.id)
        ]
        self._drive(due)
        self._days = {each.id: _day(each) for each in agents}
        tracks = self.executor.tracks()
        with transaction():
            agents = self._roster.agents()
            scored = selection.score(agents, tracks, self._portfolio.now())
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
        self._prepare()
        return self._observed(self.executor.advance())

    def act(
        self, quotes: Quotes, stages: Collection[Stage] = AT_QUOTES, barred: Collection[str] = ()
    ) -> list[AgentInfo]:
        """Agents in these stages do now, at the quotes, what the next open would. Gives them as they then are.

        The agents named in `barred` may exit but not enter.
        """
        self._prepare()
        return list(map(self._roster.get, self._observed(self.executor.act(quotes, stages, barred))))

    def touch(self, quotes: Quotes, stages: Collection[Stage] = AT_QUOTES) -> list[AgentInfo]:
        """As `act`, but only stops and targets that the quotes have reached are filled."""
        self._prepare()
        return list(map(self._roster.get, self._observed(self.executor.touch(quotes, stages))))

    def retire(
        self, agent_id: str, reason: str = "The operator retired it.", culled: bool = False
    ) -> AgentInfo:
        agent = retire(self._context, self.executor, agent_id, reason, culled)
        self._context.clear_fault(agent_id)
        self.executor.close_forbidden()
        return agent

    def use_tool(self, agent_id: str, name: str, arguments: Mapping[str, Any]) -> Any:
        sealed = not isinstance(self._store.clock, SimulatedClock)
        return tools.use(tools.Caller(self._context, self.executor, agent_id, sealed), name, arguments)

    def direct(self, directive: Directive) -> None:
        """Puts it in force for as long as it says, counted from the latest bar."""
        self._context.signals.direct(directive, self._portfolio.now())

    def ranked_markets(self) -> list[str]:
        """Where research and new agents should go, best first."""
        return self._spawner.ranked_markets()

    def field(self) -> dict[str, Reading]:
        return self._context.signals.field.snapshot()

    def _observed(self, stepped: list[str]) -> list[str]:
        """Feeds the field and the directives with all steps since the last call, the floor's included."""
        if moves := self.executor.take_moves():
            markets: dict[str, Market] = {}
            for name in sorted(set(self._roster.markets()).difference(self._store.markets.universes())):
                with suppress(DamagedFileError):  # Its agents report it.
                    markets |= self._context.market_data.feed(
                        [name], (), int(self._store.clock.now())
                    ).markets
            moves = [each for each in moves if each.trace.market in markets]
            self._context.signals.observe(moves, Feed(markets, {}))
        for name in stepped:
            self._context.clear_fault(name)
        return stepped

    def _prepare(self) -> None:
        """Takes up new data, new stages and newcomers."""
        for agent in [each for each in self._roster.agents() if each.strategy_id is None]:
            try:
                self._factory.retry(agent)
            except ForvenError as error:
                self._context.fault(agent.id, error)
        with self._store.database.transaction():
            archived = self._selection.follow_stages(self._roster.agents())
        for name in archived:
            self._cull(name, "Its strategy was archived.")
        self._drive([each for each in self._roster.agents() if not each.admitted])

    def _drive(self, agents: Sequence[AgentInfo]) -> None:
        for agent in agents:
            if agent.strategy_id:
                try:
                    self._policy.drive(agent, self._tools_of(agent.id))
                except ForvenError as error:
                    self._context.fault(agent.id, error)

    def _tools_of(self, agent_id: str) -> Use:
        return lambda tool, /, **arguments: self.use_tool(agent_id, tool, arguments)

    def _cull(self, agent_id: str, reason: str) -> bool:
        try:
            self.retire(agent_id, reason, culled=True)
        except ForvenError as error:
            self._context.fault(agent_id, error)
            return False
        return True


def _day(agent: AgentInfo) -> int:
    return (agent.summary.until or agent.born) // DAY_SECONDS
