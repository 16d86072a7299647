"""The process daemon: a scanner, a worker for each account, and the slower loops that keep out of their way."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from daemon.floor.account import AccountWorker
from daemon.floor.feed import PriceFeed, near_a_close
from daemon.floor.gateway.journal import Journal
from daemon.floor.halting import watch_disk
from daemon.floor.loops import Loop, Timer, for_each_market
from daemon.floor.monitoring import log_heartbeat
from daemon.floor.records import Snapshot
from daemon.floor.scanner import Scanner
from daemon.floor.watchlist import WatchlistReader
from forven_core.config.floor import FloorConfig
from forven_core.errors import DamagedFileError, WorkspaceError
from forven_core.store import Store
from forven_core.store.recent import Recent
from swarm.coordinator import SwarmCoordinator
from swarm.execution.executor import Executor
from swarm.execution.steps import Trim

if TYPE_CHECKING:
    from daemon.floor.gateway.gateway import Gateway

_PULSE_SECONDS = 2
_SEND_SECONDS = 0.25
_ADVANCE_SECONDS = 5
_FOLD_SECONDS = 6 * 3600


class ProcessDaemon:
    """Each loop has its own thread, so research holds up no order, and a venue that hangs no other's kill switch.

    `gateway` gives an account's gateway.
    """

    def __init__(
        self,
        store: Store,
        config: FloorConfig,
        executor: Executor,
        coordinator: SwarmCoordinator,
        gateway: Callable[[str], "Gateway"],
        pause_seconds: float = 0.2,
    ) -> None:
        self._store, self._config, self._coordinator, self._gateway = store, config, coordinator, gateway
        self._pause_seconds, self._watchlists = pause_seconds, WatchlistReader(store, config)
        self._executor, self._recent = executor, Recent(store)
        self.feed = PriceFeed(store, config, lambda: self._scanning.wake())
        self._scanner = Scanner(store, config, executor, self.feed, self)
        self._scanning = Loop("scanner", store, pause_seconds, *self._scanner.steps)
        self._upkeep = Loop("upkeep", store, pause_seconds, self._follow, self._advance, self._fold)
        self._ticking = Loop("coordinator", store, pause_seconds, self._tick, self._heartbeat)
        self._pulsing = Loop(
            "pulse", store, pause_seconds, self._pulse, self._open_accounts, self._watch_disk
        )
        self._accounts: dict[str, tuple[AccountWorker, Loop]] = {}
        self._advances, self._ticks, self._folds = (Timer(store.clock, _ADVANCE_SECONDS) for _ in range(3))
        self._new_bars = False
        self._pulses, self._openings, self._disk_checks = (
            Timer(store.clock, _PULSE_SECONDS) for _ in range(3)
        )
        self._heartbeats = Timer(store.clock, config.heartbeat_seconds)
        self._heartbeats.again_in(min(30, config.heartbeat_seconds))  # by then there are prices to tell of

    @property
    def loops(self) -> list[Loop]:
        return [
            self._pulsing,
            self._scanning,
            self._upkeep,
            self._ticking,
            *(loop for _, loop in self._accounts.values()),
        ]

    def start(self) -> None:
        with suppress(WorkspaceError):  # Ray would not start it again, and the pulse reports the fault
            self.publish()
            self._store.evidence.alert_reduce_only()
        for loop in self.loops:
            loop.start()

    def stop(self) -> None:
        """Positions stay open, and so do their stops on the venue."""
        self._pulsing.stop()  # first, since it opens accounts
        for loop in self.loops:
            loop.stop()
        try:
            self.feed.stop()
            self._scanner.store_fresh()
            with suppress(DamagedFileError):  # Its bars wait in the database until it is mended.
                for_each_market(self._recent.waiting_since(), self._recent.fold)
        finally:
            Snapshot().write(self._store)

    def publish(self) -> None:
        loops = self.loops
        Snapshot(
            pid=os.getpid(),
            beats={loop.name: loop.beat for loop in loops},
            faults={loop.name: loop.fault for loop in loops if loop.fault},
            prices=self.feed.prices,
            stale_seconds=self._config.stale_seconds,
            freeze_seconds=self._config.freeze_seconds,
        ).write(self._store)

    def send(self, wait: bool = False) -> None:
        """With `wait`, gives the orders a moment, so that what the scanner does next takes no time from them."""
        for worker, loop in self._accounts.values():
            worker.woken = True
            loop.wake()
        if wait:
            for done in [loop.round() for _, loop in self._accounts.values()]:
                done.wait(_SEND_SECONDS)

    def bars_stored(self) -> None:
        self._new_bars = True
        for timer, loop in ((self._advances, self._upkeep), (self._ticks, self._ticking)):
            timer.again_in(0)
            loop.wake()

    def trims(self) -> list[Trim]:
        """One that is lost to a race is no harm: its worker works it out again."""
        taken = []
        for worker, _ in self._accounts.values():
            if worker.trims:
                trims, worker.trims = worker.trims, []
                taken += trims
        return taken

    def blocked(self, venue: str) -> bool:
        return venue in self._accounts and self._accounts[venue][0].blocked

    def _due(self, timer: Timer) -> bool:
        return not near_a_close(self.feed.prices.values(), self._store.clock.now()) and timer.due()

    def _spare(self, timer: Timer) -> bool:
        """Whether it is due, with markets being fed and no live order in the way."""
        return bool(self.feed.prices) and not self._scanner.orders_due() and timer.due()

    def _follow(self) -> None:
        if not self._scanner.orders_due():
            watchlist = self._scanner.watchlist
            live = watchlist.live_markets
            self.feed.follow(dict(sorted(watchlist.markets.items(), key=lambda each: each[0] not in live)))

    def _advance(self) -> None:
        """Paper agents and the kill chain, which must not wait for the coordinator either."""
        if self._spare(self._advances):
            self._executor.advance()
            self.send()  # a trip may have closed live positions
            self._executor.warm()

    def _fold(self) -> None:
        """Moves stored bars into their markets' files."""
        if self._spare(self._folds):
            before = self._store.clock.now() - _FOLD_SECONDS
            old = [name for name, since in self._recent.waiting_since().items() if since <= before]
            for_each_market(old, self._fold_market)

    def _fold_market(self, name: str) -> None:
        if not self._scanner.orders_due():
            self._recent.fold(name)
            self._executor.warm()

    def _tick(self) -> None:
        if self._spare(self._ticks):
            new_bars, self._new_bars = self._new_bars, False
            (self._coordinator.tick if new_bars else self._coordinator.advance)()

    def _pulse(self) -> None:
        if self._due(self._pulses):
            self.publish()

    def _watch_disk(self) -> None:
        if self._accounts and self._due(self._disk_checks):
            watch_disk(self._store)

    def _open_accounts(self) -> None:
        if not self._due(self._openings):
            return
        journals = Journal.of_all(self._store)
        # Those that have traded come first, so that no fault in another leaves their positions unwatched.
        for name, journal in journals.items():
            if name not in self._accounts and journal.books():
                self._open_account(name, journal)
        for name in sorted({*self._watchlists.read().venues.values()} - self._accounts.keys()):
            self._open_account(name, journals.get(name))

    def _open_account(self, name: str, journal: Journal | None) -> None:
        config = journal.configured(self._config) if journal else self._config
        worker = AccountWorker(self._store, config, name, self._gateway(name), self.feed, self.publish)
        loop = Loop(f"account {name}", self._store, self._pause_seconds, *worker.steps)
        self._accounts = self._accounts | {name: (worker, loop)}
        loop.start()

    def _heartbeat(self) -> None:
        prices = self.feed.prices
        if prices and self._due(self._heartbeats):
            log_heartbeat(self._store, self._scanner.watchlist.agents, prices, self._coordinator.field())
