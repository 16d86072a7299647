"""Hands each task to its specialist, and judges the result in the transaction that closes the task."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from daemon.research.context import ResearchContext
from daemon.research.ideas import UNTESTABLE, reading
from daemon.research.lab import BusyError, Lab
from daemon.research.look_budget import choose_looks
from daemon.research.preflight import Preflight
from daemon.research.specialists import QuantResearcher, RiskManager, SimulationAgent, StrategyDeveloper
from daemon.research.verdicts import JUDGED, close_attempt, count_fruitless, record_state, standing
from forven_core.errors import DamagedFileError, ForvenError, WorkspaceError
from forven_core.store import Stage
from forven_core.store.crucibles import Crucible, CrucibleStatus, Origin
from forven_core.store.research import Action, Entrant, Kind, State, Task
from forven_core.store.stages import TRADING_STAGES
from forven_core.text import listed, plain

if TYPE_CHECKING:
    from daemon.research.authoring import Author

_log = logging.getLogger(__name__)


class Brain:
    def __init__(
        self, context: ResearchContext, lab: Lab, preflight: Preflight, author: "Author | None"
    ) -> None:
        self._context, self._preflight = context, preflight
        self._researcher = QuantResearcher(context, lab, author)
        self._developer = StrategyDeveloper(context, lab, author)
        self._simulation = SimulationAgent(context, lab)
        self._risk = RiskManager(context)
        self.handlers: dict[Kind, Callable[[Task], None]] = {
            Kind.PROPOSE: self._propose,
            Kind.REFINE: self._refine,
            Kind.DEVELOP: self._develop,
            Kind.SCREEN: self._screen,
            Kind.JUDGE: self._judge,
            Kind.REVIEW: self._review,
        }

    def carry_out(self, task: Task) -> str | None:
        """Does the task, or returns the error that stopped it. The caller must be the only one doing its kind."""
        context = self._context
        try:
            self.handlers[task.kind](context.tasks.start(task))
            return None
        except BusyError:
            raise
        except Exception as error:
            # That is no fault of the task's, which stays open. One market's file must not hold up the others.
            if isinstance(error, WorkspaceError) and not isinstance(error, DamagedFileError):
                return str(error)
            if not isinstance(error, ForvenError):
                _log.exception("Task %d (%s) failed", task.id, task.kind)
            cause = f"{task.kind} of {task.subject} failed: {plain(str(error), 500) or type(error).__name__}"
        with context.transaction():
            if context.tasks.count_error(task, cause):
                self._give_up(task, cause)
        return cause

    def queue_screens(self) -> None:
        for entrant in self._context.entrants.having(State.NEW):
            self._context.tasks.queue(Kind.SCREEN, entrant.strategy_id)

    def queue_looks(self) -> None:
        context = self._context
        if context.tasks.open(Kind.JUDGE):
            return
        for entrant in context.entrants.having(State.WAITING):
            # A person may have judged or moved it meanwhile.
            state, note = standing(context.store, entrant.strategy_id)
            if (
                state in JUDGED
                or context.store.strategies.get(entrant.strategy_id).stage is not Stage.GAUNTLET
            ):
                record_state(context, entrant, state, note)
        for entrant, state, reason in choose_looks(context):
            with context.transaction():
                if state is State.WAITING:
                    context.tasks.queue(Kind.JUDGE, entrant.strategy_id)
                    context.decisions.record(Action.LOOK, entrant.strategy_id, reason)
                    continue
                if state is State.PASSED_OVER:
                    context.decisions.record(Action.PASS_OVER, entrant.strategy_id, reason, "look saved")
                record_state(context, entrant, state, reason)

    def _propose(self, task: Task) -> None:
        context, proposal = self._context, self._researcher.propose(task)
        with context.transaction():
            result = "Every thesis has been tried."
            if proposal:
                crucible, _ = context.crucibles.add(
                    proposal.idea, Origin.AGENT, proposal.source, refined=True
                )
                result = f"It proposed {crucible.id}."
            context.tasks.finish(task, result)

    def _refine(self, task: Task) -> None:
        context, crucible = self._context, self._context.crucibles.get(task.subject)
        if self._held(task, crucible):
            return
        idea = self._researcher.refine(task, crucible)
        with context.transaction():
            if idea.narrows or idea.rule:
                crucible = context.crucibles.refine(task.subject, idea)
                context.tasks.finish(task, crucible.note or reading(crucible))
            else:
                context.crucibles.move(task.subject, CrucibleStatus.UNTESTABLE, UNTESTABLE)
                context.tasks.finish(task, UNTESTABLE)

    def _develop(self, task: Task) -> None:
        context, crucible = self._context, self._context.crucibles.get(task.subject)
        if self._held(task, crucible):
            return
        finalist = self._developer.develop(task, crucible)
        with context.transaction():
            context.crucibles.tally(crucible.id, attempts=1)
            context.crucibles.move(crucible.id, CrucibleStatus.TESTING)
            if finalist and context.entrants.add(finalist, crucible.id, State.NEW):
                self._take_standing(finalist)
                found = f"Its finalist is {finalist}."
            else:
                close_attempt(context, crucible.id)
                found = "No new rule passed on open bars."
            done = (
                f"searched {listed(crucible.markets)}. {found}"
                if crucible.searchable
                else "had no search to run."
            )
            context.tasks.finish(task, f"Attempt {crucible.attempts + 1} {done}")

    def _screen(self, task: Task) -> None:
        context, checked = self._context, self._simulation.screen(task)
        with context.transaction():
            entrant = self._entrant(task.subject)
            is_new = checked == task.subject or context.entrants.add(checked, entrant.crucible_id, State.NEW)
            if checked != task.subject:
                record_state(context, entrant, State.TUNED, f"{checked} took its place.")
            state = self._take_standing(checked) if is_new else self._entrant(checked).state
            context.tasks.finish(task, f"{checked}: {state}.")

    def _judge(self, task: Task) -> None:
        context = self._context
        tried = standing(context.store, task.subject)[0] in JUDGED or self._simulation.judge(task)
        with context.transaction():
            state, note = standing(context.store, task.subject)
            if tried and state is State.WAITING:
                # With no look taken, the reason can only speak of open bars and missing data.
                state, note = State.HELD, context.store.evidence.history(task.subject)[-1].reason
            record_state(context, self._entrant(task.subject), state, note)
            outcome = state if state in JUDGED else "no look was taken"
            context.decisions.settle(Action.LOOK, task.subject, outcome)
            context.tasks.finish(task, f"Outcome: {outcome}.")

    def _review(self, task: Task) -> None:
        context, strategy = self._context, self._context.store.strategies.get(task.subject)
        reason = self._risk.review(strategy) if strategy.stage in TRADING_STAGES else None
        with context.transaction():
            if reason:
                context.store.strategies.move(strategy.id, Stage.ARCHIVED, reason)
                context.decisions.record(Action.RETIRE, strategy.id, reason, "archived")
            context.tasks.finish(task, reason or "Its record is within what luck explains.")

    def _held(self, task: Task, crucible: Crucible) -> bool:
        """If its data is lacking, holds the crucible and closes the task."""
        context = self._context
        if lacking := self._preflight.lack_of(crucible):
            with context.transaction():
                context.crucibles.move(crucible.id, CrucibleStatus.HELD, lacking, context.hold_stamp())
                context.decisions.settle(Action.DEVELOP, crucible.id, "held")
                context.tasks.finish(task, lacking)
        return bool(lacking)

    def _give_up(self, task: Task, cause: str) -> None:
        context = self._context
        if task.kind in (Kind.REFINE, Kind.DEVELOP):
            count_fruitless(context, task.subject, CrucibleStatus.HELD, cause)
        elif task.kind in (Kind.SCREEN, Kind.JUDGE):
            record_state(
                context, self._entrant(task.subject), State.HELD, "Its last check ended in an error."
            )
            context.decisions.settle(Action.LOOK, task.subject, "failed")

    def _take_standing(self, strategy_id: str) -> State:
        state, note = standing(self._context.store, strategy_id)
        record_state(self._context, self._entrant(strategy_id), state, note)
        return state

    def _entrant(self, strategy_id: str) -> Entrant:
        entrant = self._context.entrants.get(strategy_id)
        assert entrant is not None
        return entrant
