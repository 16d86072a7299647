"""The floor of one hive. The process daemon runs in an actor, and this process watches it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from daemon.floor.loops import Loop
from daemon.floor.monitoring import Alerts, Watchdog
from forven_actors.operations.local import LocalHive

_WATCH_SECONDS = 2


@contextmanager
def running_floor(hive: LocalHive) -> Iterator[None]:
    """When it ends, positions stay open, and so do their stops on the venue."""
    store = hive.store
    alerts, swarm = Alerts(store), hive.swarm
    from forven_actors.actors.floor import floor_actor
    from forven_actors.actors.gateways import Gateways

    watchdog = Watchdog(store, hive.config, alerts)
    with ExitStack() as teardown:
        teardown.enter_context(Gateways(store.home, hive.config.floor))
        swarm.executor.start_agents()
        teardown.enter_context(floor_actor(swarm.namespace, store.home, hive.config.floor))
        for name, step in (("watchdog", watchdog.check), ("alerts", alerts.pass_on)):
            loop = Loop(name, store, _WATCH_SECONDS, step)
            loop.start()
            teardown.callback(loop.stop)
        yield
