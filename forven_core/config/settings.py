"""The hive's settings, and those of its searches."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import Field

from forven_core.arguments import CheckedModel
from forven_core.config.floor import FloorConfig
from forven_core.config.models import DeepdiveConfig, ModelsConfig
from forven_core.config.promotion import PromotionConfig
from forven_core.config.research import ResearchConfig
from forven_core.config.swarm import SwarmConfig


class AutonomyMode(StrEnum):
    """How much the hive does unasked."""

    Observe = "observe"
    Manual = "observe"
    Semi = "semi"
    Auto = "auto"

    @classmethod
    def _missing_(cls, value: object) -> "AutonomyMode | None":
        """Any member's name will do, in any case."""
        return cls.__members__.get(str(value).capitalize())


class Costs(CheckedModel):
    """Paid on every fill, in basis points of its value."""

    fee_bps: float = Field(4.5, ge=0, le=1000)
    slippage_bps: float = Field(2.0, ge=0, le=1000)
    binary_fee_bps: float = Field(
        0,
        ge=0,
        le=2000,
        exclude_if=lambda bps: not bps,
        description="In a binary market, a further fee on price * (1 - price) for each share.",
    )

    def times(self, factor: float) -> "Costs":
        """Unchecked, since a stress test may go past the limits."""
        return self if factor == 1 else self.model_copy(update={name: factor * bps for name, bps in self})

    @property
    def rates(self) -> tuple[float, float, float]:
        """As fractions, for the kernel."""
        return self.fee_bps / 1e4, self.slippage_bps / 1e4, self.binary_fee_bps / 1e4


class EvolutionConfig(CheckedModel):
    islands: int = Field(5, ge=1, le=256)
    population: int = Field(100, ge=8, le=10_000, description="Genomes bred per island and generation.")
    migrate_every: int = Field(10, ge=1, le=1000, description="Generations between migrations.")
    migrants: int = Field(4, ge=0, le=1000)
    min_trades_per_year: float = Field(20, ge=0, le=100_000)
    research_generations: int = Field(20, ge=1, le=1_000_000)
    universe_generations: int = Field(6, ge=1, le=1_000_000, description="The same, for weight rules.")
    cache_megabytes: int = Field(192, ge=1, le=65_536, description="Indicator cache per island.")


class Regime(StrEnum):
    TRENDING = "trending"
    RANGING = "ranging"
    VOLATILE = "volatile"
    CALM = "calm"
    RISING = "rising"
    FALLING = "falling"


Indicator = Literal[
    "move", "zscore", "rsi", "stochastic", "trend", "streak", "wicks", "breakout", "record", "rejection",
    "swing", "gaps", "skew", "volatility", "range", "width", "efficiency", "persistence",
    "volume", "surge", "flow", "hour", "weekday",
    "higher", "funding", "spread", "leader", "series", "event",
]  # fmt: skip


class Thesis(CheckedModel):
    """Narrows a search. Left empty, it allows everything."""

    indicators: list[Indicator] = Field(default_factory=list, description="What conditions may measure.")
    regime: Regime | None = Field(None, description="Every entry needs the market to be in it.")
    timeframe: str | None = Field(None, description="No window or holding time is shorter, such as 4h.")


class Scope(CheckedModel):
    """What a search may use besides its markets' own bars and funding, and what it is confined to."""

    inputs: list[str] = Field(
        default_factory=list, max_length=20, description="Stored markets, series and calendars."
    )
    hedge: str | None = Field(None, description="A market in which every rule takes the opposite side.")
    quotes: bool = Field(False, description="Breed resting two-sided quotes, in place of entries.")
    thesis: Thesis = Field(default_factory=Thesis)


class Preset(StrEnum):
    RELAXED = "relaxed"
    DEFAULT = "default"
    STRICT = "strict"


class GauntletConfig(CheckedModel):
    preset: Preset = Preset.DEFAULT
    capital: float = Field(
        10_000, gt=0, le=1e12, description="What a strategy must have the capacity to trade."
    )
    observed: tuple[str, ...] = Field(
        (),
        max_length=1000,
        description="Series and columns that are observations, and no model's predictions.",
    )


class HiveConfig(CheckedModel, SwarmConfig, PromotionConfig):
    home: Path | None = Field(None, description="The workspace; by default FORVEN_HOME.")
    total_capital: float = Field(100_000, gt=0, le=1e12)
    max_agents: int = Field(20, ge=1, le=10_000)
    initial_mode: AutonomyMode = AutonomyMode.Observe
    costs: Costs = Field(default_factory=Costs)
    evolution: EvolutionConfig = Field(default_factory=EvolutionConfig)
    gauntlet: GauntletConfig = Field(default_factory=GauntletConfig)
    floor: FloorConfig = Field(default_factory=FloorConfig)
    models: ModelsConfig = Field(default_factory=ModelsConfig)
    deepdive: DeepdiveConfig = Field(default_factory=DeepdiveConfig)
    research: ResearchConfig = Field(default_factory=ResearchConfig)
