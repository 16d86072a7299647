"""The hive's figures, for Ray's Prometheus endpoint. They are read from the store and the host."""

import logging
import threading
from collections.abc import Iterator

from ray.util.metrics import Gauge

from daemon.floor.status import status
from forven_actors.hosting.host import Host
from forven_core.store.roster import Roster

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
