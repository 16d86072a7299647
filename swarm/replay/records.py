"""What a replay is asked for, and what it reports."""

from datetime import datetime
from pathlib import Path

from pydantic import Field

from forven_core.config.swarm import Weights
from forven_core.display import Displayed, Listing
from forven_core.model import Model
from forven_core.store.agents import AgentSource, SwarmEvent
from forven_core.store.market_info import Time
from forven_core.strategies.tear_sheet import TearSheet


class Founder(Model):
    strategy: str = Field(description="An archetype, a stored strategy's id, or a strategy's file or text.")
    markets: list[str] = Field(min_length=1)


class ReplayPlan(Model):
    markets: list[str] = Field(default_factory=list, description="By default the founders', else all.")
    founders: list[Founder] = Field(
        default_factory=list, description="By default up to three archetypes a market."
    )
    start: datetime | None = None
    end: datetime | None = None
    unseal: bool = Field(False, description="Go past the seal, which costs one look.")
    interval_hours: float = Field(24, ge=0.01, le=24 * 365, description="Between the coordinator's ticks.")
    replace: bool = Field(True, description="Breed replacements for the culled.")
    generations: int = Field(10, ge=1, le=1000, description="Of each search for replacements.")
    seed: int = Field(0, ge=0, lt=2**32)
    actors: bool = Field(
        False, description="Run each agent in a Ray actor, as a hive does. The result is the same."
    )


class ReplayAgent(Model):
    """One agent. `days`, `growth` and `capital` have a value for each day that it traded."""

    id: str
    source: AgentSource
    markets: list[str]
    rule: str | None
    hindsight: bool = Field(description="Its rule was fitted on bars later than its birth.")
    born: Time
    died: Time | None
    reason: str | None
    trades: int
    total_return: float
    sharpe: float
    max_drawdown: float
    profit: float
    days: list[Time]
    growth: list[float] = Field(description="Of 1, net of changes of capital.")
    capital: list[float]


class Skipped(Model):
    """Trading that an agent's backtest would have done, and that it left out or did at a smaller size."""

    agent: str
    since: Time
    until: Time
    ticks: int = Field(description="In which it happened.")
    cause: str


class Replay(Displayed, Model):
    """`capital` and `field` have a value for each of `times`, the coordinator's ticks."""

    markets: list[str]
    generated: bool
    start: Time
    end: Time
    look: int | None = Field(description="Which look it took, if it crossed the seal.")
    pheromones: bool
    weights: Weights
    seed: int
    total_capital: float
    total_return: float
    sharpe: float
    max_drawdown: float
    buy_and_hold_return: float = Field(description="Of the markets, at equal weights.")
    capital_at_work: float = Field(
        description="The mean share of the total that agents held. The rest was idle."
    )
    births: int = Field(description="Founders apart.")
    deaths: int
    days: list[Time]
    equity: list[float] = Field(description="At the end of each of `days`, idle capital included.")
    times: list[Time]
    capital: dict[str, list[float]] = Field(description="By market.")
    field: dict[str, dict[str, list[float]]] = Field(description="By market, then channel.")
    agents: Listing[ReplayAgent]
    events: Listing[SwarmEvent] = Field(description="Births, deaths, trips and faults.")
    skipped: Listing[Skipped]
    tear_sheet: TearSheet | None = Field(None, description="Of the whole swarm, idle capital included.")
    report: Path | None = None
