"""The floor of one hive."""

from contextlib import ExitStack

from daemon.floor.loops import Loop
from daemon.floor.monitoring import Alerts, Watchdog
from forven_actors.operations.operation import Hive

_WATCH_SECONDS = 2


class Floor:
    """The process daemon runs in an actor, and this process watches it. Call `stop` before closing the hive."""

    def __init__(self, hive: Hive) -> None:
        self._hive = hive.local
        self._teardown: ExitStack | None = None

    @property
    def running(self) -> bool:
        return self._teardown is not None

    def start(self) -> None:
        if self.running:
            return
        hive, store = self._hive, self._hive.store
        alerts, swarm = Alerts(store), hive.swarm
        from forven_actors.floor.actor import running_floor
        from forven_actors.floor.gateways import Gateways

        watchdog = Watchdog(store, hive.config, alerts)
        loops = [
            Loop("watchdog", store, _WATCH_SECONDS, watchdog.check),
            Loop("alerts", store, _WATCH_SECONDS, alerts.pass_on),
        ]
        with ExitStack() as teardown:
            teardown.enter_context(Gateways(store.home, hive.config.floor))
            swarm.executor.start_agents()
            teardown.enter_context(running_floor(swarm.namespace, store.home, hive.config.floor))
            for loop in loops:
                loop.start()
                teardown.callback(loop.stop)
            self._teardown = teardown.pop_all()

    def stop(self) -> None:
        """Positions stay open, and so do their stops on the venue."""
        teardown, self._teardown = self._teardown, None
        if teardown:
            teardown.close()
