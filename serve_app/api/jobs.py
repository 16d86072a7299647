"""Long work. Starting a job answers at once; its progress and result are then read by id."""

from fastapi import APIRouter

from forven_actors.hosting.records import Job
from forven_actors.operations.operation import Lane
from forven_core.model import Model
from serve_app.api.backend import AppBackend, Backend
from serve_app.api.inputs import Limit, Offset
from serve_app.api.reports import report_url

router = APIRouter(prefix="/jobs", tags=["Jobs"])


class JobPage(Model):
    jobs: list[Job]
    total: int
    offset: int


@router.get("")
async def list_jobs(backend: AppBackend, limit: Limit = 100, offset: Offset = 0) -> JobPage:
    """Newest first, without their results."""

    def read() -> JobPage:
        return JobPage(jobs=backend.host.jobs(limit, offset), total=backend.host.job_count(), offset=offset)

    return backend.redact(await backend.run(Lane.JOB, read))


@router.get("/{job_id}")
async def get_job(job_id: str, backend: AppBackend) -> Job:
    """Its result is what the command of that name prints with --json, but that `report` is a URL here."""
    return _shown(backend, await backend.run(Lane.JOB, backend.host.job, job_id))


@router.post("/{job_id}/cancel")
async def cancel_job(job_id: str, backend: AppBackend) -> Job:
    """A search saves its progress, and the same request resumes it."""
    return _shown(backend, await backend.run(Lane.JOB, backend.host.cancel_job, job_id))


def _shown(backend: Backend, job: Job) -> Job:
    if job.result and job.result.get("report"):
        job = job.model_copy(update={"result": job.result | {"report": report_url(job.result["report"])}})
    return backend.redact.job(job)
