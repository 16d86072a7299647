"""The host as a named actor on the head node."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray

from forven_actors import cluster
from forven_actors.hosting.host import Host
from forven_actors.hosting.metrics import export
from forven_actors.hosting.remote import NAME, NAMESPACE, RemoteHost
from forven_actors.ownership import publish
from forven_actors.swarming.remembered import recalled
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import Store

_LAST_WORD_SECONDS = 1  # for those who follow a job to hear that it was interrupted


# Calls may wait on the coordinator or a search, so health and jobs have threads of their own.
@ray.remote(
    num_cpus=0,
    resources=cluster.ON_HEAD,
    max_restarts=-1,
    max_concurrency=32,
    concurrency_groups={"quick": 8},
)  # type: ignore[call-overload]
class HiveHost:
    def __init__(self, config: HiveConfig, token: str | None, daemons: bool) -> None:
        cluster.favour_short_calls()
        self._stopping = threading.Event()
        self._host: Host | ForvenError
        try:
            self._host = Host(_settled(config), daemons)
        except ForvenError as error:
            self._host = error  # raised here, it would reach callers only as the actor's death
            return
        publish(self._host.store.home, cluster.Address(ray.get_runtime_context().gcs_address, token))
        self._exporter = threading.Thread(target=export, args=(self._host, self._stopping), daemon=True)
        self._exporter.start()

    def slow(self, method: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return getattr(self._running(), method)(*arguments, **options)

    @ray.method(concurrency_group="quick")
    def quick(self, method: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return self.slow(method, arguments, options)

    @ray.method(concurrency_group="quick")
    def config(self) -> HiveConfig:
        return self._running().config

    @ray.method(concurrency_group="quick")
    def close(self) -> None:
        if isinstance(self._host, Host):
            self._stopping.set()
            self._exporter.join()
            followed = self._host.health().jobs
            self._host.close()
            if followed:
                time.sleep(_LAST_WORD_SECONDS)

    def _running(self) -> Host:
        if isinstance(self._host, ForvenError):
            raise self._host.with_traceback(None)
        return self._host


@contextmanager
def hosted(config: HiveConfig, daemons: bool = True) -> Iterator[RemoteHost]:
    """A hive on the cluster that this process is on. It ends with the block, or with this process."""
    host = _start(config, daemons)
    with ExitStack() as gateways:
        try:
            if daemons:
                from forven_actors.floor.gateways import Gateways

                # From here, since exchange keys are kept out of the environment of the host's process.
                assert host.config.home is not None
                gateways.enter_context(Gateways(host.config.home, host.config.floor))
            yield host
        finally:
            host.stop()


def _start(config: HiveConfig, daemons: bool) -> RemoteHost:
    try:
        actor = HiveHost.options(name=NAME, namespace=NAMESPACE).remote(  # type: ignore[attr-defined]
            config, cluster.embedded_token(), daemons
        )
    except ray.exceptions.ActorAlreadyExistsError:
        raise ForvenError(
            "This Ray cluster already hosts a hive. Stop that one, or use another cluster."
        ) from None
    try:
        return RemoteHost(actor)
    except BaseException:
        ray.kill(actor)
        raise


def _settled(config: HiveConfig) -> HiveConfig:
    """With no settings at all, the limits are those that the workspace's agents last ran under."""
    with Store(config.home) as store:
        if config.model_fields_set <= {"home"}:
            return recalled(store)
        return config.model_copy(update={"home": store.home})
