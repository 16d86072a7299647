"""What the research loop's actions return."""

from typing import Annotated, Literal

from pydantic import Field

from daemon.research.preflight import Prospect
from forven_core.config import AutonomyMode
from forven_core.model import Model
from forven_core.store.crucibles import Crucible
from forven_core.store.research import Confidence, Entrant, JobInfo, ResearchDecision, Task

Understood = Annotated[str, Field(description="What is tested for the claim, in words.")]


class CruciblePage(Model):
    crucibles: list[Crucible]
    total: int
    offset: int


class CrucibleDetail(Model):
    """With the latest 100 of each."""

    crucible: Crucible
    understood: Understood
    candidates: list[Entrant]
    tasks: list[Task] = Field(description="Its own, and its candidates'.")
    decisions: list[ResearchDecision]


class Added(Model):
    created: bool = Field(description="False if it repeats the crucible given here.")
    crucible: Crucible
    understood: Understood


class Queued(Model):
    created: bool = Field(description="Whether a task was queued.")
    task_id: int | None = None
    mode: str = Field(description="The discovery mode for a harvest, and otherwise the autonomy mode.")
    reason: str | None = None


class Discovery(Queued):
    crucibles: list[Crucible] = Field(default_factory=list, description="Those that are new.")
    problems: list[str] = Field(default_factory=list, description="Sources that could not be read.")


class JobList(Model):
    mode: AutonomyMode
    jobs: list[JobInfo]


class JobRun(Model):
    job: str
    status: Literal["done", "frozen", "busy", "failed"]
    summary: str


class Overview(Model):
    mode: AutonomyMode
    budget_left: int = Field(description="For today.")
    crucibles: dict[str, int] = Field(description="How many have each status.")
    markets: list[Prospect]
    skills: list[Confidence]
    pending_approvals: int
    decisions: list[ResearchDecision] = Field(description="The latest.")


class DaemonRun(Overview):
    cycles: int
    crucibles_created: int
    searches: int
    looks_taken: int
    errors: list[str]
    jobs: list[JobRun] = Field(description="Those of the last cycle.")
