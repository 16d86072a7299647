"""The host, from another process."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray

from forven_actors.cluster.connection import fetch
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError

NAME, NAMESPACE = "HiveHost", "forven"
STOP_SECONDS = 60
_QUICK = ("health", "start_job", "job", "jobs", "job_count", "cancel_job", "outcome", "live")


class HiveUnavailableError(ForvenError):
    """The host has stopped, or is restarting."""


class RemoteHost:
    """Has the calls of `Host`, and its `config`. No call is ever sent twice."""

    def __init__(self, actor: Any, release: Callable[[], None] = lambda: None) -> None:
        self.actor, self._release = actor, release
        self.config: HiveConfig = _answer(actor.config.remote())

    @classmethod
    def find(cls, release: Callable[[], None] = lambda: None) -> "RemoteHost | None":
        """The one on the cluster that this process is on."""
        try:
            actor = ray.get_actor(NAME, NAMESPACE)
        except ValueError:
            return None
        return cls(actor, release)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name != "call" and name not in _QUICK:
            raise AttributeError(name)
        method = self.actor.quick if name in _QUICK else self.actor.slow
        return lambda *arguments, **options: _answer(method.remote(name, arguments, options))

    def close(self) -> None:
        """Lets go of the hive, which keeps running."""
        release, self._release = self._release, lambda: None
        release()

    def wind_down(self) -> None:
        """Stops the hive's daemons, and waits for its searches to save their progress."""
        with suppress(ray.exceptions.RayError):
            ray.get(self.actor.close.remote(), timeout=STOP_SECONDS)


def _answer(pending: Any) -> Any:
    try:
        return fetch(pending)
    except ray.exceptions.RayActorError as error:
        raise HiveUnavailableError(
            "The hive has stopped or is restarting, so this may or may not have been done. Check once it is back."
        ) from error
