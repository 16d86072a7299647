"""Watches the floor from another process, since a frozen loop cannot report itself."""

from daemon.floor.alerts import Alerts
from daemon.floor.status import status
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import Store


class Watchdog:
    """Each trouble is logged when it begins and when it ends."""

    def __init__(self, store: Store, config: HiveConfig, alerts: Alerts) -> None:
        self._store, self._config, self._alerts = store, config, alerts
        self._frozen = False
        self._stale_since: dict[str, float] = {}
        self._reported: set[str] = set()

    def check(self) -> None:
        found, now = status(self._store, self._config), self._store.clock.now()
        if (frozen := found.health in ("frozen", "dead")) != self._frozen:
            self._frozen = frozen
            if frozen:
                self._tell("floor.frozen", found.problems[0])
            else:
                self._tell("floor.recovered", "The floor is running again.")
        if frozen:
            return
        stale = {each.market: each.problem for each in found.feeds if each.stale}
        # A feed is stale for a moment whenever it starts.
        self._stale_since = {name: self._stale_since.get(name, now) for name in stale}
        lasting = {
            name for name, since in self._stale_since.items() if now - since > self._config.floor.poll_seconds
        }
        for name in lasting - self._reported:
            self._tell("floor.stale", f"{name} is stale, so it allows no entry. {stale[name]}".strip())
        for name in self._reported - lasting:
            self._tell("floor.recovered", f"{name} is no longer stale.")
        self._reported = lasting

    def _tell(self, kind: str, message: str) -> None:
        try:
            self._store.events.add(kind, message)
        except ForvenError:  # what froze may be holding the store
            self._alerts.post(message)
