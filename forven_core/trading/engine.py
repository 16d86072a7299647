"""One account's books, orders and risk checks, kept in C++."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cpp_ext import _kernel
from forven_core.config import Costs
from forven_core.errors import ForvenError, NotFoundError
from forven_core.trading.limits import Limits, explain
from forven_core.trading.records import Fill, Order, Position, Receipt

_SIDES = {"buy": 1, "sell": -1}


@contextmanager
def kernel_errors(doing: str, *found: object) -> Iterator[None]:
    """Turns the kernel's complaints about its arguments into errors for the user."""
    try:
        yield
    except (TypeError, ValueError) as error:
        values = f" ({', '.join(repr(each)[:40] for each in found)})" if found else ""
        cause = "it needs numbers" if isinstance(error, TypeError) else str(error)
        raise ForvenError(f"Cannot {doing}{values}: {cause}.") from None


def open_books(capital: float, costs: Costs, limits: Limits, binary: tuple[bool, bool]) -> _kernel.Engine:
    with kernel_errors("open an account", capital):
        return _kernel.Engine(
            capital, costs.rates, [getattr(limits, name) for name in Limits.model_fields], binary
        )


class ManualEngine:
    """Manual orders on the first of `markets`, and the books of all. A Trader's `engine` is one of these.

    A `time` left out is that of the latest close or quote.
    """

    def __init__(self, books: _kernel.Engine, limits: Limits, markets: tuple[str, ...]) -> None:
        self._books = books
        self.limits = limits
        self.markets = markets

    def submit_order(
        self, side: str, quantity: float, price: float | None = None, *, time: float | None = None
    ) -> Receipt:
        """A limit order, or with no price a market order, to "buy" or "sell". It fills on a later bar or quote."""
        try:
            answer = self._books.submit(_SIDES[side], quantity, price, time)
        except (KeyError, TypeError, ValueError):
            raise ForvenError(
                f"Cannot read the order {(side, quantity, price, time)!r:.120}. "
                "Give 'buy' or 'sell', then numbers for its quantity, price and time."
            ) from None
        return Receipt(True, answer) if isinstance(answer, int) else Receipt(False, None, *explain(*answer))

    def amend_order(
        self,
        order_id: int,
        quantity: float | None = None,
        price: float | None = None,
        *,
        time: float | None = None,
    ) -> Receipt:
        """Checked as a new order in the old one's place. If it is refused, the old one stands."""
        try:
            with kernel_errors("amend the order", order_id, quantity, price, time):
                check, reason = explain(*self._books.amend(order_id, quantity, price, time))
        except IndexError:
            raise _not_open(order_id) from None
        return Receipt(not check, None if check else order_id, check, reason)

    def cancel_order(self, order_id: int) -> None:
        try:
            self._books.cancel(order_id)
        except (IndexError, TypeError):
            raise _not_open(order_id) from None

    def check_orders(self, quantities: ArrayLike, prices: ArrayLike) -> NDArray[np.str_]:
        """For each limit order alone, the check that would refuse it, or "". A sale's quantity is negative."""
        with kernel_errors("check the orders"):
            return np.array(_kernel.CHECKS)[self._books.check(quantities, prices)]

    def open_orders(self) -> list[Order]:
        return [
            Order(
                each["id"],
                side_name(each["side"]),
                each["quantity"],
                None if each["market"] else each["price"],
                each["time"],
                each["reduces"],
            )
            for each in self._books.orders()
        ]

    def legs(self) -> list[Position]:
        """One for each market, flat or not."""
        holdings = ((name, *self._books.holding(leg)) for leg, name in enumerate(self.markets))
        return [
            Position(name, held, entry, mark, value, held * (mark - entry))
            for name, held, entry, mark, value in holdings
        ]

    def positions(self) -> list[Position]:
        return [leg for leg in self.legs() if leg.quantity]

    def take_fills(self) -> list[Fill]:
        """Those not yet reported."""
        return [
            Fill(time, self.markets[leg], side_name(quantity), abs(quantity), price, fee, order_id or None)
            for time, leg, quantity, price, fee, order_id in self._books.take_fills()
        ]

    def halt(self) -> None:
        """The kill switch: cancels and refuses every order but those that reduce a position."""
        self._books.halt()

    def resume(self) -> None:
        self._books.resume()

    def reset_drawdown(self) -> None:
        """Makes the present equity the peak, which lifts a drawdown block."""
        self._books.reset_drawdown()

    @property
    def halted(self) -> bool:
        return self._books.halted

    @property
    def capital(self) -> float:
        return self._books.capital

    @property
    def equity(self) -> float:
        return self._books.equity

    @property
    def pnl(self) -> float:
        """Since the start, after costs and funding. Like the figures below, it leaves out moves of capital."""
        return self._books.pnl

    @property
    def unrealized_pnl(self) -> float:
        return sum(leg.unrealized_pnl for leg in self.legs())

    @property
    def realized_pnl(self) -> float:
        return self.pnl - self.unrealized_pnl

    @property
    def fees(self) -> float:
        return self._books.fees

    @property
    def total_return(self) -> float:
        return self._books.growth - 1

    @property
    def drawdown(self) -> float:
        """Now, from the highest close."""
        return self._books.drawdown


class Engine(ManualEngine):
    """An account on one market that is given its prices by hand."""

    def __init__(
        self,
        capital: float,
        costs: Costs | None = None,
        limits: Limits | None = None,
        *,
        market: str = "",
        binary: bool = False,
    ) -> None:
        limits = limits or Limits()
        super().__init__(open_books(capital, costs or Costs(), limits, (binary, False)), limits, (market,))

    def on_bar(
        self, time: float, open: float, high: float, low: float, close: float, *, seconds: float = 0
    ) -> list[Fill]:
        """Fills what a bar that opens at `time` and lasts `seconds` allows, and marks its close."""
        with kernel_errors("use the bar", time, open, high, low, close):
            self._books.bar(time, seconds, open, high, low, close)
        return self.take_fills()

    def on_quote(self, time: float, bid: float, ask: float) -> list[Fill]:
        """Fills what a quote allows, with the spread in place of slippage, and marks its middle."""
        with kernel_errors("use the quote", time, bid, ask):
            self._books.quote(time, bid, ask)
        return self.take_fills()

    def set_capital(self, capital: float) -> None:
        """Pays in or out whatever brings equity to `capital`. Paying out cancels open entry orders."""
        with kernel_errors("set the capital", capital):
            self._books.set_capital(capital)


def side_name(quantity: float) -> str:
    return "buy" if quantity > 0 else "sell"


def _not_open(order_id: object) -> NotFoundError:
    return NotFoundError(f"Order {order_id!r:.40} is not open. It may have filled; list the open orders.")
