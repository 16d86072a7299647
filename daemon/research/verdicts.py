"""Reads stored evidence into the state of entrants and crucibles. From a look, it takes only the verdict."""

from daemon.research.context import ResearchContext
from forven_core.evidence import first_fault
from forven_core.store import Stage, Store
from forven_core.store.crucibles import CrucibleStatus
from forven_core.store.research import Action, Entrant, Lesson, State

MAX_FRUITLESS = 3
JUDGED = (State.CERTIFIED, State.REJECTED, State.INCONCLUSIVE)
_LACKS = ("sealed_history", "funding_history")  # they put off a look, and say nothing of the rule
_LESSONS = {
    State.WAITING: Lesson.FINALIST,
    State.CERTIFIED: Lesson.CERTIFIED,
    State.REJECTED: Lesson.REJECTED,
}


def standing(store: Store, strategy_id: str) -> tuple[State, str]:
    """What the evidence says of a strategy, with a note that quotes only open bars."""
    history = store.evidence.history(strategy_id)
    if looked := [each for each in history if each.look]:
        return State(looked[-1].verdict), ""
    checks = [check for each in history[-1:] for check in each.checks if check.name not in _LACKS]
    if fault := first_fault(checks):
        return State.FELL if fault.decided else State.HELD, fault.reason
    if (stage := store.strategies.get(strategy_id).stage) not in (Stage.QUICK_SCREEN, Stage.GAUNTLET):
        return State.PASSED_OVER, f"It has been moved to {stage}."
    return State.WAITING if any(check.name == "confirmation" for check in checks) else State.NEW, ""


def record_state(context: ResearchContext, entrant: Entrant, state: State, note: str) -> None:
    """Stores the state, with all that follows for its skills and its crucible."""
    with context.transaction():
        context.entrants.move(entrant.strategy_id, state, note, context.hold_stamp())
        if state in _LESSONS:
            context.learn(entrant.crucible_id, _LESSONS[state], entrant.strategy_id)
        if state is State.CERTIFIED and entrant.state is not State.CERTIFIED:
            context.decisions.settle(Action.DEVELOP, entrant.crucible_id, "certified")
            if _is_proven(context, entrant.crucible_id):
                context.crucibles.move(entrant.crucible_id, CrucibleStatus.PROVEN)
        close_attempt(context, entrant.crucible_id)


def close_attempt(context: ResearchContext, crucible_id: str) -> None:
    """An attempt that has certified nothing, and has nothing left to test, was fruitless."""
    states = {each.state for each in context.entrants.of(crucible_id)}
    if context.crucibles.get(crucible_id).status is CrucibleStatus.TESTING and not states & {
        State.NEW,
        State.WAITING,
    }:
        count_fruitless(context, crucible_id, CrucibleStatus.ACTIVE, "")
        context.learn(
            crucible_id, Lesson.FRUITLESS, f"{crucible_id} {context.crucibles.get(crucible_id).attempts}"
        )


def count_fruitless(context: ResearchContext, crucible_id: str, status: CrucibleStatus, note: str) -> None:
    """The crucible takes `status`, unless an earlier attempt has proven it, or it is now to be parked."""
    context.decisions.settle(Action.DEVELOP, crucible_id, "fruitless")
    crucible, stamp = context.crucibles.tally(crucible_id, fruitless=1), context.hold_stamp()
    only_rule = crucible.attempts and not crucible.searchable
    if _is_proven(context, crucible_id):
        status, note = (
            CrucibleStatus.PROVEN,
            "An earlier attempt proved it, and the latest found nothing new.",
        )
    elif only_rule or crucible.fruitless >= MAX_FRUITLESS:
        why = "Its rule was not certified." if only_rule else f"{MAX_FRUITLESS} attempts were fruitless."
        status, note = CrucibleStatus.PARKED, f"{why} {note}".rstrip()
        stamp = str(
            max((context.store.markets.info(name).sealed_from for name in crucible.markets), default=0)
        )
        context.decisions.record(Action.PARK, crucible_id, note, "parked")
    context.crucibles.move(crucible_id, status, note, stamp)


def _is_proven(context: ResearchContext, crucible_id: str) -> bool:
    """One that is not refined has had no search of its own, whatever it has put forward."""
    states = (each.state for each in context.entrants.of(crucible_id))
    return context.crucibles.get(crucible_id).refined and State.CERTIFIED in states
