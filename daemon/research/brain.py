"""Hands each task to its specialist, and judges the result in the transaction that closes the task."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from daemon.research.crucibles import Crucible, Origin, Status, plain
from daemon.research.decisions import Action
from daemon.research.entrants import Entrant, State
from daemon.research.notebook import Notebook
from daemon.research.ports import BusyError, Lab
from daemon.research.preflight import Preflight
from daemon.research.rationing import rulings
from daemon.research.specialists import QuantResearcher, RiskManager, SimulationAgent, StrategyDeveloper
from daemon.research.tasks import Kind, Task
from daemon.research.verdicts import JUDGED, close_attempt, count_fruitless, record_state, standing
from forven_core.errors import DamagedFileError, ForvenError, WorkspaceError
from forven_core.store import Stage
from forven_core.store.stages import TRADING_STAGES

if TYPE_CHECKING:
    from daemon.research.authoring import Author

_log = logging.getLogger(__name__)


class Brain:
    def __init__(self, notebook: Notebook, lab: Lab, preflight: Preflight, author: "Author | None") -> None:
        self._notebook, self._preflight = notebook, preflight
        self._researcher = QuantResearcher(notebook, lab, author)
        self._developer = StrategyDeveloper(notebook, lab, author)
        self._simulation = SimulationAgent(notebook, lab)
        self._risk = RiskManager(notebook)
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
        notebook = self._notebook
        try:
            self.handlers[task.kind](notebook.tasks.start(task))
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
        with notebook.transaction():
            if notebook.tasks.stumble(task, cause):
                self._give_up(task, cause)
        return cause

    def queue_screens(self) -> None:
        for entrant in self._notebook.entrants.having(State.NEW):
            self._notebook.tasks.queue(Kind.SCREEN, entrant.strategy_id)

    def queue_looks(self) -> None:
        notebook = self._notebook
        if notebook.tasks.open(Kind.JUDGE):
            return
        for entrant in notebook.entrants.having(State.WAITING):
            # A person may have judged or moved it meanwhile.
            state, note = standing(notebook.store, entrant.strategy_id)
            if (
                state in JUDGED
                or notebook.store.strategies.get(entrant.strategy_id).stage is not Stage.GAUNTLET
            ):
                record_state(notebook, entrant, state, note)
        for entrant, state, reason in rulings(notebook):
            with notebook.transaction():
                if state is State.WAITING:
                    notebook.tasks.queue(Kind.JUDGE, entrant.strategy_id)
                    notebook.decisions.record(Action.LOOK, entrant.strategy_id, reason)
                    continue
                if state is State.PASSED_OVER:
                    notebook.decisions.record(Action.PASS_OVER, entrant.strategy_id, reason, "look saved")
                record_state(notebook, entrant, state, reason)

    def _propose(self, task: Task) -> None:
        notebook, proposal = self._notebook, self._researcher.propose(task)
        with notebook.transaction():
            result = "Every thesis has been tried."
            if proposal:
                crucible, _ = notebook.crucibles.add(
                    proposal.idea, Origin.AGENT, proposal.source, refined=True
                )
                result = f"It proposed {crucible.id}."
            notebook.tasks.finish(task, result)

    def _refine(self, task: Task) -> None:
        notebook, crucible = self._notebook, self._notebook.crucibles.get(task.subject)
        if self._held(task, crucible):
            return
        idea = self._researcher.refine(task, crucible)
        with notebook.transaction():
            crucible = notebook.crucibles.refine(task.subject, idea)
            indicators = ", ".join(crucible.scope.thesis.indicators) or "every indicator"
            notebook.tasks.finish(
                task, crucible.note or f"It will search {', '.join(idea.markets)} with {indicators}."
            )

    def _develop(self, task: Task) -> None:
        notebook, crucible = self._notebook, self._notebook.crucibles.get(task.subject)
        if self._held(task, crucible):
            return
        finalist = self._developer.develop(task, crucible)
        with notebook.transaction():
            notebook.crucibles.tally(crucible.id, attempts=1)
            notebook.crucibles.move(crucible.id, Status.TESTING)
            if finalist and notebook.entrants.add(finalist, crucible.id, State.NEW):
                self._take_standing(finalist)
                notebook.tasks.finish(task, f"Its finalist is {finalist}.")
            else:
                close_attempt(notebook, crucible.id)
                notebook.tasks.finish(task, "The search found no new rule that passes on open bars.")

    def _screen(self, task: Task) -> None:
        notebook, checked = self._notebook, self._simulation.screen(task)
        with notebook.transaction():
            entrant = self._entrant(task.subject)
            is_new = checked == task.subject or notebook.entrants.add(checked, entrant.crucible_id, State.NEW)
            if checked != task.subject:
                record_state(notebook, entrant, State.TUNED, f"{checked} took its place.")
            state = self._take_standing(checked) if is_new else self._entrant(checked).state
            notebook.tasks.finish(task, f"{checked}: {state}.")

    def _judge(self, task: Task) -> None:
        notebook = self._notebook
        tried = standing(notebook.store, task.subject)[0] in JUDGED or self._simulation.judge(task)
        with notebook.transaction():
            state, note = standing(notebook.store, task.subject)
            if tried and state is State.WAITING:
                # With no look taken, the reason can only speak of open bars and missing data.
                state, note = State.HELD, notebook.store.evidence.history(task.subject)[-1].reason
            record_state(notebook, self._entrant(task.subject), state, note)
            outcome = state if state in JUDGED else "no look was taken"
            notebook.decisions.settle(Action.LOOK, task.subject, outcome)
            notebook.tasks.finish(task, f"Outcome: {outcome}.")

    def _review(self, task: Task) -> None:
        notebook, strategy = self._notebook, self._notebook.store.strategies.get(task.subject)
        reason = self._risk.review(strategy) if strategy.stage in TRADING_STAGES else None
        with notebook.transaction():
            if reason:
                notebook.store.strategies.move(strategy.id, Stage.ARCHIVED, reason)
                notebook.decisions.record(Action.RETIRE, strategy.id, reason, "archived")
            notebook.tasks.finish(task, reason or "Its record is within what luck explains.")

    def _held(self, task: Task, crucible: Crucible) -> bool:
        """If its data is lacking, holds the crucible and closes the task."""
        notebook = self._notebook
        if lacking := self._preflight.lack_of(crucible):
            with notebook.transaction():
                notebook.crucibles.move(crucible.id, Status.HELD, lacking, notebook.hold_stamp())
                notebook.decisions.settle(Action.DEVELOP, crucible.id, "held")
                notebook.tasks.finish(task, lacking)
        return bool(lacking)

    def _give_up(self, task: Task, cause: str) -> None:
        notebook = self._notebook
        if task.kind in (Kind.REFINE, Kind.DEVELOP):
            count_fruitless(notebook, task.subject, Status.HELD, cause)
        elif task.kind in (Kind.SCREEN, Kind.JUDGE):
            record_state(
                notebook, self._entrant(task.subject), State.HELD, "Its last check ended in an error."
            )
            notebook.decisions.settle(Action.LOOK, task.subject, "failed")

    def _take_standing(self, strategy_id: str) -> State:
        state, note = standing(self._notebook.store, strategy_id)
        record_state(self._notebook, self._entrant(strategy_id), state, note)
        return state

    def _entrant(self, strategy_id: str) -> Entrant:
        entrant = self._notebook.entrants.get(strategy_id)
        assert entrant is not None
        return entrant
