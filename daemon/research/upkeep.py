"""Catches up with what happened outside the loop: approvals, new data, and the fate of promoted strategies."""

from daemon.research.crucibles import Status
from daemon.research.decisions import Action
from daemon.research.entrants import State
from daemon.research.notebook import Notebook
from daemon.research.preflight import Preflight, prospect
from daemon.research.skills import Lesson
from daemon.research.verdicts import record_state, standing
from forven_core.store import ApprovalKind, ApprovalStatus, Stage
from forven_core.store.stages import TRADING_STAGES

_NEEDS_DATA = "needs_data"


def read_approvals(notebook: Notebook) -> int:
    answers = {ApprovalStatus.APPROVED: Status.ACTIVE, ApprovalStatus.DENIED: Status.DENIED}
    count = 0
    for crucible in notebook.crucibles.having(Status.PROPOSED):
        approval = notebook.store.approvals.latest(ApprovalKind.CRUCIBLE, crucible.id)
        if approval and approval.status in answers:
            notebook.crucibles.move(crucible.id, answers[approval.status], approval.note)
            count += 1
    return count


def release_holds(notebook: Notebook, preflight: Preflight) -> int:
    """Puts back in the queue what was held on other data, or on another day, unless its data is still lacking."""
    stamp, released = notebook.hold_stamp(), 0
    for crucible in notebook.crucibles.held_before(stamp):
        lacking = preflight.lack_of(crucible)
        with notebook.transaction():
            if notebook.crucibles.get(crucible.id) == crucible:
                notebook.crucibles.move(
                    crucible.id, Status.HELD if lacking else Status.ACTIVE, lacking or "", stamp
                )
                released += not lacking
    with notebook.transaction():
        entrants = notebook.entrants.held_before(stamp)
        for entrant in entrants:
            state, note = standing(notebook.store, entrant.strategy_id)
            record_state(notebook, entrant, *((State.NEW, "") if state is State.HELD else (state, note)))
    return released + len(entrants)


def revive_parked(notebook: Notebook) -> None:
    """A reseal opens bars that the fruitless attempts never saw."""
    with notebook.transaction():
        for market in notebook.store.markets.list():
            if market.seal_fixed:
                for crucible in notebook.crucibles.parked_before(market.name, market.sealed_from):
                    notebook.crucibles.revive(crucible.id, f"{market.name} has new open bars.")


def announce_needs(notebook: Notebook) -> None:
    for market in notebook.store.markets.names():
        if needs := prospect(notebook, market).needs:
            announce(notebook, market, needs)


def announce(notebook: Notebook, market: str, needs: str) -> None:
    """Logs that a market needs data, once for each thing that it needs."""
    events = notebook.store.events
    if [each.message for each in events.list(kind=_NEEDS_DATA, subject=market, limit=1)] != [needs]:
        events.add(_NEEDS_DATA, needs, subject=market)


def learn(notebook: Notebook) -> int:
    """Writes outcomes beside decisions, and teaches skills how their strategies fared. Counts the outcomes."""
    store, decisions, settled = notebook.store, notebook.decisions, []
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
    for entrant in notebook.entrants.having(State.CERTIFIED):
        for move in store.strategies.history(entrant.strategy_id):
            if move.to_stage is Stage.SHADOW:
                notebook.learn(entrant.crucible_id, Lesson.GRADUATED, entrant.strategy_id)
            if move.to_stage is Stage.ARCHIVED and move.from_stage in TRADING_STAGES:
                notebook.learn(entrant.crucible_id, Lesson.RETIRED, entrant.strategy_id)
    return len(settled)
