"""A person's answer to a request. Nothing that runs by itself calls these."""

from pydantic import Field

from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.promotion.requirements import APPROVAL_TO_LEAVE, next_stage, unmet
from forven_core.promotion.venues import unexecutable
from forven_core.store import Approval, ApprovalKind, Stage, Store
from forven_core.store.approvals import missing_terms


class RefusedError(ForvenError):
    """An approval that cannot be given now. It stays pending."""

    def __init__(self, message: str, unmet: list[str] | None = None) -> None:
        super().__init__(message)
        self.unmet = unmet or []


class Decision(Model):
    approval: Approval
    stage: Stage | None = Field(description="Where the strategy is now. None for a crucible.")


def approve(
    store: Store,
    approval_id: int | str,
    config: HiveConfig,
    *,
    confirmation: str | None = None,
    ceiling: float | None = None,
    venue: str | None = None,
) -> Decision:
    """Checks everything afresh, then records the approval and makes the move, all in one transaction."""
    with store.database.transaction():
        request = store.approvals.pending(approval_id)
        lacking = obstacles(store, request, config, venue)
        if request.kind is ApprovalKind.LIVE:
            lacking += missing_terms(confirmation, ceiling, venue)
        if lacking:
            raise RefusedError(f"Approval {request.id} is refused. {' '.join(lacking)}", lacking)
        approval = store.approvals.record_approval(
            request.id, confirmation=confirmation, ceiling=ceiling, venue=venue
        )
        if (stage := _stage(store, approval)) and (target := next_stage(stage)):
            store.strategies.move(approval.subject_id, target, f"A person gave approval {approval.id}.")
        return Decision(approval=approval, stage=_stage(store, approval))


def deny(store: Store, approval_id: int | str, reason: str = "") -> Decision:
    """The strategy stays where it is, and is not queued again unless a person asks."""
    with store.database.transaction():
        approval = store.approvals.record_denial(approval_id, reason)
        return Decision(approval=approval, stage=_stage(store, approval))


def obstacles(store: Store, request: Approval, config: HiveConfig, venue: str | None = None) -> list[str]:
    """All that stands in the way of approving it, for this venue if one is given, whatever else is typed."""
    stage = _stage(store, request)
    if stage is None:
        return []
    if APPROVAL_TO_LEAVE.get(stage) is request.kind:
        lacking = unmet(store, request.subject_id, config)
    else:
        lacking = [f"The strategy is in {stage}, from which it cannot go to {request.kind}."]
    if request.kind is ApprovalKind.LIVE:
        named = venue if isinstance(venue, str) else None
        lacking += unexecutable(store, store.strategies.get(request.subject_id), config.floor, named)
        lacking += filter(None, [halt_in_the_way(store)])
    return lacking


def halt_in_the_way(store: Store) -> str | None:
    halt = store.control.halted()
    if halt is None:
        return None
    reasons = " ".join(each.reason for each in halt.causes)
    return f"Trading is halted ({reasons}), and nothing goes live until it resumes."


def _stage(store: Store, approval: Approval) -> Stage | None:
    return None if approval.kind is ApprovalKind.CRUCIBLE else store.strategies.get(approval.subject_id).stage
