"""An order's life: stored, sent once, looked up until it is final, then booked once with all its trades."""

from contextlib import suppress

from daemon.floor.gateway.book import Backoff, Book, Order, Trade, total
from daemon.floor.gateway.client import NoSuchOrderError, RefusedError
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import GatewayError
from daemon.floor.gateway.venue import Progress, Venue
from forven_core.clock import Clock

_DOUBTS_NEEDED = 5
_DOUBTS_DESPITE_TRADES = 30


class Orders:
    """Each method raises GatewayError, saying why, when it cannot finish. Calling it again is safe."""

    def __init__(self, venue: Venue, journal: Journal, clock: Clock, patience_seconds: float) -> None:
        self._venue, self._journal, self._clock, self._patience = venue, journal, clock, patience_seconds

    def send(self, book: Book, order: Order) -> Progress | None:
        self._venue.client.check_not_paused()
        order.client_id, order.sent_at = self._venue.new_client_id(), self._clock.now()
        if order.is_stop:
            book.stop = order
        else:
            book.order = order
        self._journal.save(book)
        try:
            progress = self._venue.place(book.instrument, order)
        except RefusedError as error:
            book.new_events.append(
                ("rejected", f"{'A stop' if order.is_stop else 'An order'} failed. {error}")
            )
            self._fail(book, order, str(error))
            return None
        except GatewayError:
            return None  # it may have arrived, which only `follow` can find out
        if progress:
            order.venue_id = progress.venue_id
        return progress

    def follow(
        self, book: Book, order: Order, progress: Progress | None = None, *, cancel: bool = False
    ) -> None:
        """Books the order if it is over. Only an untouched stop may stay open, and not with `cancel`."""
        try:
            if progress is None or not progress.done:
                progress = self._look_up(book, order)
            if not progress.done and (cancel or not order.is_stop or progress.filled):
                # Stored with the venue's id, which may be the only way to find it afterwards. Where nothing
                # can be stored, a stop that could not be replaced thus stays in place.
                order.cancelled_at = self._clock.now()
                self._journal.save(book)
                with suppress(GatewayError):  # more may fill meanwhile, so only the next read counts
                    self._venue.cancel(book.instrument, order)
                if not (progress := self._look_up(book, order)).done:
                    raise GatewayError(f"Order {order.client_id} is being cancelled.")
        except NoSuchOrderError:
            self._give_up_when_sure(book, order)
            return
        if progress.done:
            self._book(book, order, progress, cancel)

    def _look_up(self, book: Book, order: Order) -> Progress:
        progress = self._venue.look_up(book.instrument, order)
        order.venue_id, order.denials = order.venue_id or progress.venue_id, []
        return progress

    def _book(self, book: Book, order: Order, progress: Progress, cancelled: bool) -> None:
        expected = abs(order.quantity) if progress.filled is None else progress.filled
        trades = self._venue.trades(book.instrument, order.sent_at, progress.venue_id) if expected else []
        if (missing := expected - total(trade.quantity for trade in trades)) > 0:
            if not self._doubted_enough(order.shortfalls):
                raise GatewayError(f"The trades of order {order.client_id} are not all listed yet.")
            if progress.filled is not None:  # venues drop old trades before they drop the order
                price = progress.price or order.price
                fee = missing * price * book.instrument.fee_rate
                trades.append(
                    Trade(progress.venue_id, self._clock.now(), missing, price, fee, estimated=True)
                )
        order.venue_id = progress.venue_id
        if not trades:
            if cancelled:
                self._finish(book, order, "Cancelled.")
            else:
                self._fail(book, order, "The venue ended an order unfilled.")
            return
        book.post_trades(order, trades)
        filled = total(trade.quantity for trade in trades)
        if order.is_stop:
            book.new_events.append(
                ("stop", f"The venue's stop closed {filled:f} for {', '.join(order.shares)}.")
            )
        else:
            book.order_backoff = Backoff()
        self._finish(book, order, f"Filled {filled:f}.")

    def _give_up_when_sure(self, book: Book, order: Order) -> None:
        """Only once the request has expired, and the account shows no trade that could be this order's."""
        if not self._doubted_enough(order.denials):
            raise GatewayError(f"The outcome of order {order.client_id} is unknown.")
        # Trades made by hand look the same, and must not bar exits for ever. `reconcile` reports them.
        if len(order.denials) < _DOUBTS_DESPITE_TRADES:
            for trade in self._venue.trades(book.instrument, order.sent_at):
                if not self._journal.has_booked(book.symbol, trade.venue_id):
                    raise GatewayError(
                        f"Order {order.client_id} is not found, but there are unexplained trades."
                    )
        self._fail(book, order, "An order never reached the venue.")

    def _doubted_enough(self, times: list[float]) -> bool:
        now = self._clock.now()
        if not times or now - times[-1] >= 1:
            times.append(now)
        return len(times) >= _DOUBTS_NEEDED and now - times[0] >= self._patience

    def _fail(self, book: Book, order: Order, reason: str) -> None:
        (book.stop_backoff if order.is_stop else book.order_backoff).fail(self._clock.now(), reason)
        self._finish(book, order, reason)

    def _finish(self, book: Book, order: Order, outcome: str) -> None:
        if order.is_stop:
            book.stop = None
        else:
            book.order = None
        book.new_outcomes.append((order, outcome))
        self._journal.save(book)
