"""Runs the jobs on their intervals, in background threads."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from daemon.research.loop import ResearchLoop
from daemon.research.results import JobRun
from forven_core.errors import WorkspaceError

THAW_SECONDS = 5

# A search that outlasts its job's interval is usual, and APScheduler would warn of each turn that it skips.
_log = logging.getLogger(__name__)
_log.setLevel(logging.ERROR)


class Schedule:
    """APScheduler keeps time, and the store remembers: its own job stores would forget a run that was killed."""

    def __init__(self, loop: ResearchLoop, heard: Callable[[JobRun], None] = lambda run: None) -> None:
        self._loop, self._heard = loop, heard
        self._scheduler: BackgroundScheduler | None = None
        self._lock = threading.Lock()
        self._last: dict[str, JobRun] = {}

    @property
    def running(self) -> bool:
        return self._scheduler is not None

    def start(self) -> None:
        if self._scheduler:
            return
        jobs = self._loop.desk.jobs().jobs
        self._scheduler = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(len(jobs))},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            timezone=UTC,
            logger=_log,
        )
        now = self._loop.desk.context.store.clock.now()
        for job in jobs:
            first = datetime.now(UTC) + timedelta(seconds=job.next_run - now)
            self._scheduler.add_job(
                self._run, "interval", [job.id], id=job.id, seconds=job.every_seconds, next_run_time=first
            )
        self._scheduler.start()

    def stop(self) -> None:
        """Waits for the tasks in hand. The rest stay queued."""
        # A job that called into a scheduler as it shut down would deadlock with it.
        with self._lock:
            scheduler, self._scheduler = self._scheduler, None
        if scheduler:
            self._loop.stopping.set()
            scheduler.shutdown()
            self._loop.stopping.clear()

    def _run(self, job: str) -> None:
        try:
            run = self._loop.run_job(job)
        except WorkspaceError as error:  # It could not even be logged, and is tried again at its next turn.
            run = JobRun(job=job, status="failed", summary=str(error))
        with self._lock:
            if self._scheduler and run.status == "frozen":
                # It has not had its turn, and should not wait hours for the next once the mode changes.
                soon = datetime.now(UTC) + timedelta(seconds=THAW_SECONDS)
                self._scheduler.modify_job(job, next_run_time=soon)
        if self._last.get(job) != run:
            self._last[job] = run
            self._heard(run)
