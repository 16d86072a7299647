"""The host as a named actor on the head node, and its figures for Ray's Prometheus endpoint."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import ray
from ray.util.metrics import Gauge

from daemon.floor.status import status
from forven_actors.cluster import connection
from forven_actors.cluster.ownership import publish
from forven_actors.hosting.host import Host
from forven_actors.hosting.remote import NAME, NAMESPACE, RemoteHost
from forven_actors.operations.settings import recalled
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError, WorkspaceError
from forven_core.store import Store
from forven_core.store.roster import Roster

_RETRY_SECONDS = 2
_LAST_WORD_SECONDS = 1  # for those who follow a job to hear that it was interrupted
REFRESH_SECONDS = 3
REFUSALS = ("entry_refused", "gateway.refused")

_GAUGES = {
    "genomes_per_second": ("Backtested by the search under way.", ()),
    "best_skill_sharpe": ("In the archive of the search under way.", ()),
    "agents": ("Living agents.", ()),
    "agent_fitness": ("Of each living agent.", ("agent",)),
    "agent_capital": ("Of each living agent.", ("agent",)),
    "refusals": ("Events that record a refusal, in the workspace's life.", ("kind",)),
    "feed_age_seconds": ("Since a fed market's last quote, or failing that its last bar.", ("market",)),
    "halted": ("1 during a halt.", ()),
}

_log = logging.getLogger(__name__)


# Calls may wait on the coordinator or a search, so health and jobs have threads of their own.
@ray.remote(
    num_cpus=0,
    resources=connection.ON_HEAD,
    max_restarts=-1,
    max_concurrency=32,
    concurrency_groups={"quick": 8},
)  # type: ignore[call-overload]
class HiveHost:
    def __init__(self, config: HiveConfig, token: str | None, daemons: bool) -> None:
        connection.favour_short_calls()
        self._stopping = threading.Event()
        self._open = partial(_opened, config, token, daemons)
        self._host = self._open()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    def slow(self, function: Callable[[Host], Any]) -> Any:
        with connection.cancellable():
            return function(self._running())

    @ray.method(concurrency_group="quick")
    def quick(self, function: Callable[[Host], Any]) -> Any:
        return function(self._running())

    @ray.method(concurrency_group="quick")
    def close(self) -> None:
        self._stopping.set()
        self._keeper.join()
        if isinstance(self._host, Host):
            followed = self._host.health().jobs
            self._host.close()
            if followed:
                time.sleep(_LAST_WORD_SECONDS)

    def _keep(self) -> None:
        """A restart may find the workspace taken or its disk full, and must not leave the hive down for good."""
        while isinstance(self._host, ForvenError):
            if self._stopping.wait(_RETRY_SECONDS):
                return
            self._host = self._open()
        export(self._host, self._stopping)

    def _running(self) -> Host:
        if isinstance(self._host, ForvenError):
            raise self._host.with_traceback(None)
        return self._host


@contextmanager
def hosted(config: HiveConfig, daemons: bool = True) -> Iterator[RemoteHost]:
    """A hive on the cluster that this process is on. It ends with the block, or with this process."""
    if RemoteHost.find():
        raise ForvenError("This Ray cluster already hosts a hive. Stop that one, or use another cluster.")
    with ExitStack() as running:
        if daemons:
            from forven_actors.actors.gateways import Gateways

            # From here, since exchange keys are kept out of the environment of the host's process.
            # And first, or its floor would find no gateway and undo the entries that are due.
            settled = _settled(config)
            running.enter_context(Gateways(settled.home, settled.floor))
        actor = HiveHost.options(name=NAME, namespace=NAMESPACE).remote(  # type: ignore[attr-defined]
            config, connection.embedded_token(), daemons
        )
        running.callback(ray.kill, actor)
        host = RemoteHost(actor)
        running.callback(host.wind_down)
        yield host


def _opened(config: HiveConfig, token: str | None, daemons: bool) -> Host | ForvenError:
    """Raised in a constructor, an error would reach callers only as the actor's death."""
    try:
        with ExitStack() as undo:
            host = undo.enter_context(Host(_settled(config), daemons))
            publish(host.store.home, connection.Address(ray.get_runtime_context().gcs_address, token))
            undo.pop_all()
            return host
    except ForvenError as error:
        return error
    except OSError as error:
        return WorkspaceError(f"The hive cannot write to its workspace: {error.strerror}. Check the disk.")


def _settled(config: HiveConfig) -> HiveConfig:
    """With no settings at all, the limits are those that the workspace's agents last ran under."""
    with Store(config.home) as store:
        if config.model_fields_set <= {"home"}:
            return recalled(store)
        return config.model_copy(update={"home": store.home})


def export(host: Host, stopping: threading.Event) -> None:
    gauges = {name: Gauge(f"forven_{name}", text, tags) for name, (text, tags) in _GAUGES.items()}
    while not stopping.is_set():
        try:
            for name, value, tags in readings(host):
                gauges[name].set(value, tags)
        except Exception:
            _log.exception("The metrics could not be read")
        stopping.wait(REFRESH_SECONDS)


def readings(host: Host) -> Iterator[tuple[str, float, dict[str, str]]]:
    live, agents, floor = host.live(), Roster(host.store).agents(), status(host.store, host.config)
    yield "genomes_per_second", live.genomes_per_second if live else 0, {}
    if live and live.archive:
        yield "best_skill_sharpe", max(cell.skill_sharpe for cell in live.archive), {}
    yield "agents", len(agents), {}
    for agent in agents:
        yield "agent_fitness", agent.fitness, {"agent": agent.id}
        yield "agent_capital", agent.capital, {"agent": agent.id}
    for kind in REFUSALS:
        yield "refusals", host.store.events.count(kind), {"kind": kind}
    for feed in floor.feeds:
        age = feed.bar_age_seconds if feed.quote_age_seconds is None else feed.quote_age_seconds
        yield "feed_age_seconds", age, {"market": feed.market}
    yield "halted", int(floor.halted), {}
