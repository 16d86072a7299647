"""Decides what to research next, and queues it within the day's budget. Planning twice queues nothing twice."""

from statistics import fmean

from daemon.research.context import ResearchContext
from daemon.research.ideas import next_proposal
from daemon.research.lab import Lab
from daemon.research.preflight import Preflight, certified
from daemon.research.skills import skills_of
from daemon.research.upkeep import announce
from forven_core.config import AutonomyMode
from forven_core.store.crucibles import Crucible, CrucibleStatus, Origin
from forven_core.store.research import Action, Kind


class Planner:
    def __init__(self, context: ResearchContext, lab: Lab, preflight: Preflight) -> None:
        self._context, self._lab, self._preflight = context, lab, preflight

    def plan_refinements(self) -> None:
        for crucible in self._ready():
            if not crucible.refined and self._can_prepare():
                self._context.tasks.queue(Kind.REFINE, crucible.id)

    def plan_proposals(self) -> None:
        """Tops up the pool, in auto only: at most one for each market, the least researched first."""
        context, store = self._context, self._context.store
        if context.mode() is not AutonomyMode.Auto:
            return
        tried = context.crucibles.count_by_market()
        markets = sorted(
            store.markets.names(members=False), key=lambda name: (bool(certified(store, name)), tried[name])
        )
        for market in markets:
            pool = context.crucibles.count(CrucibleStatus.ACTIVE) + len(context.tasks.open(Kind.PROPOSE))
            if pool >= context.settings.pace.pool or not self._can_prepare():
                break
            if self._preflight.lack([market]):
                continue
            if next_proposal(context, self._lab, market):
                context.tasks.queue(Kind.PROPOSE, market)
            else:
                advice = (
                    "Add one with `forven crucibles add`, or import newer bars and run `forven data reseal`."
                )
                announce(context, market, f"{market} has had every thesis that the loop knows. {advice}")

    def plan_searches(self) -> int:
        context, queued = self._context, 0
        trust = context.confidences()

        def promise(crucible: Crucible) -> float:
            return fmean(trust[name].confidence for name in skills_of(crucible.scope)) / (
                1 << crucible.fruitless
            )

        refined = [each for each in self._ready() if each.refined]
        for crucible in sorted(
            refined, key=lambda each: (each.origin is not Origin.OPERATOR, -promise(each))
        ):
            with context.transaction():
                if (
                    len(context.tasks.open(Kind.DEVELOP)) >= context.settings.pace.batch
                    or not context.budget_left()
                ):
                    break
                # Its last search may have ended since the pool was read.
                if (
                    context.crucibles.get(crucible.id) == crucible
                    and context.tasks.queue(Kind.DEVELOP, crucible.id)[1]
                ):
                    why = f"It is the most promising thesis, with a confidence of {promise(crucible):.2f}."
                    reason = "Your own theses go first." if crucible.origin is Origin.OPERATOR else why
                    context.decisions.record(Action.DEVELOP, crucible.id, reason)
                    queued += 1
        return queued

    def operator_waits(self) -> bool:
        """Whether a crucible of the operator's could have its first search, and nothing is ahead of it."""
        context = self._context
        fresh = (each for each in context.crucibles.having(CrucibleStatus.ACTIVE) if not each.attempts)
        idle = context.budget_left() and not context.tasks.open(Kind.DEVELOP)
        return bool(idle) and any(each.origin is Origin.OPERATOR for each in fresh)

    def _can_prepare(self) -> bool:
        """The day's last unit is kept for a search, if one is ready, so that preparing never starves searching."""
        ready = any(each.refined for each in self._context.crucibles.having(CrucibleStatus.ACTIVE))
        return self._context.budget_left() > ready

    def _ready(self) -> list[Crucible]:
        """The active crucibles that pass the preflight. The others are put on hold, at no cost."""
        context, ready = self._context, []
        for crucible in context.crucibles.having(CrucibleStatus.ACTIVE):
            if lacking := self._preflight.lack_of(crucible):
                context.crucibles.move(crucible.id, CrucibleStatus.HELD, lacking, context.hold_stamp())
            else:
                ready.append(crucible)
        return ready
