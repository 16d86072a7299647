"""Operations on the swarm and its agents. Listing them loads no NumPy."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Names, Operation, Paged, Priced, Read, StrategyText
from forven_actors.operations.settings import remember
from forven_core.clock import iso
from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.roster import Roster, trips

if TYPE_CHECKING:
    import forven_core.strategies.tear_sheet
    import swarm.imprint


class AgentPage(Model):
    agents: list[AgentInfo]
    total: int
    offset: int
    total_capital: float
    trips: list[dict[str, Any]] = Field(description="The kill chain's, which stand until a reset.")


class TradeRow(Model):
    side: str
    entry_time: str
    entry_price: float
    exit_time: str
    exit_price: float
    exit_reason: str
    quantity: float
    net_return: float


class AgentTrade(TradeRow):
    market: str
    pnl: float = Field(description="In money.")
    chapter: str = Field(description="The agent's stage when it closed, or uncertified.")


class TradePage(Model):
    trades: list[AgentTrade]
    total: int
    offset: int


class FieldLevels(Model):
    markets: dict[str, dict[str, float]] = Field(description="By market, then channel.")


class Cleared(Model):
    cleared: list[dict[str, Any]]


class ListAgents(Read):
    """The living, eldest first; with `retired`, the dead among them."""

    retired: bool = False
    limit: int | None = None
    offset: int = 0

    def run(self, hive: LocalHive) -> AgentPage:
        roster = Roster(hive.store)
        if self.limit is None:
            agents = roster.agents(self.retired)
            total = len(agents)
        else:
            agents, total = roster.page(self.retired, self.limit, self.offset)
        capital, tripped = hive.config.total_capital, trips(hive.store)
        return AgentPage(agents=agents, total=total, offset=self.offset, total_capital=capital, trips=tripped)


class GetAgent(Read):
    """One agent, with its stage, its record and its positions."""

    agent_id: str

    def run(self, hive: LocalHive) -> AgentInfo:
        return Roster(hive.store).get(self.agent_id)


class GetTearSheet(Read):
    """An agent's figures over its whole life, with its worst drawdowns and its returns by month."""

    agent_id: str

    def run(self, hive: LocalHive) -> "forven_core.strategies.tear_sheet.TearSheet":
        from forven_actors.operations.forward_records import agent_tear_sheet

        if (sheet := agent_tear_sheet(hive.store, self.agent_id)) is None:
            raise ForvenError(f"Agent {self.agent_id} has no record yet. Ask again once it has traded a bar.")
        return sheet


class ListTrades(Paged):
    """Closed trades, oldest first."""

    agent_id: str

    def run(self, hive: LocalHive) -> TradePage:
        from forven_core.store.books import Books

        agent = Roster(hive.store).get(self.agent_id)
        found, total = Books(hive.store).trade_page(agent.id, self.limit, self.offset)
        trades = [each | {name: iso(each[name]) for name in ("entry_time", "exit_time")} for each in found]
        return TradePage(trades=trades, total=total, offset=self.offset)


class GetField(Read):
    """The pheromone field, as last stored."""

    def run(self, hive: LocalHive) -> FieldLevels:
        from swarm.memory import StoredField

        readings = StoredField.of(hive.store).snapshot()
        return FieldLevels(markets={market: reading._asdict() for market, reading in readings.items()})


class SpawnAgent(Operation):
    """It trades the bars that arrive from now on. `notice` says if its capital was clamped."""

    acts_on = "agents"

    strategy: StrategyText = Field(description="An archetype, an agent to clone, a stored id, or text.")
    markets: Names = Field(default_factory=list)
    capital: float | None = Field(None, description="By default, an equal share.")
    confirmation: str | None = Field(
        None, description="GO LIVE, typed by a person, if it would trade real money."
    )

    def reserved_names(self, store: Store) -> Collection[str]:
        from forven_core.strategies.archetypes import NAMES

        return [self.strategy] if self.strategy in Roster(store) else NAMES

    def run(self, hive: LocalHive) -> AgentInfo:
        from forven_actors.operations.spawning import spawn

        if hive.on_actors:
            hive.own()
        agent = spawn(hive.store, hive.config, self.strategy, self.markets, self.capital, self.confirmation)
        remember(hive.store, hive.config)
        if hive.on_actors:  # or else whichever hive runs next takes it up from the store
            hive.swarm.executor.actor.start_agents.remote()
        return agent


class RetireAgent(Operation):
    """Closes its positions, writes its post-mortem and frees its capital."""

    acts_on = "agents"

    agent_id: str
    reason: str = Field("The operator retired it.", max_length=1000)

    def run(self, hive: LocalHive) -> AgentInfo:
        Roster(hive.store).living(self.agent_id)  # so that a wrong id starts no swarm
        return hive.coordinator.retire(self.agent_id, self.reason)


class Tick(Operation):
    """Trades the bars imported since the last tick, then scores, culls, promotes and rebalances."""

    acts_on = "agents"

    def run(self, hive: LocalHive) -> dict[str, Any]:
        hive.own()
        remember(hive.store, hive.config)
        return hive.coordinator.tick()


class ResetTrips(Operation):
    """Clears the kill chain's trips."""

    confirm: bool = False

    def run(self, hive: LocalHive) -> Cleared:
        from swarm import memory

        if self.confirm:
            return Cleared(cleared=[trip._asdict() for trip in memory.reset_trips(hive.store, hive.config)])
        if tripped := memory.kill_chain(hive.store, hive.config).trips:
            raise ForvenError(f"{tripped[-1].reason} To clear that and trade again, pass --confirm.")
        return Cleared(cleared=[])


class LearnImprint(Priced):
    """Learns a readable rule from your own trades, and stores it."""

    lane = Lane.HEAVY

    market: str = Field(description="The imported market that they were made in.")
    symbol: str | None = Field(None, description="Which to learn from, if the file holds several.")
    fills: Any = Field(exclude=True, description="A file or a frame.")
    reading: dict[str, Any] = Field(default_factory=dict, exclude=True)

    def portable(self, beside_workspace: bool) -> Self:
        if not isinstance(self.fills, str | Path):
            return self
        if not beside_workspace:
            raise ForvenError(
                f"The hive cannot read {self.fills} from where it runs. Give the fills as a frame."
            )
        return self.model_copy(update={"fills": Path(self.fills).absolute()})

    def run(self, hive: LocalHive) -> "swarm.imprint.StoredImprint":
        from swarm.imprint import imprint

        costs = hive.config.costs
        return imprint(hive.store, self.fills, self.market, symbol=self.symbol, costs=costs, **self.reading)
