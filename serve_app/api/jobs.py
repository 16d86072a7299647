"""Long work. Starting a job answers at once; its progress and result are then read by id."""

from fastapi import APIRouter

from forven_actors.hosting.records import Job
from forven_actors.operations.operation import Lane
from forven_core.model import Model
from serve_app.api.backend import Backend, Hive
from serve_app.api.inputs import Limit, Offset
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

    return hive.redact(await hive.run(Lane.JOB, read))


@router.get("/{job_id}")
async def get_job(job_id: str, hive: Hive) -> Job:
    """Its result is what the command of that name prints with --json, but that `report` is a URL here."""
    return _shown(hive, await hive.run(Lane.JOB, hive.host.job, job_id))


@router.post("/{job_id}/cancel")
async def cancel_job(job_id: str, hive: Hive) -> Job:
    """A search saves its progress, and the same request resumes it."""
    return _shown(hive, await hive.run(Lane.JOB, hive.host.cancel_job, job_id))


def _shown(hive: Backend, job: Job) -> Job:
    if job.result and job.result.get("report"):
        job = job.model_copy(update={"result": job.result | {"report": report_url(job.result["report"])}})
    return hive.redact.job(job)
