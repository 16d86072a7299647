"""Hands agents their bars and commands, and stores what comes of them."""

from collections.abc import Collection, Sequence
from typing import Any

from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.exchanges.recent import News
from forven_core.store import Store
from swarm.books import Books
from swarm.briefing import Briefing
from swarm.crew import Crew
from swarm.feed import Feed
from swarm.handover import Handover, Task
from swarm.memory import KeptField
from swarm.portfolio import Portfolio
from swarm.records import AgentInfo
from swarm.roster import Roster
from swarm.rules import Rules
from swarm.steps import Command, Step
from swarm.supply import Supply
from swarm.surroundings import Moves, Surroundings


class Dispatcher:
    """`quotes` holds the last bid and ask that it was told of for each market, and `fresh` bars not yet stored."""

    def __init__(self, store: Store, config: HiveConfig, crew: Crew, field: KeptField) -> None:
        self.store, self.config, self.supply = store, config, Supply(store)
        self.roster, self.books, rules = Roster(store), Books(store), Rules(store)
        self.rule, self.surroundings = rules.of, Surroundings(store, config, field)
        self.portfolio = Portfolio(store, config, self.roster, self.books)
        self.quotes: dict[str, tuple[float, float]] = {}
        self.fresh: dict[str, News] = {}
        self._briefing = Briefing(store, config, rules, self.surroundings)
        self._handover = Handover(crew, self.books)
        self._unobserved: list[Moves] = []

    def feed(self, agents: Sequence[AgentInfo], markets: Collection[str]) -> Feed:
        """These markets, and all that these agents trade and read, up to the clock."""
        rules = [self.rule(agent).strategy for agent in agents if agent.strategy_id]
        traded = (name for agent in agents if agent.strategy_id for name in agent.markets)
        names = {*markets, *traded, *(name for rule in rules for name in rule.others)}
        series = {name for rule in rules for name in rule.series}
        return self.supply.feed(sorted(names), sorted(series), int(self.store.clock.now()), self.fresh)

    def muster(self) -> None:
        sql = "SELECT id FROM agents WHERE active = 1 AND document ->> 'strategy_id' IS NOT NULL"
        self._handover.keep([row[0] for row in self.store.database.rows(sql)])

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
        markets = [] if hurried else self.roster.markets()
        feed, assignments = (
            self.feed(agents, markets),
            self._briefing.assignments(agents, command, flatten, barred),
        )
        tasks = [
            Task(told, self.rule(each), each.born) for each, told in zip(agents, assignments, strict=True)
        ]
        outcomes = self._handover.work(tasks, feed)
        with self.store.database.transaction():
            results = {each.id: self._record(each, outcomes[each.id]) for each in agents}
        self._handover.stored(results)
        moves = [
            (each, step) for each in agents if isinstance(step := results[each.id], Step) and step.traces
        ]
        if moves and hurried:
            self._unobserved.append(moves)
        elif moves:
            self.surroundings.observe(moves, feed, markets)
        return results

    def ask(self, agent: AgentInfo, command: Command | None = None, flatten: bool = False) -> Any:
        step = self.send([agent], command, flatten)[agent.id]
        if isinstance(step, ForvenError):
            raise step
        return step.answer

    def catch_up(self) -> None:
        while self._unobserved:
            markets = self.roster.markets()
            self.surroundings.observe(self._unobserved.pop(0), self.feed((), markets), markets)

    def _record(self, agent: AgentInfo, step: Step | ForvenError) -> Step | ForvenError:
        if isinstance(step, ForvenError) or self.books.record(step, agent.capital):
            return step
        return ForvenError(f"Another process changed the books of {agent.id} meanwhile. Ask again.")
