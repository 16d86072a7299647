"""The books against the venue: positions compared, funding booked and, when asked, differences adopted."""

from dataclasses import replace
from decimal import Decimal

from daemon.floor.gateway.book import Backoff, Book, split, total
from daemon.floor.gateway.convergence import Convergence
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import HOUSE, ZERO, GatewayError, Reconciliation
from daemon.floor.gateway.venue import Venue
from forven_core.clock import Clock


class Reconciler:
    def __init__(
        self, venue: Venue, journal: Journal, convergence: Convergence, clock: Clock, patience_seconds: float
    ) -> None:
        self._venue, self._journal, self._convergence = venue, journal, convergence
        self._clock, self._patience = clock, patience_seconds

    def compare(self, books: dict[str, Book]) -> Reconciliation:
        """Reads twice: one read may come back empty, or fall between a stop's firing and our seeing it."""
        first = self._compare_once(books)
        if "account" in first.unchecked:
            return first
        second = self._compare_once(books)
        # An empty read can hide a position that the books lack, so a sighting in either read counts.
        strays = {s: pair for s, pair in first.mismatches.items() if pair[1] and not pair[0]}
        strays = {s: pair for s, pair in strays.items() if s not in books or not books[s].net}
        self._journal.save(*books.values())
        return Reconciliation(strays | second.mismatches, second.unchecked)

    def adopt(self, books: dict[str, Book], found: Reconciliation) -> None:
        """Takes the venue's word, at the present price. A position gone must have stayed gone for a while."""
        now = self._clock.now()
        for symbol, (ours, theirs) in found.mismatches.items():
            try:
                book = books.get(symbol) or Book(self._venue.instrument(symbol), ZERO, now, now)
                if symbol in found.unchecked or (
                    not theirs and now - (book.vanished_at or now) < self._patience
                ):
                    continue
                self._convergence.reprice(book)
            except GatewayError:
                continue  # it stays a mismatch
            for agent, share in book.close_out(theirs - ours, (), "adopted").items():
                book.post(replace(book.entry(agent, "adopted", share, now), estimated=True))
            book.order_backoff, book.vanished_at = Backoff(), None
            book.new_events.append(
                ("adopted", f"The books held {ours:f}, and now hold the venue's {theirs:f}.")
            )
            books[symbol] = book
            self._journal.save(book)

    def book_funding(self, book: Book) -> None:
        """Shares each payment by the positions held when it fell due. The book must be caught up."""
        while not book.instrument.spot and (payments := self._venue.funding(book.symbol, book.funded_until)):
            for at, amount in payments:
                held = {agent: each.position for agent, each in book.ledgers.items()}
                for entry in self._journal.entries(at, symbol=book.symbol):
                    held[entry.agent] -= entry.quantity
                held = {agent: position for agent, position in held.items() if position}
                for agent, cash in (split(amount, held) if total(held.values()) else {HOUSE: amount}).items():
                    book.post(replace(book.entry(agent, "funding", ZERO, at), cash=cash))
                book.funded_until = at
            self._journal.save(book)

    def _compare_once(self, books: dict[str, Book]) -> Reconciliation:
        unchecked = {}
        for symbol, book in books.items():
            try:
                self._convergence.catch_up(book)
            except GatewayError as error:
                unchecked[symbol] = str(error)
        try:
            held = self._held(books)
        except GatewayError as error:
            return Reconciliation({}, unchecked | {"account": str(error)})
        mismatches = {}
        for symbol in sorted((held.keys() | books.keys()) - unchecked.keys()):
            ours, theirs = books[symbol].net if symbol in books else ZERO, held.get(symbol, ZERO)
            if ours != theirs:
                mismatches[symbol] = ours, theirs
            if known := books.get(symbol):
                known.vanished_at = (known.vanished_at or self._clock.now()) if ours and not theirs else None
        return Reconciliation(mismatches, unchecked)

    def _held(self, books: dict[str, Book]) -> dict[str, Decimal]:
        if self._venue.account.instruments != "spot":
            return {symbol: position.quantity for symbol, position in self._venue.positions().items()}
        # Coins beyond the books are the owner's, and are never sold.
        coins = self._venue.balances()
        return {
            symbol: min(coins.get(book.instrument.base, ZERO), book.net) for symbol, book in books.items()
        }
