"""One exchange account. Callers state the positions that they want, and the gateway gets there."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal

from daemon.floor.gateway.book import Backoff, Book, Ledger, side
from daemon.floor.gateway.client import Unpicklable
from daemon.floor.gateway.convergence import Convergence, unfinished
from daemon.floor.gateway.equity import read_account
from daemon.floor.gateway.guard import Guard
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.reconciliation import Reconciler
from daemon.floor.gateway.records import (
    Account,
    Entry,
    Flattening,
    GatewayError,
    Holding,
    Notice,
    Reconciliation,
    Status,
    Target,
)
from daemon.floor.gateway.venue import Venue
from forven_core.config.floor import FloorConfig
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
        self._venue = venue = Venue(name, settings, store.clock, environment)
        self._guard = Guard(store, journal, name, config.entry_seconds)
        self._convergence = Convergence(venue, journal, self._guard, store.clock, config)
        self._reconciler = Reconciler(
            venue, journal, self._convergence, store.clock, config.unknown_order_seconds
        )
        with store.database.transaction():
            state = journal.state()
            if state.settings != settings:
                raise ConfigError(
                    f"The books and approvals of {name} are for {state.settings}. "
                    "Give the changed account a new name."
                )
            journal.save_state(state)

    def set_targets(self, targets: Iterable[Target]) -> Status:
        """Stores the targets, and sends nothing. Agents not named keep theirs; repeating one is harmless."""
        with self._turn() as books:
            self._reconcile_at_start(books)
            unknown = []
            for target in targets:
                try:
                    self._state(target, books)
                except GatewayError as error:
                    unknown.append(Notice(target.agent, target.symbol, str(error)))
            for book in books.values():
                self._guard.screen(book, books)
            self._journal.save(*books.values())
            return _status(books, unknown)

    def work(self) -> Status:
        """Crosses, trades, books fills and keeps the stop in place. What must wait is in `waiting`."""
        with self._turn() as books:
            self._reconcile_at_start(books)
            self._convergence.run(books)
            return _status(books)

    def trade(self, targets: Iterable[Target]) -> Status:
        """`set_targets` and then `work`, with the refusals of both."""
        refused, status = self.set_targets(targets).refused, self.work()
        return replace(status, refused=[*dict.fromkeys([*refused, *status.refused])])

    def flatten_all(self) -> Flattening:
        """Closes every agent, and any contract on the account that the books lack. Repeat until `flat`.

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
            if found.mismatches:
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

    def account(self) -> Account:
        """Reads equity and positions, and moves the stored high-water mark."""
        with self._turn():
            return read_account(self._venue, self._journal, self._convergence)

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
            yield self._journal.books()

    def _state(self, target: Target, books: dict[str, Book]) -> None:
        now = self._clock.now()
        if target.symbol not in books:
            books[target.symbol] = Book(self._venue.instrument(target.symbol), target.price, now, now)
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
            held = target.quantity == ledger.position  # which need not be a whole number of steps
            ledger.stated = target.quantity
            ledger.goal = target.quantity if held else book.instrument.floor(target.quantity)
            if ledger.closing:
                book.order_backoff.until = 0
            if target.quantity and not ledger.goal:
                ledger.refuse(
                    f"A quantity of {target.quantity:f} is below the step of {book.instrument.step:f}."
                )

    def _reconcile_at_start(self, books: dict[str, Book]) -> None:
        if not self._guard.reconciled:
            self._reconcile(books)

    def _reconcile(self, books: dict[str, Book]) -> Reconciliation:
        found = self._reconciler.compare(books)
        if "account" in found.unchecked:
            return found
        if found.mismatches or not found.unchecked:
            reason = " ".join(_mismatch(symbol, *pair) for symbol, pair in found.mismatches.items())
            self._journal.block("reconciliation", f"{reason} {_REMEDY}" if reason else None)
        self._guard.reconciled = True
        for symbol in books.keys() - found.unchecked.keys():
            try:
                self._reconciler.book_funding(books[symbol])
            except GatewayError as error:
                found.unchecked[symbol] = f"Funding could not be read. {error}"
        return found


def _mismatch(symbol: str, ours: Decimal, theirs: Decimal) -> str:
    return f"The books hold {ours:f} {symbol}, and the venue {theirs:f}."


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
