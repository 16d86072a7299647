"""Long work. Starting a job answers at once; its progress and result are then read by id."""

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter

from forven_actors.hosting.records import Job
from forven_core.model import Model
from forven_core.store import Store
from forven_core.strategies.archetypes import NAMES
from serve_app.api.backend import Backend, Hive, Lane
from serve_app.api.inputs import Limit, Offset, no_file
from serve_app.api.job_bodies import (
    AuditBody,
    CalibrateBody,
    CyclesBody,
    DreamBody,
    EvolveBody,
    FetchBody,
    GauntletBody,
    JobBody,
    ReplayBody,
    ResearchBody,
)
from serve_app.api.reports import report_url

router = APIRouter(prefix="/jobs", tags=["Jobs"])


class JobPage(Model):
    jobs: list[Job]
    total: int
    offset: int


@router.get("")
async def list_jobs(hive: Hive, limit: Limit = 100, offset: Offset = 0) -> JobPage:
    """Newest first, without their results."""

    def read() -> JobPage:
        return JobPage(jobs=hive.host.jobs(limit, offset), total=hive.host.job_count(), offset=offset)

    return hive.redact(await hive.run(Lane.JOBS, read))


@router.get("/{job_id}")
async def get_job(job_id: str, hive: Hive) -> Job:
    """Its result is what the command of that name prints with --json, but that `report` is a URL here."""
    return _shown(hive, await hive.run(Lane.JOBS, hive.host.job, job_id))


@router.post("/{job_id}/cancel")
async def cancel_job(job_id: str, hive: Hive) -> Job:
    """A search saves its progress, and the same request resumes it."""
    return _shown(hive, await hive.run(Lane.JOBS, hive.host.cancel_job, job_id))


@router.post("/evolve", status_code=202)
async def evolve(body: EvolveBody, hive: Hive) -> Job:
    """Breeds strategies, carrying on from the stored population."""
    return await _start(hive, "evolve", body, body.markets)


@router.post("/dream", status_code=202)
async def dream(body: DreamBody, hive: Hive) -> Job:
    """Searches at length for new strategies, evicting the fragile."""
    return await _start(hive, "dream", body, body.markets)


@router.post("/research", status_code=202)
async def research(body: ResearchBody, hive: Hive) -> Job:
    """Breeds strategies, then judges one finalist on sealed bars."""
    return await _start(hive, "research", body, body.markets)


@router.post("/gauntlet", status_code=202)
async def gauntlet(body: GauntletBody, hive: Hive) -> Job:
    """Judges one strategy. If it passes on open bars, this takes a look."""
    strategy = await hive.run(Lane.JOBS, no_file, hive.store, body.strategy)
    return await _start(hive, "gauntlet", body, body.markets, strategy=strategy)


@router.post("/audit", status_code=202)
async def audit(body: AuditBody, hive: Hive) -> Job:
    """Ranks a search among reruns of it on shuffled bars."""
    return await _start(hive, "audit", body, [body.market])


@router.post("/calibrate", status_code=202)
async def calibrate(body: CalibrateBody, hive: Hive) -> Job:
    """Measures how often research certifies noise, and how often a real edge."""
    return await _start(hive, "calibrate", body, filter(None, [body.plan.real_market]))


@router.post("/replay", status_code=202)
async def replay(body: ReplayBody, hive: Hive) -> Job:
    """Runs a whole swarm over history, on a simulated clock."""

    def founders() -> list[dict[str, Any]]:
        return [
            dict(each) | {"strategy": no_file(hive.store, each.strategy, NAMES)} for each in body.founders
        ]

    return await _start(hive, "replay", body, body.markets, founders=await hive.run(Lane.JOBS, founders))


@router.post("/cycles", status_code=202)
async def cycles(body: CyclesBody, hive: Hive) -> Job:
    """Runs each of the research loop's jobs this many times, without waiting."""
    return await hive.run(Lane.JOBS, hive.host.start_job, "cycles", cycles=body.cycles)


@router.post("/fetch", status_code=202)
async def fetch(body: FetchBody, hive: Hive) -> Job:
    """Downloads closed bars from an exchange."""
    rest = body.model_dump(exclude={"exchange"})
    return await hive.run(Lane.JOBS, hive.host.start_job, "fetch", exchange_id=body.exchange, **rest)


async def _start(hive: Backend, kind: str, body: JobBody, markets: Iterable[str], **changes: Any) -> Job:
    def start() -> Job:
        _check_markets(hive.store, markets)
        return hive.host.start_job(kind, settings=body.settings(), **body.arguments() | changes)

    return await hive.run(Lane.JOBS, start)


def _check_markets(store: Store, names: Iterable[str]) -> None:
    """So that a mistyped name is refused now, and not after the job has waited its turn."""
    from forven_core.markets.samples import SAMPLE_NAMES

    for name in names:
        if name not in SAMPLE_NAMES:
            store.markets.info(name)


def _shown(hive: Backend, job: Job) -> Job:
    if job.result and job.result.get("report"):
        job = job.model_copy(update={"result": job.result | {"report": report_url(job.result["report"])}})
    return hive.redact.job(job)
