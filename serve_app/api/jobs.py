"""Long work, and the pages that it writes. Starting a job answers at once; its result is then read by id."""

import re
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse

from forven_actors.hosting.records import Job
from forven_actors.operations.operation import Lane
from forven_core.errors import NotFoundError
from forven_core.model import Model
from forven_core.store.market_info import Time
from serve_app.api.backend import AppBackend, Backend
from serve_app.api.inputs import Limit, Offset

router = APIRouter()
# A report's scripts draw its charts. In a sandbox they cannot act with the reader's sign-in.
_POLICY = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads; connect-src 'none'"}


class JobPage(Model):
    jobs: list[Job]
    total: int
    offset: int


@router.get("/jobs", tags=["Jobs"])
async def list_jobs(backend: AppBackend, limit: Limit = 100, offset: Offset = 0) -> JobPage:
    """Newest first, without their results."""

    def read() -> JobPage:
        return JobPage(jobs=backend.host.jobs(limit, offset), total=backend.host.job_count(), offset=offset)

    return backend.redact(await backend.run(Lane.JOB, read))


@router.get("/jobs/{job_id}", tags=["Jobs"])
async def get_job(job_id: str, backend: AppBackend) -> Job:
    """Its result is what the command of that name prints with --json, but that `report` is a URL here."""
    return _shown(backend, await backend.run(Lane.JOB, backend.host.job, job_id))


@router.post("/jobs/{job_id}/cancel", tags=["Jobs"])
async def cancel_job(job_id: str, backend: AppBackend) -> Job:
    """A search saves its progress, and the same request resumes it."""
    return _shown(backend, await backend.run(Lane.JOB, backend.host.cancel_job, job_id))


def _shown(backend: Backend, job: Job) -> Job:
    if job.result and job.result.get("report"):
        job = job.model_copy(update={"result": job.result | {"report": report_url(job.result["report"])}})
    return backend.redact.job(job)


class Report(Model):
    name: str
    url: str
    written_at: Time


class ReportPage(Model):
    reports: list[Report]
    total: int
    offset: int


def report_url(path: str | Path) -> str:
    return f"/api/reports/{Path(path).name}"


@router.get("/reports", tags=["Reports"])
def list_reports(backend: AppBackend, limit: Limit = 100, offset: Offset = 0) -> ReportPage:
    """Newest first."""
    found = [
        Report(name=path.name, url=report_url(path), written_at=int(path.stat().st_mtime))
        for path in (backend.store.home / "reports").glob("*.html")
        if _is_report(path.parent, path.name)
    ]
    found.sort(key=lambda each: (each.written_at, each.name), reverse=True)
    return ReportPage(reports=found[offset : offset + limit], total=len(found), offset=offset)


@router.get("/reports/{name}", tags=["Reports"], response_class=HTMLResponse)
def get_report(name: str, backend: AppBackend) -> FileResponse:
    if not _is_report(folder := backend.store.home / "reports", name):
        raise NotFoundError(f"There is no report {name[:100]!r}. See /api/reports for their names.")
    return FileResponse(folder / name, media_type="text/html", headers=_POLICY)


def _is_report(folder: Path, name: str) -> bool:
    """A caller's name reaches the file system only if it is of the form that reports are given."""
    path = folder / name
    return (
        bool(re.fullmatch(r"[a-z]{1,20}-[0-9]{1,20}\.html", name))
        and path.is_file()
        and not path.is_symlink()
    )
