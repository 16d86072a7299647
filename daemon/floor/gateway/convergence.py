"""Moves each book toward its goals, as far as the venue allows right now."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from daemon.floor.gateway import netting
from daemon.floor.gateway.book import Backoff, Book, VenueOrder, serve, side, total
from daemon.floor.gateway.checkup import Checkup
from daemon.floor.gateway.guard import Guard
from daemon.floor.gateway.instrument import exact
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.orders import Orders
from daemon.floor.gateway.records import ZERO, GatewayError
from daemon.floor.gateway.venue import OrderProgress, Venue
from forven_core.clock import Clock
from forven_core.config.floor import FloorConfig

_ROUNDS = 6
_FRESH_SECONDS = 5
_RELOAD_SECONDS = 30
_STOP_REFUSALS = 3
_NEAR, _FAR = Decimal("0.02"), Decimal("0.5")
_RETRY_SHARE = 0.75  # of the rate limit


class Convergence:
    def __init__(
        self,
        venue: Venue,
        journal: Journal,
        guard: Guard,
        checkup: Checkup,
        clock: Clock,
        config: FloorConfig,
    ) -> None:
        self._venue, self._journal, self._guard, self._clock = venue, journal, guard, clock
        self._checkup = checkup
        self.orders = Orders(venue, journal, clock, config.unknown_order_seconds)
        self._entry_slippage = exact(config.entry_slippage_bps) / 10_000
        self._depth_check_value = exact(config.depth_check_value)

    def run(self, books: dict[str, Book]) -> bool:
        """Every symbol's order goes out before any is followed up, exits first. False if nothing was due."""
        active = sorted((each for each in books.values() if self._is_due(each)), key=lambda b: not b.exiting)
        busy = bool(active)
        for _ in range(_ROUNDS):
            replies: dict[str, OrderProgress | None] = {}
            problems: dict[str, str] = {}
            for book in active:
                try:
                    replies[book.symbol] = self._trade(book, books)
                except GatewayError as error:
                    problems[book.symbol] = str(error)
            for book in active:
                failure = _attempt(partial(self.catch_up, book, replies.get(book.symbol)))
                failure = _attempt(partial(self._protect, book)) or failure
                book.problem = failure or problems.get(book.symbol, "")
                if not book.order and not netting.has_work(book):
                    book.order_backoff = Backoff()
            active = [book for book in active if not book.problem and self._may_trade(book)]
        self._journal.save(*books.values())
        return busy

    def catch_up(self, book: Book, reply: OrderProgress | None = None, *, every_stop: bool = False) -> None:
        """Books what the venue has done. The order goes first, since a stop closes what it left."""
        self._venue.markets()
        if book.order:
            self.orders.follow(book, book.order, reply)
        doubtful = [each for each in book.stops if every_stop or each.ended or not each.venue_id]
        _attempt_all([partial(self.orders.follow, book, stop) for stop in doubtful])

    def reprice(self, book: Book, mark: Decimal | None = None) -> None:
        """At a mark that the venue has just given, or else at its quote."""
        book.price, book.priced_at = mark or self._venue.price(book.symbol), self._clock.now()
        book.venue_price = book.price

    def _is_due(self, book: Book) -> bool:
        """Near the rate limit, only an exit or a missing stop is tried again after a failure."""
        if book.problem and not book.exiting and not self._venue.client.has_room(_RETRY_SHARE):
            return bool(netting.compare_stops(book)[0])
        return bool(unfinished(book))

    def _may_trade(self, book: Book) -> bool:
        return not book.order and self._clock.now() >= book.order_backoff.until and netting.has_work(book)

    def _trade(self, book: Book, books: dict[str, Book]) -> OrderProgress | None:
        if not self._may_trade(book):
            return None
        self._guard.close_offsets(book)
        self._refresh_instrument(book, book.order_backoff)
        self._prepare_entries(book, books)
        self._check_price(book)
        self._keep_clear_of_stops(book)
        self._guard.screen(book, books)
        if not book.exiting and self._guard.awaits_room(book, books):
            return None
        netting.cross(book, self._clock.now())
        order = netting.net_order(book, self._entry_slippage, self._clock.now())
        return self.orders.send(book, order) if order and self._fit_depth(book, order) else None

    def _fit_depth(self, book: Book, order: VenueOrder) -> bool:
        """Cuts an entry to what the order book holds within its limit. False if that is too little for an order.

        A small entry does not wait for the book, unless an order for it has gone already and fallen short.
        """
        stated = max(book.ledgers[agent].stated_at for agent in order.shares)
        is_large = abs(order.quantity) * book.price >= self._depth_check_value
        is_retry = book.ordered_at >= stated and any(book.ledgers[agent].kept for agent in order.shares)
        if not order.limit or not (is_large or is_retry):
            return True
        try:
            depth = self._venue.order_book(book.instrument).depth(
                way := side(order.quantity), float(order.limit)
            )
        except GatewayError:
            return True  # its limit still holds
        if depth >= float(abs(order.quantity)):
            return True
        order.cut = (
            f"The order book had only {depth:g} within {float(self._entry_slippage):.2%} of {book.price:f}."
        )
        order.quantity = book.instrument.floor(way * exact(round(depth, 10)))
        order.shares = serve(order.quantity, order.shares)
        if not (fits := book.instrument.tradable(order.quantity, book.price)):
            book.refuse_entries(order.cut)
        return fits

    def _refresh_instrument(self, book: Book, backoff: Backoff) -> None:
        if backoff.failures:  # the venue may have changed a step or a minimum
            self._venue.reload_markets(_RELOAD_SECONDS)
        book.instrument = self._venue.instrument(book.symbol)

    def _check_price(self, book: Book) -> None:
        """Ceilings are judged at the caller's price, so for an entry it must be near one that the venue gave."""
        given = (book.venue_price, self._venue.last_prices.get(book.symbol, ZERO))
        far = all(abs(book.price - each) > _NEAR * book.price for each in given)
        doubted = [each for each in book.ledgers.values() if far and each.adds_risk]
        if doubted or book.order_backoff.failures or self._clock.now() - book.priced_at > _FRESH_SECONDS:
            try:
                self.reprice(book)
            except GatewayError as error:  # an exit at an old price is better than none
                for ledger in doubted:
                    ledger.refuse(f"Its price could not be checked. {error}")

    def _prepare_entries(self, book: Book, books: dict[str, Book]) -> None:
        """An entry waits for the account's checks and for the rate limit, unless an exit would wait with it."""
        if not any(each.adds_risk for each in book.ledgers.values()):
            return
        try:
            self._venue.client.check_not_paused()
            self._checkup.prepare(book.symbol, _needs_margin(book, books))
        except GatewayError as error:
            self._guard.screen(book, books)
            adding = [each for each in book.ledgers.values() if each.adds_risk]
            if adding and not book.exiting:
                raise
            for ledger in adding:
                ledger.refuse(str(error))
        self._journal.note_sub_account(self._venue.sub_account)

    def _keep_clear_of_stops(self, book: Book) -> None:
        """Sees to it that a stop and the next order do not both close the same quantity."""
        spot = book.instrument.spot
        for stop in [*book.stops]:
            if netting.wants(book).keys().isdisjoint(stop.shares) or netting.cannot_close_twice(book, stop):
                continue
            covered = [book.ledgers[agent] for agent in stop.shares]
            # A spot stop locks its coins. Any other stays for as long as it protects something that is kept.
            cancel = any(each.closing for each in covered) if spot else not any(each.kept for each in covered)
            try:
                self.orders.follow(book, stop, cancel=cancel)
            except GatewayError:
                if spot or stop.ended or not book.exiting:
                    raise

    def _protect(self, book: Book) -> None:
        """New stops are placed before the old are cancelled, except on spot, where both need the same coins."""
        missing, surplus = netting.compare_stops(book)
        if book.instrument.spot:
            if book.order:
                return
            self._cancel_stops(book, surplus)
        if missing:
            self._refresh_instrument(book, book.stop_backoff)
            for stop in netting.compare_stops(book)[0]:
                self._place_stop(book, stop)
        for _ in range(2):  # an old one may turn out to have fired, which leaves a new one with no purpose
            missing, surplus = netting.compare_stops(book)
            if missing or any(each.counts and not each.venue_id for each in book.stops):
                surplus = [each for each in surplus if not netting.still_protects(book, each)]
            if not book.order:
                self._cancel_stops(book, surplus)
        if not missing:
            book.stop_backoff, book.stop_refusals = Backoff(), 0

    def _cancel_stops(self, book: Book, stops: list[VenueOrder]) -> None:
        _attempt_all([partial(self.orders.follow, book, stop, cancel=True) for stop in stops])

    def _place_stop(self, book: Book, stop: VenueOrder) -> None:
        if self._clock.now() < book.stop_backoff.until:
            return
        if self._may_trade(book) and not any(book.ledgers[agent].goal for agent in stop.shares):
            return  # the next round closes what it would cover
        if self.orders.send(book, stop):
            return
        if stop in book.stops:
            book.stop_backoff.fail(self._clock.now(), "A stop's outcome is unknown.", _FRESH_SECONDS)
            self.orders.follow(book, stop)
            return
        # Venues refuse a stop that the price has passed, each in its own words.
        self.reprice(book)
        if (book.price - stop.price) * stop.quantity >= 0:
            book.close_agents(stop.shares, stop.quantity, "stop")
        elif book.stop_refusals >= _STOP_REFUSALS:
            if abs(stop.price / book.price - 1) > _FAR:  # venues take no order so far away, but may later
                book.stop_backoff.until = self._clock.now() + _RELOAD_SECONDS
                return
            resting = total(each.quantity for each in book.stops if netting.still_protects(book, each))
            if abs(resting) < abs(total(each.quantity for each in netting.protective_stops(book))):
                book.close_agents(stop.shares, stop.quantity, "the venue refuses its stop")


def unfinished(book: Book) -> str:
    """What stands between a book and its goals; empty when nothing does."""
    if book.problem:
        return book.problem
    if book.order or netting.has_work(book):
        return book.order_backoff.reason or "An order is due."
    if any(each.ended for each in book.stops):
        return "A stop has ended, and is not booked yet."
    if any(netting.compare_stops(book)) or not all(each.venue_id for each in book.stops):
        return f"A stop is not in place. {book.stop_backoff.reason}".strip()
    return ""


def _needs_margin(book: Book, books: dict[str, Book]) -> bool:
    """Whether an entry's stop must be compared with the liquidation price before it goes.

    One of an agent's several positions is checked after its fill instead, since waiting would unbalance the rest.
    """
    return any(
        ledger.adds_risk
        and ledger.stops.get(side(ledger.goal))
        and sum(bool(each.ledgers[agent].goal) for each in books.values() if agent in each.ledgers) == 1
        for agent, ledger in book.ledgers.items()
    )


def _attempt(step: Callable[[], None]) -> str:
    try:
        step()
    except GatewayError as error:
        return str(error)
    return ""


def _attempt_all(steps: list[partial[None]]) -> None:
    """One that fails keeps no other from being tried."""
    if failures := [failure for step in steps if (failure := _attempt(step))]:
        raise GatewayError(failures[0])
