"""The process daemon: a scanner, a desk for each account, and a pulse that publishes how they stand."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from daemon.floor.desk import Desk
from daemon.floor.gateway.journal import Journal
from daemon.floor.halting import watch_disk
from daemon.floor.heartbeat import log_heartbeat
from daemon.floor.loops import Loop, Timer
from daemon.floor.records import Snapshot
from daemon.floor.scanner import Scanner
from daemon.floor.tape import Tape, near_a_close
from daemon.floor.watchlist import Lookout
from forven_core.config.floor import FloorConfig
from forven_core.errors import WorkspaceError
from forven_core.store import Store
from swarm.coordinator import SwarmCoordinator
from swarm.steps import Trim

if TYPE_CHECKING:
    from daemon.floor.gateway.gateway import Gateway

_PULSE_SECONDS = 2
_SEND_SECONDS = 0.25


class ProcessDaemon:
    """Each loop has its own thread, so a venue or a coordinator that hangs holds up no other's kill switch.

    `gateway` gives an account's gateway. Only the scanner calls the coordinator.
    """

    def __init__(
        self,
        store: Store,
        config: FloorConfig,
        coordinator: SwarmCoordinator,
        gateway: Callable[[str], "Gateway"],
        pause_seconds: float = 0.2,
    ) -> None:
        self._store, self._config, self._coordinator, self._gateway = store, config, coordinator, gateway
        self._pause_seconds, self._lookout = pause_seconds, Lookout(store, config)
        self.tape = Tape(lambda: self._scanning.wake())
        self._scanner = Scanner(store, config, coordinator, self.tape, self)
        self._scanning = Loop("scanner", store, pause_seconds, *self._scanner.steps, self._heartbeat)
        self._pulsing = Loop("pulse", store, pause_seconds, self._pulse, self._open_desks, self._watch_disk)
        self._desks: dict[str, tuple[Desk, Loop]] = {}
        self._pulses, self._openings, self._disk_checks = (
            Timer(store.clock, _PULSE_SECONDS) for _ in range(3)
        )
        self._heartbeats = Timer(store.clock, config.heartbeat_seconds)
        self._heartbeats.again_in(min(30, config.heartbeat_seconds))  # by then there are prices to tell of

    @property
    def loops(self) -> list[Loop]:
        return [self._pulsing, self._scanning, *(loop for _, loop in self._desks.values())]

    def start(self) -> None:
        with suppress(WorkspaceError):  # Ray would not start it again, and the pulse reports the fault
            self.publish()
        self._pulsing.start()
        self._scanning.start()

    def stop(self) -> None:
        """Positions stay open, and so do their stops on the venue."""
        self._pulsing.stop()  # first, since it opens desks
        for loop in self.loops:
            loop.stop()
        try:
            self._scanner.close()
        finally:
            Snapshot().write(self._store)

    def publish(self) -> None:
        loops = self.loops
        Snapshot(
            pid=os.getpid(),
            beats={loop.name: loop.beat for loop in loops},
            faults={loop.name: loop.fault for loop in loops if loop.fault},
            prices=self.tape.prices,
            stale_seconds=self._config.stale_seconds,
            freeze_seconds=self._config.freeze_seconds,
        ).write(self._store)

    def send(self) -> None:
        """Waits a moment for the orders, so that what the scanner does next takes no time from them."""
        desks = list(self._desks.values())
        for desk, _ in desks:
            desk.stirred = True
        for done in [loop.round() for _, loop in desks]:
            done.wait(_SEND_SECONDS)

    def trims(self) -> list[Trim]:
        """One that is lost to a race is no harm: its desk works it out again."""
        taken = []
        for desk, _ in self._desks.values():
            if desk.trims:
                trims, desk.trims = desk.trims, []
                taken += trims
        return taken

    def blocked(self, venue: str) -> bool:
        return venue in self._desks and self._desks[venue][0].blocked

    def _due(self, timer: Timer) -> bool:
        return not near_a_close(self.tape.prices.values(), self._store.clock.now()) and timer.due()

    def _pulse(self) -> None:
        if self._due(self._pulses):
            self.publish()

    def _watch_disk(self) -> None:
        if self._desks and self._due(self._disk_checks):
            watch_disk(self._store)

    def _open_desks(self) -> None:
        if not self._due(self._openings):
            return
        journals = Journal.of_all(self._store)
        # Those that have traded come first, so that no fault in another leaves their positions unwatched.
        for name, journal in journals.items():
            if name not in self._desks and journal.books():
                self._open_desk(name, journal)
        for name in sorted({*self._lookout.read().venues.values()} - self._desks.keys()):
            self._open_desk(name, journals.get(name))

    def _open_desk(self, name: str, journal: Journal | None) -> None:
        config = journal.configured(self._config) if journal else self._config
        desk = Desk(self._store, config, name, self._gateway(name), self.tape, self.publish)
        loop = Loop(f"desk for {name}", self._store, self._pause_seconds, *desk.steps)
        self._desks = self._desks | {name: (desk, loop)}
        loop.start()

    def _heartbeat(self) -> None:
        prices = self.tape.prices
        if prices and self._due(self._heartbeats):
            log_heartbeat(self._store, self._scanner.watchlist.agents, prices, self._coordinator.field())
