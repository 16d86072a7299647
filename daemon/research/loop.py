"""The research jobs. Each can be run at any time, and again after a crash, since all their state is in the store."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from daemon.research import forward_trials, graduation, upkeep
from daemon.research.brain import Brain
from daemon.research.desk import FROZEN, Desk
from daemon.research.jobs import JOBS, check_job, job_lock
from daemon.research.lab import Lab
from daemon.research.planner import Planner
from daemon.research.preflight import Preflight
from daemon.research.results import DaemonRun, JobRun
from daemon.research.swarm_link import SwarmLink
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.errors import ForvenError
from forven_core.memory import release_freed_memory
from forven_core.store import Store
from forven_core.store.research import JobLog, Kind

if TYPE_CHECKING:
    from daemon.models.language_model import LanguageModel

MAX_CYCLES = 100_000
_MAX_ERRORS_SHOWN = 20


class ResearchLoop:
    """While `stopping` is set, no further task is begun."""

    def __init__(
        self,
        store: Store,
        config: HiveConfig,
        lab: Lab,
        swarm: SwarmLink | None = None,
        model: "LanguageModel | None" = None,
    ) -> None:
        self.desk = Desk(store, config)
        self.stopping = threading.Event()
        self._context = context = self.desk.context
        self._swarm, self._log = swarm, JobLog(store)
        self._preflight = preflight = Preflight(context)
        author = None
        if model:
            from daemon.research.authoring import Author

            author = Author(context, model)
        self._planner = Planner(context, lab, preflight)
        self._brain = Brain(context, lab, preflight, author)
        self._jobs: dict[str, Callable[[list[str]], str]] = {
            "maintenance": self._maintenance,
            "discovery": self._discovery,
            "planner": self._planning,
            "testing": self._testing,
            "graduation": self._graduation,
            "learning": self._learning,
            "direction": self._direction,
        }
        if model and swarm:
            from daemon.research.director import Director

            self._brain.handlers[Kind.DIRECT] = Director(context, swarm, model).direct

    def run(self, cycles: int, progress: Callable[[int], None] = lambda done: None) -> DaemonRun:
        """A cycle runs every job once, without waiting. `progress` hears how many are done."""
        if not 1 <= cycles <= MAX_CYCLES:
            raise ForvenError(f"cycles is {cycles}. Give a whole number from 1 to {MAX_CYCLES:,}.")
        before, errors = self._totals(), dict[str, None]()
        for done in range(cycles):
            jobs = [self.run_job(job) for job in JOBS]
            errors |= {
                each.summary: None
                for each in jobs
                if each.status == "failed" and len(errors) < _MAX_ERRORS_SHOWN
            }
            progress(done + 1)
        created, searches, looks = (now - then for now, then in zip(self._totals(), before, strict=True))
        return DaemonRun(
            **dict(self.desk.overview()),
            cycles=cycles,
            crucibles_created=created,
            searches=searches,
            looks_taken=looks,
            errors=list(errors),
            jobs=jobs,
        )

    def run_job(self, job: str) -> JobRun:
        check_job(job)
        if self._context.mode() is AutonomyMode.Observe:
            return JobRun(job=job, status="frozen", summary=FROZEN)
        with job_lock(self._context.store.home, job) as free:
            if not free:
                return JobRun(job=job, status="busy", summary="It is already running.")
            self._log.begin(job)
            errors: list[str] = []
            try:
                summary = self._jobs[job](errors)
            except ForvenError as error:
                errors.append(str(error))
            release_freed_memory()
            run = JobRun(job=job, status="failed" if errors else "done", summary=" ".join(errors) or summary)
            if not self.stopping.is_set():
                self._log.end(job, run.summary, bool(errors))
            return run

    def _maintenance(self, errors: list[str]) -> str:
        answered = upkeep.read_approvals(self._context)
        released = upkeep.release_holds(self._context, self._preflight)
        upkeep.revive_parked(self._context)
        upkeep.announce_needs(self._context)
        return self._told(crucibles_answered=answered, holds_released=released)

    def _discovery(self, errors: list[str]) -> str:
        if not self._context.settings.autonomous_discovery.enabled and not self._context.tasks.open(
            Kind.DISCOVER
        ):
            return "Discovery is off."
        found = self.desk.discover()
        return " ".join([found.reason or "", *found.problems])

    def _planning(self, errors: list[str]) -> str:
        self._planner.plan_refinements()
        refined = self._work(Kind.REFINE, errors)
        proposed = 0
        for _ in range(self._context.settings.pace.pool):
            self._planner.plan_proposals()
            proposed += self._work(Kind.PROPOSE, errors)
            if errors:
                break
        queued = self._planner.plan_searches()
        return self._told(refined=refined, proposed=proposed, searches_queued=queued)

    def _testing(self, errors: list[str]) -> str:
        # A look that was cut short is finished before any search can touch its strategy.
        judged = self._work(Kind.JUDGE, errors)
        if self._planner.operator_waits():
            self.run_job("planner")
        searched = self._work(Kind.DEVELOP, errors)
        self._brain.queue_screens()
        screened = self._work(Kind.SCREEN, errors)
        self._brain.queue_looks()
        judged += self._work(Kind.JUDGE, errors)
        return self._told(searched=searched, screened=screened, judged=judged)

    def _graduation(self, errors: list[str]) -> str:
        graduation.queue_reviews(self._context)
        reviewed = self._work(Kind.REVIEW, errors)
        trials = forward_trials.start_trials(self._context, errors)
        forward_trials.update_trials(self._context)
        promoted = graduation.promote(self._context)
        refusals = graduation.staff(self._context) if self._swarm else []
        told = self._told(reviewed=reviewed, promoted_or_queued=promoted, trials_started=trials)
        return " ".join([told, *refusals])

    def _learning(self, errors: list[str]) -> str:
        return self._told(outcomes_recorded=upkeep.learn(self._context))

    def _direction(self, errors: list[str]) -> str:
        if Kind.DIRECT not in self._brain.handlers or not (self._swarm and self._swarm.overview()):
            return "It needs a model, and agents to direct."
        task, _ = self._context.tasks.queue(Kind.DIRECT, "swarm")
        self._work(Kind.DIRECT, errors)
        return self._context.tasks.get(task.id).result

    def _work(self, kind: Kind, errors: list[str]) -> int:
        done = 0
        for task in self._context.tasks.open(kind):
            mode = self._context.mode()
            if self.stopping.is_set() or mode is AutonomyMode.Observe:
                break
            if kind is Kind.PROPOSE and mode is not AutonomyMode.Auto:
                break
            if error := self._brain.carry_out(task):
                errors.append(error)
            else:
                done += 1
        return done

    def _told(self, **counts: int) -> str:
        """A run's summary. Unless the run was idle, it goes to the activity log too."""
        summary = " ".join(f"{name.replace('_', ' ').capitalize()}: {n}." for name, n in counts.items())
        if any(counts.values()):
            self._context.store.events.add("research", summary, data=counts)
        return summary

    def _totals(self) -> tuple[int, int, int]:
        crucibles = self._context.crucibles
        return crucibles.count(), crucibles.attempts(), self._context.store.looks.total()
