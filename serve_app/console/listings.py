"""The pipeline and approvals."""

from typing import Any

from fastapi import Response

from forven_actors.operations.pipeline import ListApprovals, ListStrategies, StrategyPage
from forven_core.promotion.decisions import obstacles
from forven_core.store import Approval, ApprovalKind, Stage
from forven_core.store.approvals import GO_LIVE
from forven_core.store.crucibles import Crucibles
from forven_core.store.stages import TRADING_STAGES
from serve_app.console.pages import PAGE, Visit, Visiting, page_router
from serve_app.console.strategy import forward_records

router = page_router()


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


@router.get("/approvals")
def approvals(visit: Visiting, status: str = "pending", offset: int = 0) -> Response:
    page = visit.backend.reader.run(ListApprovals(status=status, limit=PAGE, offset=offset))
    # Oldest first, so that a new request does not slide under a pointer that is about to approve another.
    pending = [(each, _stakes(visit, each)) for each in reversed(page.approvals) if status == "pending"]
    return visit.page("approvals.html", page=page, status=status, pending=pending, GO_LIVE=GO_LIVE)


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
