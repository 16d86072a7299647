"""A hosted hive, from another process."""

import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import ray

from forven_actors.cluster.connection import await_or_cancel, fetch
from forven_actors.cluster.ownership import published
from forven_actors.hosting.records import Health, Job, JobState, Live
from forven_actors.operations.local import CLOSED, LocalHive, OperationOf
from forven_actors.operations.operation import Operation, Priced
from forven_actors.operations.settings import Given, overlaid, require_same
from forven_core.config import HiveConfig
from forven_core.display import Reporter
from forven_core.errors import ForvenError
from forven_core.store import Store

if TYPE_CHECKING:
    from forven_actors.hosting.host import Host

T = TypeVar("T")

NAME, NAMESPACE = "HiveHost", "forven"
STOP_SECONDS = 60
POLL_SECONDS = 0.1
_NOT_THE_SWARMS = {"evolution", "gauntlet", "models", "deepdive", "research"}


class HiveUnavailableError(ForvenError):
    """The host has stopped, or is restarting."""


class RemoteHost:
    """Has the calls of `Host`, and its `config`. No call is ever sent twice."""

    def __init__(self, actor: Any, release: Callable[[], None] = lambda: None) -> None:
        self.actor, self._release = actor, release
        self.config: HiveConfig = self._quick(lambda host: host.config)

    @classmethod
    def find(cls, release: Callable[[], None] = lambda: None) -> "RemoteHost | None":
        """The one on the cluster that this process is on."""
        try:
            actor = ray.get_actor(NAME, NAMESPACE)
        except ValueError:
            return None
        return cls(actor, release)

    def call(self, function: Callable[[LocalHive], T]) -> T:
        pending = self.actor.slow.remote(lambda host: host.call(function))
        await_or_cancel([pending])
        return cast(T, _answer(pending))

    def start_job(self, request: Operation, settings: Given = None) -> Job:
        return self._quick(lambda host: host.start_job(request, settings))

    def job(self, id: str) -> Job:
        return self._quick(lambda host: host.job(id))

    def jobs(self, limit: int = 100, offset: int = 0) -> list[Job]:
        return self._quick(lambda host: host.jobs(limit, offset))

    def job_count(self) -> int:
        return self._quick(lambda host: host.job_count())

    def cancel_job(self, id: str) -> Job:
        return self._quick(lambda host: host.cancel_job(id))

    def outcome(self, id: str) -> Any:
        return self._quick(lambda host: host.outcome(id))

    def live(self) -> Live | None:
        return self._quick(lambda host: host.live())

    def health(self) -> Health:
        return self._quick(lambda host: host.health())

    def close(self) -> None:
        """Lets go of the hive, which keeps running."""
        release, self._release = self._release, lambda: None
        release()

    def wind_down(self) -> None:
        """Stops the hive's daemons, and waits for its searches to save their progress."""
        with suppress(ray.exceptions.RayError):
            ray.get(self.actor.close.remote(), timeout=STOP_SECONDS)

    def _quick(self, function: Callable[["Host"], T]) -> T:
        return cast(T, _answer(self.actor.quick.remote(function)))


class RemoteHive:
    """Searches and replays run under the caller's settings, and the hive's for whatever it left unset.

    Agents and the research loop are shared, so a request on them is refused if the caller's settings differ.
    """

    def __init__(self, host: RemoteHost, given: HiveConfig, progress: Reporter) -> None:
        self._host, self._given, self._progress = host, given, progress
        self._release = weakref.finalize(self, host.close)
        self._release.atexit = False
        self.config = overlaid(host.config, given)

    def run(self, request: OperationOf[T]) -> T:
        assert isinstance(request, Operation)
        if request.acts_on:
            self._require_its_settings(_NOT_THE_SWARMS if request.acts_on == "agents" else set())
        sent = request.portable(self._beside_workspace())
        settings = self._given if isinstance(sent, Priced) else None
        if sent.is_job():
            return cast(T, self._follow(self.host.start_job(sent, settings)))
        return cast(T, self.host.call(lambda hive: hive.under(settings).run(sent)))

    def call(self, function: Callable[[LocalHive], T], *, on_agents: bool = False) -> T:
        if on_agents:
            self._require_its_settings(_NOT_THE_SWARMS)
        return self.host.call(function)

    @property
    def host(self) -> RemoteHost:
        if not self._release.alive:
            raise ForvenError(CLOSED)
        return self._host

    @cached_property
    def store(self) -> Store:
        if not self._beside_workspace():
            raise ForvenError(f"The workspace {self.config.home} is on the cluster's head. Run this there.")
        return Store(self.config.home)

    @property
    def local(self) -> LocalHive:
        raise ForvenError(
            f"A hosted hive already runs the agents and both daemons of {self.config.home}. Stop it to run them here."
        )

    def close(self) -> None:
        """The hive keeps running."""
        if "store" in vars(self):
            self.store.close()
        self._release()

    def _require_its_settings(self, ignoring: set[str]) -> None:
        require_same(
            self.host.config, self.config, "Leave that setting out, or restart the hive with it.", ignoring
        )

    def _beside_workspace(self) -> bool:
        try:
            return self.config.home is not None and published(self.config.home) is not None
        except ForvenError:
            return False

    def _follow(self, job: Job) -> Any:
        heard = None
        try:
            while not job.ended:
                time.sleep(POLL_SECONDS)
                job = self.host.job(job.id)
                news = (job.task, job.done, job.total, job.note)
                if job.state is JobState.QUEUED:
                    news = ("Waiting", 0, 1, "for the hive's other jobs")
                if news[0] and news != heard:
                    self._progress(*(heard := news))
        except ForvenError:
            raise
        except BaseException:
            job = self.host.cancel_job(job.id)
            while not job.ended:  # so that its progress is saved by the time the caller goes on
                time.sleep(POLL_SECONDS)
                job = self.host.job(job.id)
            raise
        return self.host.outcome(job.id)


def _answer(pending: Any) -> Any:
    try:
        return fetch(pending)
    except ray.exceptions.RayActorError as error:
        raise HiveUnavailableError(
            "The hive has stopped or is restarting, so this may or may not have been done. Check once it is back."
        ) from error
