"""One account on the floor: its agents' targets, its risk cycle and its reconciliation.

It needs nothing from the agents or the feed to halt and flatten, so it does when those are stuck.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from daemon.floor.feed import PriceFeed, near_a_close
from daemon.floor.gateway.journal import Journal
from daemon.floor.loops import Timer
from daemon.floor.records import DAILY_LOSS
from daemon.floor.risk import judge
from daemon.floor.targets import Plan
from daemon.floor.watchlist import WatchlistReader
from forven_core.config.floor import FloorConfig
from forven_core.errors import ForvenError
from forven_core.store import Store
from swarm.execution.steps import Trim

if TYPE_CHECKING:
    from daemon.floor.gateway.gateway import Gateway

_WORK_SECONDS, _SWEEP_SECONDS = 1, 60
_RETRY_SECONDS = 10


class AccountWorker:
    """Call `steps` in turn from one thread. With no live agent, no position and no halt, it contacts nothing."""

    def __init__(
        self,
        store: Store,
        config: FloorConfig,
        name: str,
        gateway: "Gateway",
        feed: PriceFeed,
        publish: Callable[[], None],
    ) -> None:
        self._store, self._config, self._name, self._gateway = store, config, name, gateway
        self._feed, self._publish, self._watchlists = feed, publish, WatchlistReader(store, config)
        self._journal = Journal(store, name, config.account(name))
        self._works, self._sweeps, self._readings, self._reconciliations = (
            Timer(store.clock, seconds)
            for seconds in (_WORK_SECONDS, _SWEEP_SECONDS, config.risk_seconds, config.reconcile_seconds)
        )
        self._markets: set[str] = set()
        self._active = self._unfinished = False
        self._swept_flat: bool | None = None
        self.woken = self.blocked = False
        self.trims: list[Trim] = []

    @property
    def steps(self) -> list[Callable[[], None]]:
        return [self.trade, self.reconcile, self.read_risk, self.sweep]

    def trade(self) -> None:
        woken, self.woken = self.woken, False
        polling = (self._unfinished or not self._quiet()) and self._works.due()
        if not (woken or polling):
            return
        plan = self._plan()
        if not plan.targets and not (polling and self._active):
            self.trims = plan.trims
            return
        try:
            status = self._gateway.trade(plan.targets) if plan.targets else self._gateway.work()
        except ForvenError as error:
            self.blocked = True
            self.trims = [*plan.trims, *(each._replace(reason=str(error)) for each in plan.entries.values())]
            raise
        self._unfinished = bool(status.waiting)
        # A symbol that the venue would not list has no book to keep the refusal in.
        listed = {each.symbol for each in status.holdings}
        unlisted = [
            plan.entries[each.agent, each.symbol]._replace(reason=each.reason)
            for each in status.refused
            if each.symbol not in listed and (each.agent, each.symbol) in plan.entries
        ]
        self.trims = [*(self._plan() if status.refused or status.closed else plan).trims, *unlisted]
        self.blocked = bool(self._journal.state().blocks)

    def reconcile(self) -> None:
        if self._active and not self._quiet() and self._reconciliations.due():
            self._reconciliations.again_in(_RETRY_SECONDS)
            if self._gateway.reconcile().agreed:
                self._reconciliations.again_in(self._config.reconcile_seconds)

    def read_risk(self) -> None:
        if not self._active or self._quiet() or not self._readings.due():
            return
        self._publish()
        risk = judge(self._store, self._config, self._name, self._gateway.account())
        self._block(
            DAILY_LOSS, risk.daily_halt, f"The day's loss reached {self._config.max_daily_loss_pct:.1%}."
        )
        self._block("equity", risk.equity is None, "No balance has been read, so no loss limit could act.")

    def sweep(self) -> None:
        if not self._store.control.halted():
            self._sweeps.again_in(0)
            self._swept_flat = None
        elif self._sweeps.due() and self._journal.books():
            self._sweeps.again_in(_RETRY_SECONDS)
            outcome = self._gateway.flatten_all()
            if outcome.flat:
                self._sweeps.again_in(_SWEEP_SECONDS)
            if outcome.flat != self._swept_flat:
                left = " ".join(f"{symbol}: {reason}" for symbol, reason in outcome.remaining.items())
                message = (
                    f"{self._name} is flat." if outcome.flat else f"{self._name} is not flat yet. {left}"
                )
                self._store.events.add("floor.flatten", message, subject=self._name)
            self._swept_flat, self.woken = outcome.flat, True

    def _block(self, source: str, wanted: bool, reason: str) -> None:
        if wanted != (source in self._journal.state().blocks):
            self._gateway.block_entries(source, reason if wanted else None)

    def _plan(self) -> Plan:
        with self._store.database.snapshot():
            books = self._journal.books()
            held = any(book.is_open for book in books.values())
            self._active |= held  # positions are watched even if the agents cannot be read
            watchlist = self._watchlists.read()
        mine = [agent for agent in watchlist.agents if watchlist.venues.get(agent.id) == self._name]
        self._markets = {name for agent in mine for name in watchlist.members[agent.id]}
        self._active = bool(mine) or held
        return Plan(self._name, self._config, watchlist, books, self._feed.prices, self._store.clock.now())

    def _quiet(self) -> bool:
        prices = self._feed.prices
        return near_a_close((prices[name] for name in self._markets & prices.keys()), self._store.clock.now())
