"""The research loop: its crucibles, its jobs and where it stands."""

from fastapi import APIRouter

from daemon.research.desk import Desk
from daemon.research.jobs import check_job
from daemon.research.results import (
    Added,
    CrucibleDetail,
    CruciblePage,
    Discovery,
    JobList,
    JobRun,
    Overview,
    Queued,
)
from forven_core.store.crucibles import CrucibleStatus, Idea
from serve_app.api.backend import Hive, Lane
from serve_app.api.inputs import Body, Limit, Offset

router = APIRouter(tags=["Research loop"])


class NewCrucible(Idea, Body):
    pass


@router.get("/crucibles")
def list_crucibles(
    hive: Hive, status: CrucibleStatus | None = None, limit: Limit = 100, offset: Offset = 0
) -> CruciblePage:
    """Newest first."""
    return hive.redact(Desk(hive.store, hive.config).crucibles(status, limit, offset))


@router.post("/crucibles")
async def add_crucible(idea: NewCrucible, hive: Hive) -> Added:
    """Adds a thesis of your own. `rule` is a strategy's text."""
    return hive.redact(await hive.act(Lane.QUICK, lambda store: Desk(store, hive.config).add(idea)))


@router.get("/crucibles/{crucible_id}")
def get_crucible(crucible_id: str, hive: Hive) -> CrucibleDetail:
    return hive.redact(Desk(hive.store, hive.config).crucible(crucible_id))


@router.post("/hypotheses/discover")
async def discover(hive: Hive) -> Discovery:
    """Harvests the notes, feeds and pages that the settings list, in any mode."""
    return hive.redact(await hive.act(Lane.WAITING, lambda store: Desk(store, hive.config).discover()))


@router.post("/hypotheses/{hypothesis_id}/research")
async def research_again(hypothesis_id: str, hive: Hive) -> Queued:
    """Queues another attempt at a crucible, even a parked one."""
    return await hive.act(Lane.QUICK, lambda store: Desk(store, hive.config).research_again(hypothesis_id))


@router.get("/daemon")
async def get_daemon(hive: Hive) -> Overview:
    """The budget, each market's looks and needs, the skills and the latest decisions."""
    return hive.redact(await hive.act(Lane.QUICK, lambda store: Desk(store, hive.config).overview()))


@router.get("/scheduler")
def list_scheduled_jobs(hive: Hive) -> JobList:
    return hive.redact(Desk(hive.store, hive.config).jobs())


@router.post("/scheduler/{job_id}/run")
async def run_scheduled_job(job_id: str, hive: Hive) -> JobRun:
    """Runs it now, and answers when it has ended."""
    check_job(job_id)
    run: JobRun = await hive.ask("researcher.run_job", job_id)
    return hive.redact(run)
