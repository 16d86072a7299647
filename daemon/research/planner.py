"""Decides what to research next, and queues it within the day's budget. Planning twice queues nothing twice."""

from statistics import fmean

from daemon.research.crucibles import Crucible, Origin, Status
from daemon.research.decisions import Action
from daemon.research.ideas import next_proposal
from daemon.research.notebook import Notebook
from daemon.research.ports import Lab
from daemon.research.preflight import Preflight, certified
from daemon.research.skills import skills_of
from daemon.research.tasks import Kind
from daemon.research.upkeep import announce
from forven_core.config import AutonomyMode


class Planner:
    def __init__(self, notebook: Notebook, lab: Lab, preflight: Preflight) -> None:
        self._notebook, self._lab, self._preflight = notebook, lab, preflight

    def plan_refinements(self) -> None:
        for crucible in self._ready():
            if not crucible.refined and self._can_prepare():
                self._notebook.tasks.queue(Kind.REFINE, crucible.id)

    def plan_proposals(self) -> None:
        """Tops up the pool, in auto only: at most one for each market, the least researched first."""
        notebook, store = self._notebook, self._notebook.store
        if notebook.mode() is not AutonomyMode.Auto:
            return
        tried = notebook.crucibles.count_by_market()
        markets = sorted(store.markets.names(), key=lambda name: (bool(certified(store, name)), tried[name]))
        for market in markets:
            pool = notebook.crucibles.count(Status.ACTIVE) + len(notebook.tasks.open(Kind.PROPOSE))
            if pool >= notebook.settings.pace.pool or not self._can_prepare():
                break
            if self._preflight.lack([market]):
                continue
            if next_proposal(notebook, self._lab, market):
                notebook.tasks.queue(Kind.PROPOSE, market)
            else:
                advice = (
                    "Add one with `forven crucibles add`, or import newer bars and run `forven data reseal`."
                )
                announce(notebook, market, f"{market} has had every thesis that the loop knows. {advice}")

    def plan_searches(self) -> int:
        notebook, queued = self._notebook, 0
        trust = notebook.skills.confidences()

        def promise(crucible: Crucible) -> float:
            return fmean(trust[name].confidence for name in skills_of(crucible.scope)) / (
                1 << crucible.fruitless
            )

        refined = [each for each in self._ready() if each.refined]
        for crucible in sorted(
            refined, key=lambda each: (each.origin is not Origin.OPERATOR, -promise(each))
        ):
            with notebook.transaction():
                if (
                    len(notebook.tasks.open(Kind.DEVELOP)) >= notebook.settings.pace.batch
                    or not notebook.budget_left()
                ):
                    break
                # Its last search may have ended since the pool was read.
                if (
                    notebook.crucibles.get(crucible.id) == crucible
                    and notebook.tasks.queue(Kind.DEVELOP, crucible.id)[1]
                ):
                    first = "the operator's" if crucible.origin is Origin.OPERATOR else "the most promising"
                    reason = f"It is {first}, with a promise of {promise(crucible):.2f}."
                    notebook.decisions.record(Action.DEVELOP, crucible.id, reason)
                    queued += 1
        return queued

    def operator_waits(self) -> bool:
        """Whether a crucible of the operator's could have its first search, and nothing is ahead of it."""
        notebook = self._notebook
        fresh = (each for each in notebook.crucibles.having(Status.ACTIVE) if not each.attempts)
        idle = notebook.budget_left() and not notebook.tasks.open(Kind.DEVELOP)
        return bool(idle) and any(each.origin is Origin.OPERATOR for each in fresh)

    def _can_prepare(self) -> bool:
        """The day's last unit is kept for a search, if one is ready, so that preparing never starves searching."""
        ready = any(each.refined for each in self._notebook.crucibles.having(Status.ACTIVE))
        return self._notebook.budget_left() > ready

    def _ready(self) -> list[Crucible]:
        """The active crucibles that pass the preflight. The others are put on hold, at no cost."""
        notebook, ready = self._notebook, []
        for crucible in notebook.crucibles.having(Status.ACTIVE):
            if lacking := self._preflight.lack_of(crucible):
                notebook.crucibles.move(crucible.id, Status.HELD, lacking, notebook.hold_stamp())
            else:
                ready.append(crucible)
        return ready
