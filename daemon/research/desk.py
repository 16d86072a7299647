"""What an operator asks of the research loop. Each action needs only the store, so works beside a running loop."""

from daemon.research.context import ResearchContext
from daemon.research.jobs import JOBS
from daemon.research.preflight import check_names, prospect
from daemon.research.results import Added, CrucibleDetail, CruciblePage, Discovery, JobList, Overview, Queued
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import ApprovalStatus, Store
from forven_core.store.crucibles import CrucibleStatus, Idea, Origin
from forven_core.store.research import Action, JobLog, Kind
from forven_core.text import plain, words

FROZEN = "The mode is observe, so research is frozen. Run `forven mode semi` or `forven mode auto`."


class Desk:
    def __init__(self, store: Store, config: HiveConfig) -> None:
        self.context = ResearchContext(store, config)

    def overview(self) -> Overview:
        context, store = self.context, self.context.store
        with store.database.snapshot():
            return Overview(
                mode=context.mode(),
                budget_left=context.budget_left(),
                crucibles={
                    status: count for status in CrucibleStatus if (count := context.crucibles.count(status))
                },
                markets=[prospect(context, name) for name in store.markets.names(members=False)],
                skills=sorted(context.confidences().values(), key=lambda each: -each.confidence),
                pending_approvals=store.approvals.count(ApprovalStatus.PENDING),
                decisions=context.decisions.list(limit=10),
            )

    def jobs(self) -> JobList:
        log, pace = JobLog(self.context.store), self.context.settings.pace
        jobs = [log.get(id, 60 * (job.minutes or pace.minutes), job.description) for id, job in JOBS.items()]
        return JobList(mode=self.context.mode(), jobs=jobs)

    def crucibles(self, status: str | None = None, limit: int = 100, offset: int = 0) -> CruciblePage:
        crucibles = self.context.crucibles
        return CruciblePage(
            crucibles=crucibles.list(status, limit, offset), total=crucibles.count(status), offset=offset
        )

    def crucible(self, id: str) -> CrucibleDetail:
        from daemon.research.ideas import understood

        context = self.context
        crucible, candidates = context.crucibles.get(id), context.entrants.of(id)[-100:]
        subjects = [id, *(each.strategy_id for each in candidates)]
        tasks = (task for subject in subjects for task in context.tasks.list(subject))
        return CrucibleDetail(
            crucible=crucible,
            understood=understood(context, crucible),
            candidates=candidates,
            tasks=sorted(tasks, key=lambda task: -task.id)[:100],
            decisions=context.decisions.list(id),
        )

    def add(self, idea: Idea) -> Added:
        """The operator's own thesis. Markets and indicators that it leaves out are worked out from its words."""
        if not words(idea.claim):
            raise ForvenError(f"The claim is {idea.claim[:100]!r}. Say in words what the edge is.")
        check_names(self.context.store, idea)
        if idea.rule is not None:
            from forven_core.strategies.language import parse

            parse(idea.rule)
        idea = idea.model_copy(update={"claim": plain(idea.claim)})
        refined = bool(idea.markets and (idea.scope.thesis.indicators or idea.scope.quotes))
        crucible, created = self.context.crucibles.add(idea, Origin.OPERATOR, "operator", refined=refined)
        return Added(created=created, crucible=crucible, understood=self.crucible(crucible.id).understood)

    def research_again(self, id: str) -> Queued:
        """Queues the crucible's next task whatever the budget, and gives it three fresh attempts."""
        context = self.context
        with context.transaction():
            crucible = context.crucibles.get(id)
            if crucible.status is CrucibleStatus.PROPOSED:
                raise ForvenError(f"Crucible {id} waits for approval. See `forven approvals`.")
            if crucible.status is CrucibleStatus.DUPLICATE:
                raise ForvenError(f"Crucible {id} is a duplicate. {crucible.note} Research that one.")
            task, created = context.tasks.queue(Kind.DEVELOP if crucible.refined else Kind.REFINE, id)
            if created:
                context.crucibles.revive(id)
            if created and crucible.refined:
                context.decisions.record(Action.DEVELOP, id, "The operator asked.")
            mode = context.mode()
        reason = FROZEN if mode is AutonomyMode.Observe else None
        return Queued(
            created=created, task_id=task.id, mode=mode, reason=reason if created else "It is already queued."
        )

    def discover(self) -> Discovery:
        """Harvests now, in any mode, and returns when it is done."""
        from daemon.research.harvest import discover

        return discover(self.context)
