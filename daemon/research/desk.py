"""What an operator asks of the research loop. Each action needs only the store, so works beside a running loop."""

from daemon.research.crucibles import Idea, Origin, Status, plain, words
from daemon.research.decisions import Action
from daemon.research.jobs import JOBS, JobLog
from daemon.research.notebook import Notebook
from daemon.research.preflight import check_names, prospect
from daemon.research.results import Added, CrucibleDetail, CruciblePage, Discovery, JobList, Overview, Queued
from daemon.research.tasks import Kind
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import ApprovalStatus, Store

FROZEN = "The mode is observe, so research is frozen. Run `forven mode semi` or `forven mode auto`."


class Desk:
    def __init__(self, store: Store, config: HiveConfig) -> None:
        self.notebook = Notebook(store, config)

    def overview(self) -> Overview:
        notebook, store = self.notebook, self.notebook.store
        with store.database.snapshot():
            return Overview(
                mode=notebook.mode(),
                budget_left=notebook.budget_left(),
                crucibles={status: count for status in Status if (count := notebook.crucibles.count(status))},
                markets=[prospect(notebook, name) for name in store.markets.names()],
                skills=sorted(notebook.skills.confidences().values(), key=lambda each: -each.confidence),
                pending_approvals=store.approvals.count(ApprovalStatus.PENDING),
                decisions=notebook.decisions.list(limit=10),
            )

    def jobs(self) -> JobList:
        return JobList(mode=self.notebook.mode(), jobs=list(map(JobLog(self.notebook).get, JOBS)))

    def crucibles(self, status: str | None = None, limit: int = 100, offset: int = 0) -> CruciblePage:
        crucibles = self.notebook.crucibles
        return CruciblePage(
            crucibles=crucibles.list(status, limit, offset), total=crucibles.count(status), offset=offset
        )

    def crucible(self, id: str) -> CrucibleDetail:
        notebook = self.notebook
        return CrucibleDetail(
            crucible=notebook.crucibles.get(id),
            candidates=notebook.entrants.of(id)[-100:],
            tasks=notebook.tasks.list(id),
            decisions=notebook.decisions.list(id),
        )

    def add(self, idea: Idea) -> Added:
        """The operator's own thesis. Markets and indicators that it leaves out are worked out from its words."""
        if not words(idea.claim):
            raise ForvenError(f"The claim is {idea.claim[:100]!r}. Say in words what the edge is.")
        check_names(self.notebook.store, idea)
        if idea.rule is not None:
            from forven_core.strategies.language import parse

            parse(idea.rule)
        idea = idea.model_copy(update={"claim": plain(idea.claim)})
        refined = bool(idea.markets and (idea.scope.thesis.indicators or idea.scope.quotes))
        crucible, created = self.notebook.crucibles.add(idea, Origin.OPERATOR, "operator", refined=refined)
        return Added(created=created, crucible=crucible)

    def research_again(self, id: str) -> Queued:
        """Queues the crucible's next task whatever the budget, and gives it three fresh attempts."""
        notebook = self.notebook
        with notebook.transaction():
            crucible = notebook.crucibles.get(id)
            if crucible.status is Status.PROPOSED:
                raise ForvenError(f"Crucible {id} waits for approval. See `forven approvals`.")
            if crucible.status is Status.DUPLICATE:
                raise ForvenError(f"Crucible {id} is a duplicate. {crucible.note} Research that one.")
            task, created = notebook.tasks.queue(Kind.DEVELOP if crucible.refined else Kind.REFINE, id)
            if created:
                notebook.crucibles.revive(id)
            if created and crucible.refined:
                notebook.decisions.record(Action.DEVELOP, id, "The operator asked.")
            mode = notebook.mode()
        reason = FROZEN if mode is AutonomyMode.Observe else None
        return Queued(
            created=created, task_id=task.id, mode=mode, reason=reason if created else "It is already queued."
        )

    def discover(self) -> Discovery:
        """Harvests now, in any mode, and returns when it is done."""
        from daemon.research.harvest import discover

        return discover(self.notebook)
