"""Settings of the research loop."""

from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from forven_core.config.models import is_web_address
from forven_core.model import Model

MAX_LOOKS_A_SEAL = 5


class Pace(NamedTuple):
    daily_budget: int  # proposals, refinements and searches in a UTC day
    minutes: int  # between runs of the planner
    pool: int  # active crucibles, below which more are proposed
    batch: int  # searches queued by one run of the planner


PACES = {"light": Pace(12, 120, 2, 1), "standard": Pace(60, 30, 3, 1), "heavy": Pace(600, 10, 6, 3)}


def _web_address(text: str) -> str:
    if not is_web_address(text):
        raise ValueError("give an address that starts with http:// or https://")
    return text


WebAddress = Annotated[str, AfterValidator(_web_address)]


class DiscoveryConfig(Model):
    enabled: bool = Field(False, description="Harvest on a schedule, and not only when asked.")
    mode: Literal["operator_approves", "autonomous"] = "operator_approves"
    max_open_discovery_tasks: int = Field(1, ge=1, le=10)
    notes: Path = Field(Path("notes"), description="A folder of notes; if relative, inside the workspace.")
    sources: list[WebAddress] = Field(default_factory=list, max_length=100, description="Feeds and pages.")
    max_bytes: int = Field(1_000_000, ge=1000, le=20_000_000, description="Of one note, feed or page.")
    timeout_seconds: float = Field(20, gt=0, le=300, description="For the whole of one feed or page.")
    max_crucibles: int = Field(10, ge=1, le=1000, description="From one harvest.")


class ResearchConfig(Model):
    throughput: Literal["light", "standard", "heavy"] = "standard"
    daily_budget: int | None = Field(None, ge=0, le=1_000_000, description="In place of the preset's.")
    seed: int = Field(0, ge=0, le=2**32 - 1)
    looks_per_seal: int = Field(MAX_LOOKS_A_SEAL, ge=0, le=MAX_LOOKS_A_SEAL)
    trials_per_ledger: int = Field(
        1, ge=0, le=100, description="The loop starts a forward trial only while a ledger has had fewer."
    )
    auto_approve_promotions: bool = Field(False, description="For paper only.")
    retire_drawdown: float = Field(0.25, gt=0, le=1)
    model_trained_until: date | None = Field(None, description="The last day that the model may know of.")
    news_feeds: list[WebAddress] = Field(
        default_factory=list, max_length=100, description="RSS or Atom, for `forven data news`."
    )
    autonomous_discovery: DiscoveryConfig = Field(default_factory=DiscoveryConfig)

    @property
    def hindsight_until(self) -> int:
        """The last second of which a model may know from its training; 0 if none is set."""
        day = self.model_trained_until
        return int(datetime.combine(day, time.max, UTC).timestamp()) if day else 0

    @property
    def pace(self) -> Pace:
        pace = PACES[self.throughput]
        return pace if self.daily_budget is None else pace._replace(daily_budget=self.daily_budget)
