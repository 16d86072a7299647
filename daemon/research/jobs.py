"""The loop's jobs, and the stored record from which their schedule is rebuilt at each start."""

from typing import Any, NamedTuple

from pydantic import Field

from daemon.research.notebook import Notebook
from forven_core.errors import NotFoundError, did_you_mean
from forven_core.model import Model
from forven_core.store.market_info import Time
from forven_core.store.rows import storable


class _Job(NamedTuple):
    description: str
    minutes: int | None  # None for the throughput preset's


# In the order of a cycle.
JOBS = {
    "maintenance": _Job("Takes up answered crucibles, and releases data holds", 5),
    "discovery": _Job("Harvests notes, feeds and pages", 360),
    "planner": _Job("Proposes and refines crucibles, and queues searches", None),
    "testing": _Job("Runs searches and checks, and spends looks", 1),
    "graduation": _Job("Retires, promotes and staffs strategies", 5),
    "learning": _Job("Records outcomes, and updates the skills", 30),
    "direction": _Job("Lets the model direct the swarm", 240),
}


class JobInfo(Model):
    id: str
    description: str
    every_seconds: int
    runs: int = 0
    interrupted: bool = Field(
        False, description="Its last run has not ended: it is under way, or was killed."
    )
    finished_at: Time | None = None
    next_run: Time
    summary: str = ""
    failed: bool = False


def check_job(id: str) -> None:
    if id not in JOBS:
        hint = did_you_mean(id[:100], JOBS) or f" Choose from {', '.join(JOBS)}."
        raise NotFoundError(f"There is no job {id[:100]!r}.{hint}")


class JobLog:
    def __init__(self, notebook: Notebook) -> None:
        self._notebook, self._database = notebook, notebook.store.database

    def get(self, id: str) -> JobInfo:
        """A job that has never run, was cut short or has missed its turn is due now, and only once."""
        check_job(id)
        row: dict[str, Any] = dict(
            self._database.row("SELECT * FROM research_jobs WHERE id = ?", id) or {"id": id}
        )
        now, every = (
            int(self._notebook.store.clock.now()),
            60 * (JOBS[id].minutes or self._notebook.settings.pace.minutes),
        )
        due = row["finished_at"] + every if row.get("finished_at") and not row["interrupted"] else now
        return JobInfo(
            **row,
            description=JOBS[id].description,
            every_seconds=every,
            next_run=min(max(due, now), now + every),
        )

    def begin(self, id: str) -> None:
        sql = "INSERT INTO research_jobs VALUES (?, 0, 1, NULL, '', 0) ON CONFLICT DO UPDATE SET interrupted = 1"
        self._database.write(sql, id)

    def end(self, id: str, summary: str, failed: bool) -> None:
        self._database.write(
            "UPDATE research_jobs SET runs = runs + 1, interrupted = 0, finished_at = ?, summary = ?, failed = ? "
            "WHERE id = ?",
            *(int(self._notebook.store.clock.now()), storable(summary), failed, id),
        )
