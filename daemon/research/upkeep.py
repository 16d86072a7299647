"""Catches up with what happened outside the loop: approvals, new data, and the fate of promoted strategies."""

from daemon.research.context import ResearchContext
from daemon.research.preflight import Preflight, prospect
from daemon.research.verdicts import record_state, standing
from forven_core.store import ApprovalKind, ApprovalStatus, Stage
from forven_core.store.crucibles import CrucibleStatus
from forven_core.store.research import Action, Lesson, State
from forven_core.store.stages import TRADING_STAGES

_NEEDS_DATA = "needs_data"


def read_approvals(context: ResearchContext) -> int:
    answers = {ApprovalStatus.APPROVED: CrucibleStatus.ACTIVE, ApprovalStatus.DENIED: CrucibleStatus.DENIED}
    count = 0
    for crucible in context.crucibles.having(CrucibleStatus.PROPOSED):
        approval = context.store.approvals.latest(ApprovalKind.CRUCIBLE, crucible.id)
        if approval and approval.status in answers:
            context.crucibles.move(crucible.id, answers[approval.status], approval.note)
            count += 1
    return count


def release_holds(context: ResearchContext, preflight: Preflight) -> int:
    """Puts back in the queue what was held on other data, or on another day, unless its data is still lacking."""
    stamp, released = context.hold_stamp(), 0
    for crucible in context.crucibles.held_before(stamp):
        lacking = preflight.lack_of(crucible)
        with context.transaction():
            if context.crucibles.get(crucible.id) == crucible:
                context.crucibles.move(
                    crucible.id,
                    CrucibleStatus.HELD if lacking else CrucibleStatus.ACTIVE,
                    lacking or "",
                    stamp,
                )
                released += not lacking
    with context.transaction():
        entrants = context.entrants.held_before(stamp)
        for entrant in entrants:
            state, note = standing(context.store, entrant.strategy_id)
            record_state(context, entrant, *((State.NEW, "") if state is State.HELD else (state, note)))
    return released + len(entrants)


def revive_parked(context: ResearchContext) -> None:
    """A reseal opens bars that the fruitless attempts never saw."""
    with context.transaction():
        for market in context.store.markets.list():
            if market.seal_fixed:
                for crucible in context.crucibles.parked_before(market.name, market.sealed_from):
                    context.crucibles.revive(crucible.id, f"{market.name} has new open bars.")


def announce_needs(context: ResearchContext) -> None:
    for market in context.store.markets.names(members=False):
        if needs := prospect(context, market).needs:
            announce(context, market, needs)


def announce(context: ResearchContext, market: str, needs: str) -> None:
    """Logs that a market needs data, once for each thing that it needs."""
    events = context.store.events
    if [each.message for each in events.list(kind=_NEEDS_DATA, subject=market, limit=1)] != [needs]:
        events.add(_NEEDS_DATA, needs, subject=market)


def learn(context: ResearchContext) -> int:
    """Writes outcomes beside decisions, and teaches skills how their strategies fared. Counts the outcomes."""
    store, decisions, settled = context.store, context.decisions, []
    for decision in decisions.unsettled(Action.QUEUE):
        requests = (
            store.approvals.latest(kind, decision.subject) for kind in (ApprovalKind.LIVE, ApprovalKind.PAPER)
        )
        if (request := next(filter(None, requests), None)) and request.status is not ApprovalStatus.PENDING:
            settled.append((decision, str(request.status)))
    for decision in decisions.unsettled(Action.PROMOTE):
        stage = store.strategies.get(decision.subject).stage
        if stage not in decision.reason:
            settled.append((decision, f"it went on to {stage}"))
    for decision, outcome in settled:
        decisions.settle(decision.action, decision.subject, outcome)
    for entrant in context.entrants.having(State.CERTIFIED):
        for move in store.strategies.history(entrant.strategy_id):
            if move.to_stage is Stage.SHADOW:
                context.learn(entrant.crucible_id, Lesson.GRADUATED, entrant.strategy_id)
            if move.to_stage is Stage.ARCHIVED and move.from_stage in TRADING_STAGES:
                context.learn(entrant.crucible_id, Lesson.RETIRED, entrant.strategy_id)
    return len(settled)
