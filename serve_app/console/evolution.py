"""Jobs, and a search as it runs."""

from pathlib import Path
from typing import Any

from fastapi import Response

from forven_actors.hosting.records import JobState
from forven_actors.operations.results import ArchiveCell, Member, SearchResult
from serve_app.console.pages import Visiting, page_router

router = page_router()

_JOBS = 10


@router.get("/evolution")
def evolution(visit: Visiting, job: str | None = None, offset: int = 0) -> Response:
    """The job asked for; or else the one that is running, the research daemon's search, or the latest job."""
    host = visit.backend.host
    jobs = host.jobs(_JOBS, offset)
    job = job or next((each.id for each in jobs if each.state is JobState.RUNNING), None)
    live = None if job else host.live()
    if not (job or live) and jobs:
        job = jobs[0].id
    shown = visit.redact.job(host.job(job)) if job else None
    live = shown.live if shown else live
    result = (shown.result if shown else None) or {}
    return visit.page(
        "evolution.html",
        jobs=visit.redact(jobs),
        pages=(offset, _JOBS, host.job_count()),
        job=shown,
        live=live,
        result=result,
        search=_search(result) if "front" in result else live,
        report=Path(result["report"]).name if result.get("report") else None,
    )


def _search(result: dict[str, Any]) -> SearchResult:
    """For its charts. JSON has null for a figure that was not finite, so it is not validated."""
    front = [Member(**each) for each in result["front"] if None not in (each | {"complexity": 0}).values()]
    archive = [ArchiveCell(**each) for each in result["archive"] if each["skill_sharpe"] is not None]
    return SearchResult.model_construct(**result).model_copy(update={"front": front, "archive": archive})
