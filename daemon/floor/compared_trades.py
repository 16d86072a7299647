"""Closed trades in one form, whether a backtest, an agent or a venue made them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from daemon.floor.gateway.records import Entry


class ComparedTrade(NamedTuple):
    side: int
    entry_time: int  # these two are the opening stamps of bars
    exit_time: int
    weight: float  # its value at entry, over the account's equity
    entry_price: float
    exit_price: float
    fee_rate: float
    funding: float  # received, for each unit held

    @property
    def net_return(self) -> float:
        move = self.side * (self.exit_price - self.entry_price)
        fee = self.fee_rate * (self.entry_price + self.exit_price)
        return self.weight * (move - fee + self.funding) / self.entry_price


def simulated(trade: Mapping[str, Any], equity: float, fee_rate: float) -> ComparedTrade:
    """From a backtest's or an agent's trade. Its funding is whatever its prices and fees leave unexplained."""
    weight = trade["quantity"] * trade["entry_price"] / equity
    prices = trade["entry_price"], trade["exit_price"]
    trip = ComparedTrade(_side(trade), trade["entry_time"], trade["exit_time"], weight, *prices, fee_rate, 0)
    return trip._replace(funding=(trade["net_return"] - trip.net_return) / weight * trip.entry_price)


@dataclass
class _Open:
    side: int
    entry_time: int
    held: float = 0
    quantity: float = 0
    entry_value: float = 0
    exit_value: float = 0
    fees: float = 0
    funding: float = 0


class RealTrips:
    """Follows an agent's ledger in one symbol from flat to flat. `equities` has its equity at each entry."""

    def __init__(self, equities: Mapping[int, float], bar_seconds: int, offset: int) -> None:
        self._equities, self._bar_seconds, self._offset = equities, bar_seconds, offset
        self._open: _Open | None = None
        self.closed: list[ComparedTrade] = []

    def follow(self, entries: Sequence[Entry], rolls: Mapping[int, float]) -> None:
        """`rolls` has the price at each time when a trade ended and the next began on the same side.

        The gateway trades only the difference then, so the trade is taken as closed and opened again at no cost.
        """
        due = sorted(rolls.items())
        for entry in entries:
            while due and due[0][0] <= entry.at:
                self._roll(*due.pop(0))
            if entry.kind != "funding":
                self._fill(entry.at, float(entry.quantity), float(entry.price), float(entry.fee))
            elif self._open:
                self._open.funding += float(entry.cash)
        for time, price in due:
            self._roll(time, price)

    def _roll(self, time: int, price: float) -> None:
        if trip := self._open:
            held = trip.side * trip.held
            self._fill(time, -held, price, 0)
            self._fill(time, held, price, 0)

    def _fill(self, at: float, quantity: float, price: float, fee: float) -> None:
        bar = int(at - (at - self._offset) % self._bar_seconds)
        left = size = abs(quantity)
        if (trip := self._open) and trip.side * quantity < 0:
            closing = min(size, trip.held)
            trip.held -= closing
            trip.exit_value += closing * price
            trip.fees += fee * closing / size
            left -= closing
            if trip.held <= 1e-9 * trip.quantity:
                self._close(trip, bar)
        if left > 1e-9 * size:
            trip = self._open = self._open or _Open(1 if quantity > 0 else -1, bar)
            trip.held += left
            trip.quantity += left
            trip.entry_value += left * price
            trip.fees += fee * left / size

    def _close(self, trip: _Open, bar: int) -> None:
        self._open = None
        if not self._equities:
            return
        equity = self._equities[min(self._equities, key=lambda time: abs(time - trip.entry_time))]
        self.closed.append(
            ComparedTrade(
                trip.side,
                trip.entry_time,
                bar,
                trip.entry_value / equity,
                trip.entry_value / trip.quantity,
                trip.exit_value / trip.quantity,
                trip.fees / (trip.entry_value + trip.exit_value),
                trip.funding / trip.quantity,
            )
        )


def _side(trade: Mapping[str, Any]) -> int:
    return 1 if trade["side"] == "long" else -1
