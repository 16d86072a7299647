"""Theses, and jobs with any search as it runs."""

from pathlib import Path
from typing import Any

from fastapi import Response

from daemon.research.desk import Desk
from forven_actors.hosting.records import Job, JobState, Live
from forven_actors.operations.operation import Judged
from forven_actors.operations.results import SearchResult
from forven_core.store.crucibles import Crucibles
from forven_core.store.research import Kind, Task, Tasks
from serve_app.console.pages import PAGE, Visit, Visiting, page_router

router = page_router()
_JOBS = 10
_SEARCHES = ("evolve", "dream", "research", "audit")


@router.get("/crucibles")
def crucibles(visit: Visiting, status: str | None = None, offset: int = 0) -> Response:
    desk = Desk(visit.store, visit.config)
    found = {
        "page": desk.crucibles(status, PAGE, offset),
        "overview": desk.overview(),
        "schedule": desk.jobs(),
    }
    return visit.page("crucibles.html", status=status, **visit.redact(found))


@router.get("/crucibles/{id}")
def crucible(id: str, visit: Visiting) -> Response:
    detail = visit.redact(Desk(visit.store, visit.config).crucible(id))
    task, live = _loops_search(visit)
    return visit.page("crucible.html", detail=detail, live=live if task and task.subject == id else None)


@router.get("/evolution")
def evolution(visit: Visiting, job: str | None = None, offset: int = 0) -> Response:
    """The job asked for; or else the research loop's search, the job that is running, or the latest job."""
    host, store = visit.backend.host, visit.store
    jobs = host.jobs(_JOBS, offset)
    task, live = (None, None) if job else _loops_search(visit)
    if not (job or live) and jobs:
        job = next((each for each in jobs if each.state is JobState.RUNNING), jobs[0]).id
    shown = visit.redact.job(host.job(job)) if job else None
    live = shown.live if shown else live
    result = (shown.result if shown else None) or {}
    attempts = Tasks(store).list(kind=Kind.DEVELOP, limit=_JOBS)
    return visit.page(
        "evolution.html",
        jobs=visit.redact(jobs),
        pages=(offset, _JOBS, host.job_count()),
        job=shown,
        verdicts={each.id: _verdict(visit, each) for each in filter(None, [*jobs, shown])},
        again=_request_again(shown) if shown else None,
        live=live,
        task=task,
        attempts=visit.redact([(each, Crucibles(store).get(each.subject)) for each in attempts]),
        result=result,
        search=_search(result) if "front" in result else live,
        report=Path(result["report"]).name if result.get("report") else None,
    )


def _loops_search(visit: Visit) -> tuple[Task | None, Live | None]:
    """The research loop's search, if it is the one that has this hive's islands."""
    host = visit.backend.host
    task = next((each for each in Tasks(visit.store).open(Kind.DEVELOP) if each.starts > each.errors), None)
    if not task or any(
        each.state is JobState.RUNNING and each.kind in _SEARCHES for each in host.jobs(_JOBS)
    ):
        return None, None
    return task, host.live()


def _verdict(visit: Visit, job: Job) -> str | None:
    known = visit.console.verdicts
    if job.state is JobState.DONE and job.id not in known:
        known[job.id] = (visit.backend.host.job(job.id).result or {}).get("verdict")
    return known.get(job.id)


def _request_again(job: Job) -> dict[str, Any] | None:
    """The body that resumes a search that was stopped. None if it had settings that HTTP cannot give."""
    if job.kind not in _SEARCHES or job.state not in (JobState.CANCELLED, JobState.INTERRUPTED):
        return None
    body = dict(job.arguments)
    for section, values in body.pop("settings", {}).items():
        if not isinstance(values, dict) or any(Judged.setting_fields.get(name) != section for name in values):
            return None
        body |= values
    return body


def _search(result: dict[str, Any]) -> SearchResult:
    """JSON has null for a figure that was not finite. Such members and cells are left out."""
    finite = {
        name: [each for each in result[name] if None not in (each | {"complexity": 0}).values()]
        for name in ("front", "archive")
    }
    return SearchResult(**{name: result[name] for name in result.keys() & SearchResult.model_fields} | finite)
