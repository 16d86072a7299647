"""Long work in background threads, with progress, cancelling, and a record that outlives the process."""

import json
import logging
import secrets
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from daemon.floor.loops import one_line
from forven_actors.hosting.records import Job, JobState, Live
from forven_core.errors import ForvenError, NotFoundError
from forven_core.stopping import Stopped, stopping_when
from forven_core.store import Store
from forven_core.store.rows import check_page, document

MAX_OPEN = 50
RESULTS_KEPT = 100
_BEGAN, _ENDED = "job_started", "job_ended"
_BULKY = {"result": None, "live": None}

_log = logging.getLogger(__name__)


@dataclass
class _Entry:
    job: Job
    future: Future[None] = field(default_factory=Future)
    stop: JobState | None = None
    outcome: Any = None

    def update(self, **changes: Any) -> None:
        self.job = self.job.model_copy(update=changes)


class Jobs:
    """Searches share the islands, so they queue in a lane of their own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lanes = {True: ThreadPoolExecutor(1, "search"), False: ThreadPoolExecutor(3, "job")}
        self._entries: dict[str, _Entry] = {}
        self._lock, self._thread = threading.RLock(), threading.local()
        self._closing = False

    def start(self, kind: str, arguments: Mapping[str, Any], work: Callable[[], Any], searches: bool) -> Job:
        plain = json.loads(document("A job's arguments", arguments))
        job = Job(id=secrets.token_hex(6), kind=kind, arguments=plain, created_at=self._now())
        with self._lock:
            if self._closing:
                raise ForvenError("The hive is stopping. Ask again once it has been started.")
            if self.open() >= MAX_OPEN:
                raise ForvenError(f"{MAX_OPEN} jobs are already waiting. Cancel one, or let them finish.")
            self._record(_BEGAN, job, "was asked for.")
            entry = self._entries[job.id] = _Entry(job)
            entry.future = self._lanes[searches].submit(self._run, entry, work)
        return job

    def get(self, id: str) -> Job:
        if entry := self._entries.get(id):
            return entry.job
        return self._stored(id).model_copy(update=self._store.checkpoints.load(f"job {id}"))

    def page(self, limit: int, offset: int) -> list[Job]:
        check_page("jobs", limit, offset)
        ids = [event.subject for event in self._store.events.list(kind=_BEGAN, limit=limit, offset=offset)]
        return [
            entry.job.model_copy(update=_BULKY) if (entry := self._entries.get(id)) else self._stored(id)
            for id in ids
        ]

    def count(self) -> int:
        return self._store.events.count(_BEGAN)

    def open(self) -> int:
        return sum(not entry.job.ended for entry in list(self._entries.values()))

    def outcome(self, id: str) -> Any:
        """What the work returned or raised, as itself."""
        entry = self._entries.get(id)
        if entry and entry.job.state is JobState.DONE:
            return entry.outcome
        if entry and isinstance(entry.outcome, ForvenError):
            raise entry.outcome
        job = self.get(id)
        raise ForvenError(job.error or f"The {job.kind} job {id} is {job.state}. Ask for the same again.")

    def cancel(self, id: str, state: JobState = JobState.CANCELLED) -> Job:
        """Running work stops at its next report, or in the kernel."""
        with self._lock:
            if (entry := self._entries.get(id)) and not entry.job.ended and not entry.stop:
                entry.stop = state
                if entry.future.cancel():
                    self._end(entry, state)
        return self.get(id)

    def report(self, task: str, done: int, total: int, note: str) -> None:
        """The hive's reporter. Work that is no job, such as the research daemon's, only hears of closing."""
        entry: _Entry | None = getattr(self._thread, "entry", None)
        if entry:
            entry.update(task=task, done=done, total=total, note=note)
        if self._closing or (entry and entry.stop):
            raise Stopped

    def show(self, live: Live) -> None:
        if entry := getattr(self._thread, "entry", None):
            entry.update(live=live)

    def interrupt(self) -> None:
        with self._lock:
            self._closing = True
            for id in list(self._entries):
                if id in self._entries:
                    self.cancel(id, JobState.INTERRUPTED)

    def join(self) -> None:
        for lane in self._lanes.values():
            lane.shutdown()

    def _run(self, entry: _Entry, work: Callable[[], Any]) -> None:
        self._thread.entry = entry
        entry.update(state=JobState.RUNNING)
        try:
            with stopping_when(lambda: entry.stop is not None):
                entry.outcome = work()
            result = json.loads(to_json(entry.outcome, inf_nan_mode="null"))
        except Stopped:
            self._end(entry, entry.stop or JobState.INTERRUPTED)
        except ForvenError as error:
            entry.outcome = error.with_traceback(None)
            self._end(entry, JobState.FAILED, error=str(error))
        except Exception as error:
            _log.exception("The %s job %s failed", entry.job.kind, entry.job.id)
            self._end(entry, JobState.FAILED, error=one_line(error))
        else:
            self._end(entry, JobState.DONE, result=result)

    def _end(self, entry: _Entry, state: JobState, **changes: Any) -> None:
        job = entry.job.model_copy(update={"state": state, "ended_at": self._now(), **changes})
        with self._lock:
            try:
                with self._store.database.transaction():
                    self._record(_ENDED, job, f"failed. {job.error}" if job.error else f"is {state}.")
                    self._store.checkpoints.save(f"job {job.id}", {"result": job.result})
                    for old in self._store.events.list(kind=_ENDED, limit=1, offset=RESULTS_KEPT):
                        self._store.checkpoints.save(f"job {old.subject}", {})
                        self._entries.pop(old.subject, None)
            finally:
                entry.job = job  # even on a full disk, or its caller would wait for ever

    def _record(self, kind: str, job: Job, news: str) -> None:
        data = job.model_dump(exclude=set(_BULKY))
        self._store.events.add(kind, f"The {job.kind} job {job.id} {news}", subject=job.id, data=data)

    def _stored(self, id: str) -> Job:
        """One that began and never ended died with its process."""
        for kind, changes in ((_ENDED, {}), (_BEGAN, {"state": JobState.INTERRUPTED})):
            for event in self._store.events.list(kind=kind, subject=id, limit=1):
                return Job(**event.data | changes)
        raise NotFoundError(f"There is no job {id[:100]!r}. See the list of jobs.")

    def _now(self) -> int:
        return int(self._store.clock.now())
