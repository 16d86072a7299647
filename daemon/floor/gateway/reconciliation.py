"""The books against the venue: fired stops, liquidations, closes by hand and funding are booked, and what is
left is a mismatch. Positions and stops are read for the whole account, and a symbol only when it differs.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from daemon.floor.gateway.book import Backoff, Book, side, split, total
from daemon.floor.gateway.convergence import Convergence
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import HOUSE, ZERO, GatewayError, Reconciliation
from daemon.floor.gateway.venue import CLOCK_SKEW_SECONDS, Payment, Venue
from forven_core.clock import DAY_SECONDS, Clock

_HOUR_SECONDS = 3600
_STOP_LIFE_SECONDS = 30 * DAY_SECONDS  # Binance cannot look up one that is 90 days old
_LISTING_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 30
# A read is put off while it lacks this headroom, but for no longer than these seconds.
_POSITIONS_HEADROOM, _POSITIONS_LATEST = 0.04, 5
_LISTING_HEADROOM, _LISTING_LATEST = 0.03, 90


class Reconciler:
    def __init__(
        self,
        venue: Venue,
        journal: Journal,
        convergence: Convergence,
        clock: Clock,
        patience_seconds: float,
        is_traded: Callable[[Book], bool],
    ) -> None:
        self._venue, self._journal, self._convergence = venue, journal, convergence
        self._clock, self._patience, self._is_traded = clock, patience_seconds, is_traded
        self._polled_at = self._listed_at = -math.inf
        self._inquiries: dict[str, Backoff] = defaultdict(Backoff)  # into differences, by symbol

    def poll(self, books: dict[str, Book]) -> None:
        """What `work` reads when the orders are out. A read that fails is left for the next call."""
        now, venue = self._clock.now(), self._venue
        if venue.client.paused:
            return
        if venue.may_read(_POSITIONS_HEADROOM) or abs(now - self._polled_at) >= _POSITIONS_LATEST:
            self._polled_at = now
            self.observe(books, patient=True)
        waited = abs(now - self._listed_at)
        if waited >= (_LISTING_SECONDS if venue.may_read(_LISTING_HEADROOM) else _LISTING_LATEST):
            self._check_stops(books)
        self._journal.save(*books.values())

    def compare(self, books: dict[str, Book]) -> Reconciliation:
        """Reads twice: one read may come back empty, or fall between a stop's firing and our seeing it."""
        for book in books.values():
            with suppress(GatewayError):
                self._convergence.catch_up(book)
            self._book_liquidation_fee(book)
        if self._venue.may_read(_LISTING_HEADROOM):
            self._check_stops(books)
        first = self.observe(books)
        if "account" in first.unchecked:
            return first
        second = self.observe(books)
        # An empty read can hide a position that the books lack, so a sighting in either read counts.
        strays = {s: pair for s, pair in first.mismatches.items() if pair[1] and not pair[0]}
        strays = {s: pair for s, pair in strays.items() if not books[s].net}
        self._journal.save(*books.values())
        return Reconciliation(strays | second.mismatches, second.unchecked)

    def observe(self, books: dict[str, Book], *, patient: bool = False) -> Reconciliation:
        """Reads the positions once, and books what explains a difference.

        `patient` asks less and less often about one that stays.
        """
        try:
            held = self._held(books)
        except GatewayError as error:
            return Reconciliation({}, {"account": str(error)})
        self._venue.forget()
        found, now = Reconciliation({}, {}), self._clock.now()
        for symbol, book in books.items():
            theirs = held.get(symbol, ZERO)
            if book.order:
                found.unchecked[symbol] = book.problem or "An order is under way."
                continue
            if theirs != book.net and not self._is_traded(book):
                continue
            if theirs != book.net and not (patient and now < self._inquiries[symbol].until):
                self._inquiries[symbol].fail(now, "", _LONGEST_PAUSE_SECONDS)
                try:
                    self._explain(book, theirs)
                except GatewayError as error:
                    found.unchecked[symbol] = str(error)
                    continue
            book.vanished_at = (book.vanished_at or now) if book.net and not theirs else None
            if theirs == book.net:
                self._agree(book)
            else:
                found.mismatches[symbol] = book.net, theirs
        return found

    def adopt(self, books: dict[str, Book], found: Reconciliation) -> None:
        """Takes the venue's word, at the present price. A position gone must have stayed gone for a while."""
        now = self._clock.now()
        for symbol, (ours, theirs) in found.mismatches.items():
            book = books[symbol]
            if symbol in found.unchecked or (not theirs and now - (book.vanished_at or now) < self._patience):
                continue
            try:
                self._convergence.reprice(book)
            except GatewayError:
                continue  # it stays a mismatch
            for agent, share in book.close_out(theirs - ours, (), "adopted").items():
                book.post(replace(book.entry(agent, "adopted", share, now), estimated=True))
            book.order_backoff, book.vanished_at, book.agreed_at = Backoff(), None, now
            book.new_events.append(
                ("adopted", f"The books held {ours:f}, and now hold the venue's {theirs:f}.")
            )
            self._journal.save(book)

    def book_funding(self, books: list[Book]) -> None:
        """Pages through the whole account's payments. The books must be caught up."""
        if self._venue.spot or not books:
            return
        by_symbol, since = {book.symbol: book for book in books}, min(book.funded_until for book in books)
        while page := self._venue.funding(since):
            for payment in page:
                if (book := by_symbol.get(payment.symbol)) and payment.at > book.funded_until:
                    self._share(book, payment)
            for book in books:  # so that an idle book does not have the same pages read again
                book.funded_until = max(book.funded_until, page[-1].at - _HOUR_SECONDS)
            self._journal.save(*books)
            if len(page) < self._venue.funding_page_rows or page[-1].at <= since:
                return
            if not self._venue.may_read(_LISTING_HEADROOM):
                raise GatewayError("More of it is read when the rate limit allows.")
            since = page[-1].at  # a page may end amid the payments of one instant

    def _share(self, book: Book, payment: Payment) -> None:
        """By the positions held when it fell due."""
        held = {agent: each.position for agent, each in book.ledgers.items()}
        for entry in self._journal.entries(payment.at, symbol=book.symbol):
            held[entry.agent] -= entry.quantity
        held = {agent: position for agent, position in held.items() if position}
        if total(held.values()):
            shares = split(payment.amount, held)
        else:
            shares = {HOUSE: payment.amount} if self._is_traded(book) else {}
        for agent, cash in shares.items():
            book.post(replace(book.entry(agent, "funding", ZERO, payment.at), cash=cash))
        book.funded_until = payment.at

    def _check_stops(self, books: dict[str, Book]) -> None:
        """Finds those that were cancelled on the venue or fired unfilled, and has old ones renewed."""
        if not any(book.stops for book in books.values()):
            return
        self._listed_at = now = self._clock.now()
        try:
            resting = self._venue.resting_stops()
        except GatewayError:
            return  # the next listing will do
        for book in books.values():
            for stop in [*book.stops]:
                stop.obsolete |= now - stop.sent_at > _STOP_LIFE_SECONDS
                if stop.venue_id not in resting and not book.order:
                    with suppress(GatewayError):
                        self._convergence.orders.follow(book, stop)

    def _explain(self, book: Book, theirs: Decimal) -> None:
        self._convergence.catch_up(book, every_stop=True)
        if not (change := theirs - book.net):
            return
        since = book.agreed_at or book.funded_until
        listed = self._convergence.orders.unexplained_trades(book, since)
        # Trades that add up to the difference show that both reads were whole. The listing starts a little early.
        for trades in (listed, [each for each in listed if each.at >= since]):
            traded = total(each.quantity * each.side for each in trades)
            if traded == change or (book.instrument.spot and traded < change < 0):
                break
        else:
            return
        if change * book.net < 0:
            closing = [each for each in trades if each.side == side(change)]
            book.post_outside(min(change, -book.net, key=abs), closing)
            book.outside_trades = {
                id: at for id, at in book.outside_trades.items() if at > since - 2 * CLOCK_SKEW_SECONDS
            } | {each.id: each.at for each in trades}
        book.disputed = theirs != book.net
        self._journal.save(book)
        self._book_liquidation_fee(book)

    def _book_liquidation_fee(self, book: Book) -> None:
        """It is listed apart from the trades, so each reconciliation asks again for an hour or so.

        A later liquidation's fee is left for when its trades have been booked.
        """
        if not (close := book.outside_close):
            return
        now = self._clock.now()
        with suppress(GatewayError):
            listed = self._venue.liquidation_fee(book.symbol, close.since, close.until + CLOCK_SKEW_SECONDS)
            if (more := listed - close.fee) > 0:
                close.fee += more
                for agent, fee in split(more, close.shares).items():
                    book.post(replace(book.entry(agent, "outside", ZERO, now), cash=-fee, fee=fee))
            if book.agreed_at - close.until > _HOUR_SECONDS:
                book.outside_close = None

    def _agree(self, book: Book) -> None:
        self._inquiries.pop(book.symbol, None)
        # It need not be exact, and each change costs a write.
        if book.disputed or self._clock.now() - book.agreed_at > _HOUR_SECONDS:
            book.agreed_at, book.disputed = self._clock.now(), False
        position = self._venue.last_positions.get(book.symbol)
        for agent, ledger in book.ledgers.items():
            limit = position.liquidation_price if position and ledger.position * book.net > 0 else None
            if ledger.just_entered and limit and ledger.stop and (limit - ledger.stop) * book.net >= 0:
                book.close_agents([agent], -book.net, "its stop is beyond the liquidation price")
                book.new_events.append(
                    ("refused", f"{agent} is closed: it would be liquidated at {limit:f}, before its stop.")
                )
            ledger.just_entered = False

    def _held(self, books: dict[str, Book]) -> dict[str, Decimal]:
        if not self._venue.spot:
            return {symbol: position.quantity for symbol, position in self._venue.positions().items()}
        # Coins beyond the books are the owner's, and are never sold.
        coins = self._venue.balances()
        return {
            symbol: min(coins.get(book.instrument.base, ZERO), book.net) for symbol, book in books.items()
        }
