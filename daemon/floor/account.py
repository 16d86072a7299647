"""One account on the floor: its agents' targets, its hard risk limits and its reconciliation.

It needs nothing from the agents or the feed to halt and flatten, so it does when those are stuck.
"""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING

from daemon.floor.feed import PriceFeed, near_a_close
from daemon.floor.gateway.book import Book, Ledger, side
from daemon.floor.gateway.instrument import exact
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import HOUSE, ZERO, Target, VenueAccount, VenuePosition
from daemon.floor.loops import Timer
from daemon.floor.records import CEILING_LOWERED, DAILY_LOSS, Band, Liquidation, Price, Risk
from daemon.floor.watchlist import Watchlist, WatchlistReader
from forven_core.clock import DAY_SECONDS
from forven_core.config.floor import FloorConfig
from forven_core.errors import ForvenError
from forven_core.promotion.venues import misfit
from forven_core.store import Store
from forven_core.store.agents import AgentInfo, AgentPosition
from swarm.execution.steps import Trim

if TYPE_CHECKING:
    from daemon.floor.gateway.gateway import Gateway


_ROUNDING = Decimal("1e-9")
_LOWEST_STOP = 0.1  # of the entry price; no order can rest near zero
_WORK_SECONDS, _SWEEP_SECONDS = 1, 60
_RETRY_SECONDS = 10
STRIKES = 3
_ALARMING: tuple[Band, ...] = ("warning", "critical")


class Plan:
    """What to tell a gateway and what to tell its agents, so that the two agree. It reads state and keeps none.

    `targets` holds only what the gateway has not been told, since restating an entry would renew it.
    """

    def __init__(
        self,
        account: str,
        config: FloorConfig,
        watchlist: Watchlist,
        books: Mapping[str, Book],
        prices: Mapping[str, Price],
        now: float,
    ) -> None:
        self._account, self._config, self._watchlist, self._books = account, config, watchlist, books
        self._quotes = {name: each.quote(now, config.stale_seconds) for name, each in prices.items()}
        self._mids = {
            watch.source.symbol: sum(quote) / 2
            for name, watch in watchlist.markets.items()
            if (quote := self._quotes.get(name)) and not misfit(watch.source, config.account(account))
        }
        self.targets: list[Target] = []
        self.trims: list[Trim] = []
        self.entries: dict[tuple[str, str], Trim] = {}  # by agent and symbol, what undoes each entry
        self._kept: set[tuple[str, str]] = set()
        positions = [
            (agent, position)
            for agent in watchlist.agents
            # Until its first live step, what it holds is still a shadow position.
            if watchlist.venues.get(agent.id) == account and agent.summary.chapter == agent.chapter
            for position in agent.summary.positions
        ]
        for agent, position in positions:
            self._hold(agent, position)
        for symbol, book in books.items():
            for name, ledger in book.ledgers.items():
                if name != HOUSE and (name, symbol) not in self._kept and ledger.stated != 0:
                    price = self._mids.get(symbol, book.price)
                    self.targets.append(Target(name, ledger.strategy_id, symbol, 0, None, price))

    def _hold(self, agent: AgentInfo, position: AgentPosition) -> None:
        watch = self._watchlist.markets.get(position.market)
        if watch is None or misfit(watch.source, self._config.account(self._account)):
            self._undo(agent, position, 0, None, "Its market is no longer fed from this venue.")
            return
        symbol = watch.source.symbol
        book = self._books.get(symbol)
        ledger = book.ledgers.get(agent.id, Ledger()) if book else Ledger()
        wanted, stop = exact(position.quantity), _stop(position)
        mark, weighted = abs(position.value / position.quantity), agent.summary.days_held is not None
        if weighted:  # Its latest change was made at its mark.
            position = position.model_copy(update={"entry_price": mark})
        held = ledger.position if side(ledger.position) == side(wanted) else ZERO
        if stop is None or agent.id in self._watchlist.stopless:
            far = self._protective_stop(ledger, self._mids.get(symbol), mark, side(wanted))
            if stop is None or (far - stop) * wanted > 0:  # unless the price of ruin is nearer
                stop = far
        if abs(wanted - held) <= _ROUNDING * abs(wanted):
            wanted = held
        if book and ledger.closed_by and ledger.closed_side == side(wanted):
            price = float(book.venue_price or book.price)
            self._undo(agent, position, 0, price, f"The gateway closed it ({ledger.closed_by}).")
            self._kept.add((agent.id, symbol))  # zero is stated once the agent knows
            return
        if ledger.refusal == CEILING_LOWERED and held and abs(wanted) > abs(ledger.kept) * (1 + _ROUNDING):
            self._undo(agent, position, float(ledger.kept), self._mids.get(symbol), ledger.refusal)
            self._kept.add((agent.id, symbol))
            return
        if ledger.refusal and abs(wanted) > abs(held):
            self._undo(agent, position, float(held), position.entry_price, ledger.refusal)
            self._kept.add((agent.id, symbol))
            return
        if weighted and book and wanted != ledger.stated and _too_small(book, ledger, wanted, stop):
            if not held:
                return
            wanted = ledger.stated or held
        if (not held or (weighted and abs(wanted) > abs(held))) and wanted != ledger.stated:
            if reason := self._too_late(position):
                self._undo(agent, position, float(held), position.entry_price, reason)
                if held:
                    self._kept.add((agent.id, symbol))
                return
            self.entries[agent.id, symbol] = _trim(agent, position, float(held), position.entry_price, "")
        self._kept.add((agent.id, symbol))
        if (wanted, stop) != (ledger.stated, ledger.stops.get(side(wanted))):
            price = self._mids.get(symbol) or float(book.price if book else position.entry_price)
            self.targets.append(Target(agent.id, agent.strategy_id or "", symbol, wanted, stop, price))

    def _protective_stop(self, ledger: Ledger, mid: float | None, mark: float, way: int) -> Decimal:
        """For a rule that has none. It is moved once the quote has gone half as far again, or half of the way.

        One that guards a position stays where it is while there is no quote, or the quote has passed it.
        """
        distance, price = self._config.protective_stop_pct, mid or mark
        if resting := ledger.stops.get(way):
            room = way * (1 - float(resting) / price) / distance
            if 0.5 < room < 1.5 or (side(ledger.position) == way and (not mid or room <= 0)):
                return resting
        return Decimal(f"{price * (1 - way * distance):.4g}")

    def _too_late(self, position: AgentPosition) -> str:
        """As after a restart between an agent's decision and its order."""
        if not (quote := self._quotes.get(position.market)):
            return "Its price is stale."
        price = quote[position.quantity > 0]
        if abs(price / position.entry_price - 1) > self._config.entry_slippage_bps / 10_000:
            return f"The price moved from {position.entry_price:g} to {price:g} before it could be sent."
        return ""

    def _undo(
        self, agent: AgentInfo, position: AgentPosition, kept: float, price: float | None, why: str
    ) -> None:
        price = price or abs(position.value / position.quantity)
        self.trims.append(_trim(agent, position, kept, price, why))


def _too_small(book: Book, ledger: Ledger, wanted: Decimal, stop: Decimal | None) -> bool:
    """Whether the venue would take no order for the change. It is left to add up, since targets are whole positions."""
    instrument, held = book.instrument, ledger.position
    if not instrument.tradable(wanted, min(stop or book.price, book.price)):
        return abs(wanted) > abs(held) or wanted * held < 0  # It could not be closed at its stop.
    settled = wanted * held > 0 and ledger.goal == held and not ledger.refusal
    return settled and not instrument.tradable(instrument.floor(wanted) - held, book.price)


def _stop(position: AgentPosition) -> Decimal | None:
    """A rule with no stop reports the price that would ruin it."""
    return exact(position.stop) if (position.stop or 0) > _LOWEST_STOP * position.entry_price else None


def _trim(agent: AgentInfo, position: AgentPosition, kept: float, price: float, reason: str) -> Trim:
    return Trim(agent.id, position.market, position.quantity, kept, price, reason)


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


def judge(store: Store, config: FloorConfig, name: str, account: VenueAccount) -> Risk:
    """Records a reading, with the halt and the alerts that it calls for, in one transaction."""
    now, growth, drawdown = store.clock.now(), float(account.growth), float(account.drawdown)
    with store.database.transaction():
        last = Risk.read(store, name)
        same_day = last.read_at is not None and last.read_at // DAY_SECONDS == now // DAY_SECONDS
        day_start = last.day_start_growth if same_day else growth if last.read_at is None else last.growth
        daily_loss = max(1 - growth / day_start, 0) if day_start > 0 else 0
        halted_today = same_day and last.daily_halt
        # A reading with gaps may be marked at old prices, so it cannot show that a drawdown is over.
        within_limit = last.strikes if account.gaps else 0
        risk = Risk(
            read_at=now,
            equity=None if account.equity is None else float(account.equity),
            growth=growth,
            day_start_growth=day_start,
            drawdown=drawdown,
            daily_loss=daily_loss,
            strikes=last.strikes + 1 if drawdown >= config.max_drawdown_pct else within_limit,
            daily_halt=halted_today or daily_loss >= config.max_daily_loss_pct,
            liquidation={each.symbol: _liquidation(each, config) for each in account.positions},
            gaps=account.gaps,
        )
        risk.write(store, name)
        # A halt in force is told of this breach once, and not at every reading.
        if risk.strikes >= STRIKES and (last.strikes < STRIKES or not store.control.halted()):
            reason = (
                f"{name} is {drawdown:.1%} below its peak, and the limit is {config.max_drawdown_pct:.1%}."
            )
            store.control.halt(reason, "the kill switch")
        if risk.daily_halt and not halted_today:
            message = f"{name} has lost {daily_loss:.1%} today, so it makes no entry until 00:00 UTC."
            store.events.add("floor.daily_halt", message, subject=name)
        for symbol, each in risk.liquidation.items():
            before = last.liquidation.get(symbol)
            if each.band in _ALARMING and (before is None or before.band not in (each.band, "critical")):
                message = (
                    f"{each.band.capitalize()}: {symbol} on {name} is {each.distance:.1%} from liquidation."
                )
                store.events.add("floor.liquidation", message, subject=name, data=each.model_dump())
    return risk


def _liquidation(position: VenuePosition, config: FloorConfig) -> Liquidation:
    if not position.mark or not position.liquidation_price:
        return Liquidation(band="unknown", distance=None)
    distance = float(1 - position.liquidation_price / position.mark) * (1 if position.quantity > 0 else -1)
    if distance < config.liquidation_critical_pct:
        return Liquidation(band="critical", distance=distance)
    return Liquidation(
        band="warning" if distance < config.liquidation_warning_pct else "safe", distance=distance
    )
