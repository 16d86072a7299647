"""An order's life: stored, sent once, looked up until it is final, then booked once with all its trades."""

from contextlib import suppress
from decimal import Decimal

from daemon.floor.gateway.book import Backoff, Book, VenueOrder, VenueTrade, side, total
from daemon.floor.gateway.client import NoSuchOrderError, RateLimitError, VenueRefusedError
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import ZERO, GatewayError
from daemon.floor.gateway.venue import OrderProgress, Venue
from forven_core.clock import Clock

_DOUBTS_NEEDED = 5
_DOUBTS_DESPITE_TRADES = 30
_LONGEST_ENTRY_PAUSE_SECONDS, _LONGEST_EXIT_PAUSE_SECONDS = 30, 4


class Orders:
    """Each method raises GatewayError, saying why, when it cannot finish. Calling it again is safe."""

    def __init__(self, venue: Venue, journal: Journal, clock: Clock, patience_seconds: float) -> None:
        self._venue, self._journal, self._clock, self._patience = venue, journal, clock, patience_seconds

    def send(self, book: Book, order: VenueOrder) -> OrderProgress | None:
        self._venue.client.check_not_banned()
        order.client_id, order.sent_at = self._venue.new_client_id(), self._clock.now()
        book.ordered_at = order.sent_at
        if order.is_stop:
            book.stops.append(order)
        else:
            book.order = order
        self._journal.save(book)
        try:
            progress = self._venue.place(book.instrument, order)
        except VenueRefusedError as error:
            if str(error) != _backoff(book, order).reason:
                what = "A stop" if order.is_stop else "An order"
                book.new_events.append(("rejected", f"{what} failed. {error}"))
            limited = isinstance(error, RateLimitError)
            book.stop_refusals += order.is_stop and not limited
            self._fail(book, order, str(error), brief=limited)
            return None
        except GatewayError:
            return None  # it may have arrived, which only `follow` can find out
        if progress:
            order.venue_id = progress.venue_id
        return progress

    def follow(
        self, book: Book, order: VenueOrder, progress: OrderProgress | None = None, *, cancel: bool = False
    ) -> None:
        """Books the order if it is over. Only an untouched stop may stay open, and not with `cancel`."""
        try:
            if not cancel and (progress is None or not progress.done):
                progress = self._look_up(book, order)
            if progress is None or (not progress.done and (not order.is_stop or progress.filled)):
                progress = self._cancel(book, order)
        except NoSuchOrderError:
            self._give_up_when_sure(book, order)
            return
        if progress.done:
            self._book(book, order, progress)

    def unexplained_trades(self, book: Book, since: float) -> list[VenueTrade]:
        """Those that belong to no order of the gateway's, and have not been booked."""
        open_ids = {each.venue_id for each in (book.order, *book.stops) if each}
        return [
            trade
            for trade in self._venue.trades(book.instrument, since)
            if trade.venue_id not in open_ids
            and trade.id not in book.outside_trades
            and not self._journal.rows.has_filled(book.symbol, trade.venue_id)
        ]

    def _cancel(self, book: Book, order: VenueOrder) -> OrderProgress:
        # Stored with the venue's id, which may be the only way to find it afterwards. Where nothing
        # can be stored, a stop that could not be replaced thus stays in place.
        order.cancelled_at = self._clock.now()
        self._journal.save(book)
        if order.is_stop and not book.net and self._venue.cancels_stops_when_flat:
            with suppress(GatewayError):  # a cancel would fail, and the look-up be needed all the same
                if (found := self._look_up(book, order)).done:
                    return found
        try:
            progress = self._venue.cancel(book.instrument, order)
        except GatewayError as error:
            progress = None
            order.ended |= isinstance(error, NoSuchOrderError) and bool(order.venue_id)
        if progress is None or not progress.done:  # more may have filled meanwhile
            progress = self._look_up(book, order)
        if not progress.done:
            raise GatewayError(f"Order {order.client_id} is being cancelled.")
        return progress

    def _look_up(self, book: Book, order: VenueOrder) -> OrderProgress:
        progress = self._venue.look_up(book.instrument, order)
        order.venue_id, order.denials = order.venue_id or progress.venue_id, []
        order.ended = progress.done
        return progress

    def _book(self, book: Book, order: VenueOrder, progress: OrderProgress) -> None:
        expected = abs(order.quantity) if progress.filled is None else progress.filled
        since = max(order.sent_at, progress.ended_at if order.is_stop else 0)
        listed = self._venue.trades(book.instrument, since, progress.venue_id) if expected else []
        trades = [each for each in listed if each.id not in book.outside_trades]
        missing = expected - total(trade.quantity for trade in listed)
        if missing > 0 and progress.filled is None and not book.instrument.spot:
            known = [*trades, *self.unexplained_trades(book, book.agreed_at or order.sent_at)]
            unlisted = self._held(book) - book.net - total(each.quantity * each.side for each in known)
            missing = min(missing, unlisted * side(order.quantity))
        if missing > 0:
            if not self._doubted_enough(order.shortfalls):
                raise GatewayError(f"The trades of order {order.client_id} are not all listed yet.")
            # Venues drop old trades before they drop the order. While newer ones are listed, a fill that
            # the venue never stated was some other order's.
            if progress.filled is not None or not self._venue.trades(book.instrument, since):
                price = progress.price or order.price
                fee = missing * price * book.instrument.fee_rate
                trades.append(
                    VenueTrade(progress.venue_id, self._clock.now(), missing, price, fee, estimated=True)
                )
        order.venue_id = progress.venue_id
        if not trades:
            if order.is_stop and order.cancelled_at:
                self._finish(book, order, "Cancelled.")
            else:
                self._fail(book, order, "The venue ended an order unfilled.")
            return
        book.post_trades(order, trades)
        if order.cut:
            book.refuse_entries(order.cut)
        filled = total(trade.quantity for trade in trades)
        if order.is_stop:
            book.new_events.append(
                ("stop", f"The venue's stop closed {filled:f} for {', '.join(order.shares)}.")
            )
        else:
            book.order_backoff = Backoff()
        self._finish(book, order, f"Filled {filled:f}.")

    def _held(self, book: Book) -> Decimal:
        position = self._venue.positions().get(book.symbol)
        return position.quantity if position else ZERO

    def _give_up_when_sure(self, book: Book, order: VenueOrder) -> None:
        """Only once the request has expired, and the account shows no trade that could be this order's."""
        # Binance does not find every old stop. A second that can only reduce is safer than none.
        order.obsolete |= order.is_stop and order.reduce_only
        lost_stop = order.obsolete and bool(order.venue_id)
        unfilled = lost_stop and order.ended and self._held(book) == book.net
        if not unfilled and not self._doubted_enough(order.denials):
            raise GatewayError(f"The outcome of order {order.client_id} is unknown.")
        if lost_stop:  # if it fired, its trades are booked as any others that the position shows
            if not order.ended:
                with suppress(NoSuchOrderError):
                    self._venue.cancel(book.instrument, order)
            self._finish(book, order, "Cancelled.")
            return
        if self.unexplained_trades(book, order.sent_at):
            # Trades made by hand look the same, and must not bar exits for ever.
            if len(order.denials) < _DOUBTS_DESPITE_TRADES:
                raise GatewayError(f"Order {order.client_id} is not found, but there are unexplained trades.")
            book.disputed = True
        book.new_events.append(("rejected", f"Order {order.client_id} is not found on the venue."))
        self._fail(book, order, "An order never reached the venue.")

    def _doubted_enough(self, times: list[float]) -> bool:
        now = self._clock.now()
        if not times or now - times[-1] >= 1:
            times.append(now)
        return len(times) >= _DOUBTS_NEEDED and now - times[0] >= self._patience

    def _fail(self, book: Book, order: VenueOrder, reason: str, *, brief: bool = False) -> None:
        longest = _LONGEST_ENTRY_PAUSE_SECONDS if order.limit else _LONGEST_EXIT_PAUSE_SECONDS
        _backoff(book, order).fail(self._clock.now(), reason, 1 if brief else longest)
        self._finish(book, order, reason)

    def _finish(self, book: Book, order: VenueOrder, outcome: str) -> None:
        if order.is_stop:
            book.stops.remove(order)
        else:
            book.order = None
        book.new_outcomes.append((order, outcome))
        self._journal.save(book)


def _backoff(book: Book, order: VenueOrder) -> Backoff:
    return book.stop_backoff if order.is_stop else book.order_backoff
