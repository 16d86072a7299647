"""What a host says of itself and of its jobs."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from forven_actors.operations.results import ArchiveCell
from forven_core.config import AutonomyMode
from forven_core.model import Model
from forven_core.store.market_info import Time


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"


class LiveRule(Model):
    """A genome of a search under way, with its figures on the open bars. It is not stored, so it has no id."""

    source: str
    sharpe: float
    skill_sharpe: float
    total_return: float
    daily_drawdown: float
    trades: int
    complexity: int


class IslandState(Model):
    name: str
    population: int
    best: LiveRule | None = Field(description="By merit; none while no genome there trades enough.")


class Live(Model):
    """A search as it stood a moment ago."""

    markets: list[str]
    generation: int
    evaluated: int
    genomes_per_second: float
    islands: list[IslandState]
    front: list[LiveRule]
    archive: list[ArchiveCell]
    archive_axes: dict[str, list[str]]
    archive_coverage: float


class Job(Model):
    id: str
    kind: str
    arguments: dict[str, Any]
    state: JobState = JobState.QUEUED
    task: str = ""
    done: int = 0
    total: int = 0
    note: str = ""
    created_at: Time
    ended_at: Time | None = None
    error: str | None = None
    result: dict[str, Any] | None = Field(None, description="As JSON. Listings leave it out.")
    live: Live | None = Field(None, description="Of a search. Listings leave it out.")

    @property
    def ended(self) -> bool:
        return self.state not in (JobState.QUEUED, JobState.RUNNING)


class Health(Model):
    status: Literal["ok", "degraded"]
    started_at: Time
    mode: AutonomyMode
    halted: bool
    daemons: dict[str, bool] = Field(description="Whether the researcher, floor and coordinator are running.")
    faults: dict[str, str] = Field(description="What is wrong, by part.")
    jobs: int = Field(description="Queued or running.")
