"""Moves each book toward its goals, as far as the venue allows right now."""

from decimal import Decimal

from daemon.floor.gateway import netting
from daemon.floor.gateway.book import Backoff, Book, Order
from daemon.floor.gateway.guard import Guard
from daemon.floor.gateway.instrument import exact
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.orders import Orders
from daemon.floor.gateway.records import HOUSE, GatewayError
from daemon.floor.gateway.venue import Progress, Venue
from forven_core.clock import Clock
from forven_core.config.floor import FloorConfig

_ROUNDS = 6
_FRESH_SECONDS = 5
_NEAR = Decimal("0.02")


class Convergence:
    def __init__(
        self, venue: Venue, journal: Journal, guard: Guard, clock: Clock, config: FloorConfig
    ) -> None:
        self._venue, self._journal, self._guard, self._clock = venue, journal, guard, clock
        self._orders = Orders(venue, journal, clock, config.unknown_order_seconds)
        self._entry_slippage = exact(config.entry_slippage_bps) / 10_000

    def run(self, books: dict[str, Book]) -> None:
        """Every symbol's order goes out before any is followed up."""
        active = [book for book in books.values() if book.order or book.stop or unfinished(book)]
        for _ in range(_ROUNDS):
            replies: dict[str, Progress | None] = {}
            problems: dict[str, str] = {}
            for book in active:
                try:
                    replies[book.symbol] = self._trade(book, books)
                except GatewayError as error:
                    problems[book.symbol] = str(error)
            for book in active:
                try:
                    self.catch_up(book, replies.get(book.symbol))
                    self._protect(book)
                except GatewayError as error:
                    problems[book.symbol] = str(error)
                book.problem = problems.get(book.symbol, "")
            active = [book for book in active if not book.problem and self._may_trade(book)]
        self._journal.save(*books.values())

    def catch_up(self, book: Book, reply: Progress | None = None) -> None:
        """Books what the venue has done. The order goes first, since the stop closes what it left."""
        self._venue.markets()
        if book.order:
            self._orders.follow(book, book.order, reply)
        if book.stop:
            self._orders.follow(book, book.stop)

    def reprice(self, book: Book, mark: Decimal | None = None) -> None:
        """At a mark that the venue has just given, or else at its quote."""
        book.price, book.priced_at = mark or self._venue.price(book.symbol), self._clock.now()
        book.venue_price = book.price

    def _may_trade(self, book: Book) -> bool:
        return not book.order and self._clock.now() >= book.order_backoff.until and netting.has_work(book)

    def _trade(self, book: Book, books: dict[str, Book]) -> Progress | None:
        if not self._may_trade(book):
            return None
        book.instrument = self._venue.instrument(book.symbol)
        self._check_price(book)
        if book.stop:
            self._keep_clear_of(book, book.stop)
        self._guard.screen(book, books)
        netting.cross(book, self._clock.now())
        order = netting.net_order(book, self._entry_slippage, self._clock.now())
        return self._orders.send(book, order) if order else None

    def _check_price(self, book: Book) -> None:
        """Ceilings are judged at the caller's price, so for an entry it must be near one that the venue gave."""
        far = abs(book.price - book.venue_price) > _NEAR * book.price
        doubted = [each for each in book.ledgers.values() if far and each.adds_risk]
        if doubted or book.order_backoff.failures or self._clock.now() - book.priced_at > _FRESH_SECONDS:
            try:
                self.reprice(book)
            except GatewayError as error:  # an exit at an old price is better than none
                for ledger in doubted:
                    ledger.refuse(f"Its price could not be checked. {error}")

    def _keep_clear_of(self, book: Book, stop: Order) -> None:
        """Sees to it that the stop and the next order cannot both close the same quantity."""
        net = book.net
        # A reduce-only stop for everything leaves a reduce-only exit nothing to close twice.
        whole = stop.reduce_only and stop.quantity == -net
        if whole and netting.only_shrinks(book):
            return
        exits = any(each.closing * net < 0 for agent, each in book.ledgers.items() if agent != HOUSE)
        in_the_way = (exits or netting.only_shrinks(book)) and not netting.spares(book, stop)
        self._orders.follow(book, stop, cancel=not whole and in_the_way)

    def _protect(self, book: Book) -> None:
        if book.stop and not _protected(book):
            self._orders.follow(book, book.stop, cancel=True)
        wanted = netting.protective_stop(book)
        if book.stop or not wanted or self._clock.now() < book.stop_backoff.until:
            return
        if self._may_trade(book) and all(book.ledgers[agent].goal == 0 for agent in wanted.shares):
            return  # the next round closes what it would cover
        if self._orders.send(book, wanted):
            book.stop_backoff = Backoff()
        elif book.stop:
            self._orders.follow(book, wanted)
        else:
            self._close_if_past(book, wanted)

    def _close_if_past(self, book: Book, refused_stop: Order) -> None:
        """Venues refuse a stop that the price has passed, each in its own words."""
        self.reprice(book)
        if (book.price - refused_stop.price) * refused_stop.quantity >= 0:
            book.close_agents(refused_stop.shares, refused_stop.quantity, "stop")


def unfinished(book: Book) -> str:
    """What stands between a book and its goals; empty when nothing does."""
    if book.problem:
        return book.problem
    if book.order or netting.has_work(book):
        return book.order_backoff.reason or "An order is due."
    if not _protected(book):
        return f"The stop is not in place. {book.stop_backoff.reason}".strip()
    return ""


def _protected(book: Book) -> bool:
    wanted, resting = netting.protective_stop(book), book.stop
    if wanted is None or resting is None:
        return wanted is resting
    return (wanted.quantity, wanted.price, set(wanted.shares)) == (
        resting.quantity,
        resting.price,
        set(resting.shares),
    )
