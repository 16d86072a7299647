"""A person's answer to a request, and their changes to a grant. Nothing that runs by itself calls these."""

from pydantic import Field

from forven_core.config import HiveConfig
from forven_core.config.floor import FloorConfig
from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.promotion.requirements import APPROVAL_TO_LEAVE, next_stage, unmet
from forven_core.promotion.venues import unexecutable, universe_symbols
from forven_core.store import Approval, ApprovalKind, ApprovalStatus, Grant, Stage, Store
from forven_core.store.approvals import GO_LIVE, ceiling_fault, missing_terms


class RefusedError(ForvenError):
    """A decision that cannot be taken now. Nothing has changed, and a request stays pending."""

    def __init__(self, message: str, unmet: list[str] | None = None) -> None:
        super().__init__(message)
        self.unmet = unmet or []


class UnconfirmedError(RefusedError):
    """It would put real money at risk. The message says how much and where, for a person to answer with GO LIVE."""


def require_go_live(confirmation: str | None, stakes: str) -> None:
    if confirmation != GO_LIVE:
        raise UnconfirmedError(f"{stakes} That needs the confirmation {GO_LIVE}.")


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
        if venue and request.kind is ApprovalKind.LIVE:
            if (symbols := universe_symbols(store, request.subject_id, config.floor, venue)) is not None:
                store.approvals.record_symbols(request.subject_id, symbols)
            approval = store.approvals.get(approval.id)
        if (stage := _stage(store, approval)) and (target := next_stage(stage)):
            store.strategies.move(approval.subject_id, target, f"A person gave approval {approval.id}.")
        return Decision(approval=approval, stage=_stage(store, approval))


def deny(store: Store, approval_id: int | str, reason: str = "") -> Decision:
    """The strategy stays where it is, and is not queued again unless a person asks."""
    with store.database.transaction():
        approval = store.approvals.record_denial(approval_id, reason)
        return Decision(approval=approval, stage=_stage(store, approval))


def revoke(store: Store, strategy_id: str, reason: str = "") -> None:
    """Back to shadow, where it is not queued again unless a person asks. Revoking twice is harmless."""
    with store.database.transaction():
        last = store.approvals.latest(ApprovalKind.LIVE, store.strategies.get(strategy_id).id)
        if last is None or last.status is not ApprovalStatus.REVOKED:
            _grant(store, strategy_id)
            store.strategies.move(strategy_id, Stage.SHADOW, f"A person revoked its grant. {reason}".rstrip())


def set_ceiling(
    store: Store,
    strategy_id: str,
    ceiling: float,
    confirmation: str | None = None,
    floor: FloorConfig | None = None,
) -> Grant:
    """Gives the grant as it was. A rise needs the words GO LIVE, a certificate and no halt.

    So does taking in a universe's new members, which any call but a cut does.
    """
    with store.database.transaction():
        grant = _grant(store, strategy_id)
        if fault := ceiling_fault(ceiling):
            raise ForvenError(fault)
        terms = f"on {grant.venue}, with at most {ceiling:,.2f} instead of {grant.ceiling:,.2f}."
        symbols = universe_symbols(store, strategy_id, floor or FloorConfig(), grant.venue) or {}
        granted = store.approvals.granted_symbols(strategy_id) or {}
        added = sorted(
            name for name in symbols if ceiling >= grant.ceiling and symbols[name] != granted.get(name)
        )
        if added:
            terms += f" It would also trade {', '.join(added)}."
        if ceiling > grant.ceiling or added:
            faults = (store.evidence.certificate_fault(strategy_id), halt_in_the_way(store))
            if lacking := [each for each in faults if each]:
                raise RefusedError(f"The ceiling cannot be raised. {' '.join(lacking)}", lacking)
            require_go_live(confirmation, f"Strategy {strategy_id} would trade real money {terms}")
        if added:
            store.approvals.record_symbols(strategy_id, granted | symbols)
        if ceiling != grant.ceiling or added:
            store.approvals.record_ceiling(strategy_id, ceiling, f"Live {terms}")
        return grant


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


def _grant(store: Store, strategy_id: str) -> Grant:
    strategy = store.strategies.get(strategy_id)
    if grant := store.approvals.live_grant(strategy.id):
        return grant
    raise RefusedError(
        f"Strategy {strategy.id} is in {strategy.stage}, and has no live grant. "
        "See `forven strategies --stage live_graduated`."
    )


def _stage(store: Store, approval: Approval) -> Stage | None:
    return None if approval.kind is ApprovalKind.CRUCIBLE else store.strategies.get(approval.subject_id).stage
