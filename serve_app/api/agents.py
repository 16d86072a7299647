"""The swarm: its agents, their trades, the pheromone field, and rules learned from a person's fills."""

from typing import Annotated, Any

from fastapi import APIRouter, File, UploadFile
from pydantic import Field

from forven_core.clock import iso
from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.roster import Roster, trips
from forven_core.strategies.archetypes import NAMES
from serve_app.api.backend import Hive, Lane
from serve_app.api.backtests import BacktestTrade
from serve_app.api.inputs import (
    Body,
    Confirmation,
    CostsBody,
    Limit,
    Names,
    Offset,
    ReadingBody,
    no_file,
    saved,
)
from swarm import memory
from swarm.imprint import StoredImprint, imprint

router = APIRouter(tags=["Swarm"])


class Spawn(Body):
    strategy: str = Field(description="An archetype, an agent to clone, a stored id, or text. Never a file.")
    markets: Names = Field(default_factory=list)
    capital: float | None = Field(None, description="By default, an equal share.")
    confirmation: str | None = Field(
        None, description="GO LIVE, typed by a person, if it would trade real money."
    )


class Retirement(Body):
    reason: str = Field("The operator retired it.", max_length=1000)


class Fills(ReadingBody, CostsBody):
    file: UploadFile = Field(description="An exchange's export of your fills.")
    market: str = Field(description="The imported market that they were made in.")
    symbol: str | None = Field(None, description="Which to learn from, if the file holds several.")


class AgentPage(Model):
    agents: list[AgentInfo]
    total: int
    offset: int
    total_capital: float
    trips: list[dict[str, Any]] = Field(description="The kill chain's, which stand until a reset.")


class AgentTrade(BacktestTrade):
    market: str
    pnl: float = Field(description="In money.")
    chapter: str = Field(description="The agent's stage when it closed, or uncertified.")


class TradePage(Model):
    trades: list[AgentTrade]
    total: int
    offset: int


class Levels(Model):
    markets: dict[str, dict[str, float]] = Field(description="By market, then channel.")


class Cleared(Model):
    cleared: list[dict[str, Any]]


@router.get("/agents")
def list_agents(hive: Hive, retired: bool = False, limit: Limit = 100, offset: Offset = 0) -> AgentPage:
    """The living, eldest first; with `retired`, the dead among them."""
    agents, total = Roster(hive.store).page(retired, limit, offset)
    return AgentPage(
        agents=agents,
        total=total,
        offset=offset,
        total_capital=hive.config.total_capital,
        trips=trips(hive.store),
    )


@router.post("/agents")
async def spawn_agent(body: Spawn, hive: Hive) -> AgentInfo:
    """It trades the bars that arrive from now on. `notice` says if its capital was clamped."""

    def named() -> str:
        is_agent = body.strategy in Roster(hive.store)
        return body.strategy if is_agent else no_file(hive.store, body.strategy, NAMES)

    strategy = await hive.run(Lane.QUICK, named)
    agent: AgentInfo = await hive.ask(
        "spawn_agent", strategy, body.markets, body.capital, confirmation=body.confirmation
    )
    return agent


@router.get("/agents/{agent_id}")
def get_agent(agent_id: str, hive: Hive) -> AgentInfo:
    return Roster(hive.store).get(agent_id)


@router.get("/agents/{agent_id}/trades")
def list_trades(agent_id: str, hive: Hive, limit: Limit = 100, offset: Offset = 0) -> TradePage:
    """Closed trades, oldest first."""
    found, total = Books(hive.store).trade_page(Roster(hive.store).get(agent_id).id, limit, offset)
    trades = [each | {name: iso(each[name]) for name in ("entry_time", "exit_time")} for each in found]
    return TradePage(trades=trades, total=total, offset=offset)


@router.post("/agents/{agent_id}/retire")
async def retire_agent(agent_id: str, hive: Hive, body: Retirement | None = None) -> AgentInfo:
    """Closes its positions, writes its post-mortem and frees its capital."""
    await hive.run(Lane.QUICK, Roster(hive.store).living, agent_id)  # A wrong id starts no swarm.
    agent: AgentInfo = await hive.ask("retire", agent_id, (body or Retirement()).reason)
    return agent


@router.post("/imprints")
async def learn_imprint(form: Annotated[Fills, File()], hive: Hive) -> StoredImprint:
    """Learns a readable rule from your own trades, and stores it."""
    costs = form.costs(hive.config.costs) or hive.config.costs

    def run(store: Store) -> StoredImprint:
        with saved([form.file]) as (path,):
            return imprint(store, path, form.market, symbol=form.symbol, costs=costs, **form.reading())

    return await hive.act(Lane.HEAVY, run)


@router.get("/field")
def get_field(hive: Hive) -> Levels:
    """The pheromone field, as last stored."""
    readings = memory.KeptField.of(hive.store).snapshot()
    return Levels(markets={market: reading._asdict() for market, reading in readings.items()})


@router.post("/swarm/tick")
async def tick(hive: Hive) -> dict[str, Any]:
    """Trades the bars imported since the last tick, then scores, culls, promotes and rebalances."""
    return dict(hive.redact(await hive.ask("coordinator.tick")))


@router.post("/swarm/reset")
async def reset_trips(body: Confirmation, hive: Hive) -> Cleared:
    """Clears the kill chain's trips."""
    cleared = await hive.act(Lane.QUICK, memory.reset_trips, hive.config)
    return Cleared(cleared=[trip._asdict() for trip in cleared])
