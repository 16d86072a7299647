"""The pipeline, crucibles, approvals, the swarm, and jobs with any search as it runs."""

from pathlib import Path
from typing import Any

from fastapi import Response

from daemon.research.desk import Desk
from forven_actors.hosting.records import JobState
from forven_actors.operations.pipeline import ListApprovals, ListStrategies, StrategyPage
from forven_actors.operations.results import ArchiveCell, Member, SearchResult
from forven_core.promotion.decisions import obstacles
from forven_core.store import Approval, ApprovalKind, Stage
from forven_core.store.approvals import GO_LIVE
from forven_core.store.crucibles import Crucibles
from forven_core.store.roster import Roster
from forven_core.store.stages import TRADING_STAGES
from forven_core.strategies.archetypes import NAMES
from pheromone.channels import Reading
from serve_app.console.pages import PAGE, Visit, Visiting, page_router
from serve_app.console.strategy import forward_records
from swarm import memory

router = page_router()
_JOBS = 10


@router.get("/pipeline")
def pipeline(visit: Visiting, stage: str | None = None, fell: str | None = None, offset: int = 0) -> Response:
    store, falls = visit.store, visit.store.rulings.falls()
    if fell:
        found = list(map(store.strategies.get, store.rulings.fallen_at(fell, PAGE, offset)))
        page = StrategyPage(strategies=found, total=falls.get(fell, 0), offset=offset)
    else:
        page = visit.backend.reader.run(ListStrategies(stage=stage or None, limit=PAGE, offset=offset))
    return visit.page(
        "pipeline.html",
        page=page,
        stage=stage,
        fell=fell,
        counts={each.value: store.strategies.count(each) for each in Stage},
        rulings=store.rulings.of(each.id for each in page.strategies),
        falls=list(falls.items()),
        TRADING_STAGES=TRADING_STAGES,
    )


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
    return visit.page("crucible.html", detail=visit.redact(Desk(visit.store, visit.config).crucible(id)))


@router.get("/approvals")
def approvals(visit: Visiting, status: str = "pending", offset: int = 0) -> Response:
    page = visit.backend.reader.run(ListApprovals(status=status, limit=PAGE, offset=offset))
    # Oldest first, so that a new request does not slide under a pointer that is about to approve another.
    pending = [(each, _stakes(visit, each)) for each in reversed(page.approvals) if status == "pending"]
    return visit.page("approvals.html", page=page, status=status, pending=pending, GO_LIVE=GO_LIVE)


@router.get("/swarm")
def swarm(
    visit: Visiting, retired: bool = False, agent: str = "", offset: int = 0, strategy: str = ""
) -> Response:
    """`strategy` only fills in the form for spawning."""
    store, roster = visit.store, Roster(visit.store)
    listed, total = (
        ([roster.get(agent)], 1) if agent else roster.page(retired, PAGE, offset, newest_first=True)
    )
    return visit.page(
        "swarm.html",
        living=roster.agents(),
        agents=listed,
        pages=(offset, PAGE, total),
        narrowed=bool(retired or agent),
        chain=memory.kill_chain(store, visit.config),
        field=memory.StoredField.of(store).snapshot(),
        strategy=strategy,
        CHANNELS=Reading._fields,
        ARCHETYPES=NAMES,
    )


def _stakes(visit: Visit, request: Approval) -> dict[str, Any]:
    """What a person is asked to approve, and what stands in its way."""
    store, id = visit.store, request.subject_id
    if request.kind is ApprovalKind.CRUCIBLE:
        idea = visit.redact(Crucibles(store).get(id))
        return {"record": None, "text": f"{idea.claim}\n\n{idea.rule or ''}", "forward": {}, "obstacles": []}
    record = store.strategies.get(id)
    return {
        "record": record,
        "text": record.source,
        "forward": forward_records(store, id),
        "obstacles": obstacles(store, request, visit.config),
    }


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
