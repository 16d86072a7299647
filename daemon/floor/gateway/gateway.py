"""One exchange account. Callers state the positions that they want, and the gateway gets there."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal

from daemon.floor.gateway.binance import Binance
from daemon.floor.gateway.book import Backoff, Book, Ledger, side
from daemon.floor.gateway.checkup import Checkup
from daemon.floor.gateway.client import Unpicklable
from daemon.floor.gateway.convergence import Convergence, unfinished
from daemon.floor.gateway.equity import read_account
from daemon.floor.gateway.guard import Guard
from daemon.floor.gateway.hyperliquid import Hyperliquid
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.reconciliation import Reconciler
from daemon.floor.gateway.records import (
    ZERO,
    Diagnosis,
    Entry,
    Flattening,
    GatewayError,
    Holding,
    Notice,
    Reconciliation,
    Status,
    Target,
    VenueAccount,
)
from daemon.floor.gateway.venue import CLOCK_SKEW_SECONDS, Venue
from forven_core.clock import Clock
from forven_core.config.floor import AccountConfig, FloorConfig
from forven_core.errors import ConfigError
from forven_core.store import Store

_REMEDY = "Undo the difference on the venue, or close everything with `forven halt` and then resume."


class Gateway(Unpicklable):
    """The only holder of an account's keys. It cannot be pickled: make it where it runs, on the head node.

    Call `set_targets` then `work`, and `work` again every second or so. All state is in the store, and
    each call reads it under the account's file lock. So a restart needs no recovery step, and gateways in
    two processes take turns. A venue's failures come back in the results; GatewayError is raised only when
    the lock is not free within a minute.
    """

    def __init__(
        self,
        store: Store,
        config: FloorConfig,
        name: str | None = None,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        """Reads the keys of the account `name`, by default `config.live_venue`. Makes no request."""
        self.name = name = name or config.live_venue
        settings, self._clock = config.account(name), store.clock
        self._journal = journal = Journal(store, name, settings)
        self._venue = venue = _open_venue(name, settings, store.clock, environment)
        self._checkup = checkup = Checkup(store, config, venue)
        self._guard = guard = Guard(store, journal, venue, checkup, config.entry_seconds)
        self._convergence = Convergence(venue, journal, guard, checkup, store.clock, config)
        self._reconciler = Reconciler(
            venue, journal, self._convergence, store.clock, config.unknown_order_seconds, guard.is_traded
        )
        with store.database.transaction():
            state = journal.state()
            if state.settings != settings:
                raise ConfigError(
                    f"The books and approvals of {name} are for {state.settings}. "
                    "Give the changed account a new name."
                )
            journal.save_state(state)
        venue.sub_account = state.sub_account

    def set_targets(self, targets: Iterable[Target]) -> Status:
        """Stores the targets, and sends nothing. Agents not named keep theirs; repeating one is harmless."""
        with self._turn() as books:
            unknown = self._state_all(targets, books)
            self._screen(books)
            return _status(books, unknown)

    def work(self) -> Status:
        """Crosses, trades, books fills and keeps the stops in place. What must wait is in `waiting`."""
        return self.trade([])

    def trade(self, targets: Iterable[Target]) -> Status:
        """`set_targets` and `work` in one. Orders go first, and only then is the account read."""
        with self._turn() as books:
            unknown = self._state_all(targets, books)
            busy = self._convergence.run(books)
            due = {symbol: unfinished(book) for symbol, book in books.items()}
            self._reconciler.poll(books)
            if any(unfinished(book) != due[symbol] for symbol, book in books.items()):
                self._convergence.run(books)
            elif not busy:
                self._checkup.refresh()
            self._screen(books)
            return _status(books, unknown)

    def flatten_all(self) -> Flattening:
        """Closes every agent, and whatever else is held in the symbols that they trade. Repeat until `flat`.

        It does not halt: do that first, or agents may enter again once they have stated zero.
        """
        with self._turn() as books:
            for book in books.values():
                book.order_backoff, book.priced_at = Backoff(), 0
                for ledger in book.ledgers.values():
                    ledger.close("flatten")
            self._journal.save(*books.values())
            self._convergence.run(books)
            found = self._reconciler.compare(books)
            if found.mismatches or any(map(unfinished, books.values())):
                self._reconciler.adopt(books, found)
                self._convergence.run(books)
                found = self._reconciler.compare(books)
            waiting = _status(books).waiting
            remaining = {symbol: _mismatch(symbol, *pair) for symbol, pair in found.mismatches.items()}
            remaining |= found.unchecked | waiting
            return Flattening(not remaining, remaining)

    def reconcile(self, *, adopt: bool = False) -> Reconciliation:
        """Books funding and compares positions. A mismatch blocks entries until a later call agrees.

        `adopt` is for a person who has seen why they differ. The books take the venue's position: agents
        whose position has gone are closed, and `work` closes a position that belongs to none.
        """
        with self._turn() as books:
            if adopt:
                self._reconciler.adopt(books, self._reconciler.compare(books))
            return self._reconcile(books)

    def account(self) -> VenueAccount:
        """Reads equity and positions, and moves the stored high-water mark."""
        with self._turn() as books:
            return read_account(self._venue, self._journal, self._convergence, self._reconciler, books)

    def reset_high_water(self) -> None:
        """Counts drawdown from the last reading, as when a person resumes after the kill switch."""
        with self._turn():
            self._journal.reset_high_water()

    def block_entries(self, source: str, reason: str | None) -> None:
        """Refuses whatever adds risk, across restarts, until the same `source` gives None."""
        with self._turn():
            self._journal.block(source, reason)

    def status(self) -> Status:
        """From the store alone, without waiting for the lock."""
        return _status(self._journal.books())

    def fills(self, agent: str, after: float = 0) -> list[Entry]:
        """The agent's fills, crosses and funding, oldest first. From the store alone."""
        return self._journal.entries(after, agent=agent)

    @contextmanager
    def _turn(self) -> Iterator[dict[str, Book]]:
        with self._journal.locked():
            books = self._journal.books()
            self._venue.watch(books)
            self._venue.forget()
            yield books

    def _state_all(self, targets: Iterable[Target], books: dict[str, Book]) -> list[Notice]:
        """Returns the refusals that no book can keep, since the venue has no such market."""
        targets = [*targets]
        self._venue.watch(each.symbol for each in targets)
        if not self._guard.reconciled:
            self._reconcile(books)
        unknown = []
        for target in targets:
            try:
                self._state(target, books)
            except GatewayError as error:
                unknown.append(Notice(target.agent, target.symbol, str(error)))
        return unknown

    def _screen(self, books: dict[str, Book]) -> None:
        for book in books.values():
            self._guard.screen(book, books)
        self._journal.save(*books.values())

    def _state(self, target: Target, books: dict[str, Book]) -> None:
        now = self._clock.now()
        if target.symbol not in books:
            instrument = self._venue.instrument(target.symbol)
            books[target.symbol] = Book(
                instrument, target.price, now, now - CLOCK_SKEW_SECONDS, agreed_at=now
            )
        book = books[target.symbol]
        book.price, book.priced_at = target.price, now
        ledger = book.ledgers.setdefault(target.agent, Ledger())
        if ledger.closed_by and side(target.quantity) == ledger.closed_side:
            ledger.refusal = (
                f"Its position was closed ({ledger.closed_by}). State zero before entering again."
            )
            return
        ledger.closed_by, ledger.closed_side, ledger.refusal = "", 0, ""
        ledger.strategy_id, ledger.stated_at = target.strategy_id, now
        if target.quantity:
            ledger.stops[side(target.quantity)] = target.stop
        if target.quantity != ledger.stated:
            # Only what is added is rounded, since what is held need not be a whole number of steps.
            keeps_all = (target.quantity - ledger.position) * ledger.position >= 0
            held = ledger.position if keeps_all else ZERO
            ledger.stated, ledger.goal = target.quantity, held + book.instrument.floor(target.quantity - held)
            if ledger.closing:
                book.order_backoff.until = 0
            if target.quantity and not ledger.goal:
                ledger.refuse(
                    f"A quantity of {target.quantity:f} is below the step of {book.instrument.step:f}."
                )

    def _reconcile(self, books: dict[str, Book]) -> Reconciliation:
        found = self._reconciler.compare(books)
        if "account" in found.unchecked:
            return found
        if found.mismatches or not found.unchecked:
            reason = " ".join(_mismatch(symbol, *pair) for symbol, pair in found.mismatches.items())
            self._journal.block("reconciliation", f"{reason} {_REMEDY}" if reason else None)
        self._guard.reconciled = True
        checked = [book for symbol, book in books.items() if symbol not in found.unchecked]
        try:
            self._reconciler.book_funding(checked)
        except GatewayError as error:
            found.unchecked["funding"] = f"Funding could not be read. {error}"
        return found


def doctor(
    store: Store, config: FloorConfig, name: str | None = None, environment: Mapping[str, str] = os.environ
) -> Diagnosis:
    """Checks an account as a gateway does before its first entry. It sends no order and stores nothing."""
    name = name or config.live_venue
    return Checkup(
        store, config, _open_venue(name, config.account(name), store.clock, environment)
    ).diagnose()


def _open_venue(name: str, account: AccountConfig, clock: Clock, environment: Mapping[str, str]) -> Venue:
    kinds: dict[str, type[Venue]] = {"binance": Binance, "binanceusdm": Binance, "hyperliquid": Hyperliquid}
    return kinds.get(account.exchange, Venue)(name, account, clock, environment)


def _mismatch(symbol: str, ours: Decimal, theirs: Decimal) -> str:
    return f"The books hold {ours.normalize():f} {symbol}, and the venue {theirs.normalize():f}."


def _status(books: dict[str, Book], unknown: Iterable[Notice] = ()) -> Status:
    ledgers = [
        (agent, symbol, each) for symbol, book in books.items() for agent, each in book.ledgers.items()
    ]
    return Status(
        holdings=[
            Holding(agent, each.strategy_id, symbol, each.position, each.cash, each.fees, each.funding)
            for agent, symbol, each in ledgers
        ],
        refused=[
            *unknown,
            *(Notice(agent, symbol, each.refusal) for agent, symbol, each in ledgers if each.refusal),
        ],
        closed=[Notice(agent, symbol, each.closed_by) for agent, symbol, each in ledgers if each.closed_by],
        waiting={symbol: reason for symbol, book in books.items() if (reason := unfinished(book))},
    )
