"""The requests that a gateway makes, in Decimal and the base coin, with each exchange's oddities evened out."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from daemon.floor.gateway.book import Order, Trade
from daemon.floor.gateway.client import ORDER_LIFE_MILLISECONDS, Client, Unpicklable
from daemon.floor.gateway.instrument import Instrument, exact, instrument_of
from daemon.floor.gateway.records import ZERO, GatewayError, Position
from forven_core.clock import Clock
from forven_core.config.floor import AccountConfig
from forven_core.errors import did_you_mean

_FINAL = ("closed", "canceled", "expired", "rejected")
_CLOCK_SKEW_SECONDS = 60
_EXIT_SLIPPAGE = "0.05"


@dataclass(frozen=True)
class Progress:
    """What a venue says of an order. `venue_id` is the id that its trades carry; `filled` is unsigned."""

    venue_id: str
    done: bool
    filled: Decimal | None  # None: only its trades can tell
    price: Decimal = ZERO


class Venue(Unpicklable):
    def __init__(
        self, name: str, account: AccountConfig, clock: Clock, environment: Mapping[str, str]
    ) -> None:
        self.name, self.account = name, account
        self.client = Client(name, account, clock, environment)
        self._exchange = self.client.exchange
        self._binance = account.exchange.startswith("binance")
        self._hyperliquid = account.exchange == "hyperliquid"

    def markets(self) -> dict[str, Any]:
        # An empty listing is not kept: ccxt asks again while it holds none.
        markets: dict[str, Any] = self.client.call(self._exchange.load_markets)
        if not markets:
            raise GatewayError(f"{self.name} listed no markets. Try again.")
        return markets

    def instrument(self, symbol: str) -> Instrument:
        if symbol not in (markets := self.markets()):
            hint = did_you_mean(symbol[:40], markets) or " Give a ccxt symbol, such as BTC/USDC:USDC."
            raise GatewayError(f"{self.name} has no market {symbol[:40]!r}.{hint}")
        return instrument_of(markets[symbol], self.account)

    def new_client_id(self) -> str:
        return ("0x" if self._binance or self._hyperliquid else "") + uuid.uuid4().hex

    def place(self, instrument: Instrument, order: Order) -> Progress | None:
        """None when the reply does not tell how the order stands."""
        params: dict[str, Any] = {"clientOrderId": order.client_id}
        kind, price = "market", None
        if order.reduce_only:
            params["reduceOnly"] = True
        if order.is_stop:
            params["stopLossPrice"] = float(order.price)
        if order.limit:
            kind, price, params["timeInForce"] = "limit", float(order.limit), "IOC"
        elif self._hyperliquid:  # Binance would read a price as an order to spend so much
            price, params["slippage"] = float(order.price), _EXIT_SLIPPAGE
        if self._hyperliquid:
            params["expiresAfter"] = self._exchange.milliseconds() + ORDER_LIFE_MILLISECONDS
        side, amount = "buy" if order.quantity > 0 else "sell", abs(order.quantity) / instrument.contract_size
        reply = self.client.call(
            lambda: self._exchange.create_order(instrument.symbol, kind, side, float(amount), price, params),
            urgent=True,
        )
        if not reply or not reply["id"]:
            return None
        if order.is_stop:
            return Progress(reply["id"], False, ZERO)
        if self._hyperliquid and "filled" in reply["info"]:
            reply["status"] = "closed"
        return _progress(reply, instrument)

    def look_up(self, instrument: Instrument, order: Order) -> Progress:
        venue_id, params = self._address(instrument, order)
        reply = self.client.call(lambda: self._exchange.fetch_order(venue_id, instrument.symbol, params))
        if self._binance and params.get("trigger"):
            # A perpetual's stop is an instruction which, when it fires, makes an order with another id.
            if actual := reply["info"].get("actualOrderId"):
                reply = self.client.call(lambda: self._exchange.fetch_order(actual, instrument.symbol))
            elif reply["status"] == "closed":
                reply["status"] = "open"
        if not reply["id"] or not reply["status"]:
            raise GatewayError(f"{self.name} sent an empty reply about order {order.client_id}.")
        if self._hyperliquid and reply["info"].get("status") == "triggered":  # to ccxt, still open
            return Progress(reply["id"], True, None)
        return _progress(reply, instrument)

    def cancel(self, instrument: Instrument, order: Order) -> None:
        venue_id, params = self._address(instrument, order)
        self.client.call(
            lambda: self._exchange.cancel_order(venue_id, instrument.symbol, params), urgent=True
        )

    def trades(self, instrument: Instrument, since: float, venue_id: str | None = None) -> list[Trade]:
        """Of one order, or of all since a time. Each comes once, however often the venue lists it."""
        start: int | None = int((since - _CLOCK_SKEW_SECONDS) * 1000)
        params = {}
        if self._binance and venue_id:
            start, params = None, {"orderId": venue_id}

        def read() -> list[Trade]:
            rows = self._exchange.fetch_my_trades(instrument.symbol, start, None, params)
            unique = {row["id"]: row for row in rows if venue_id in (None, row["order"])}
            return [self._trade(row, instrument) for row in unique.values()]

        return self.client.call(read)

    def price(self, symbol: str) -> Decimal:
        """Midway between the best bid and ask."""
        book = self.client.call(lambda: self._exchange.fetch_order_book(symbol, 5))
        if not book["bids"] or not book["asks"]:
            raise GatewayError(f"{self.name} quotes no price for {symbol}. Try again.")
        return (exact(book["bids"][0][0]) + exact(book["asks"][0][0])) / 2

    def positions(self) -> dict[str, Position]:
        """Open contracts, by symbol."""
        markets, found = self.markets(), {}
        for row in self.client.call(self._exchange.fetch_positions):
            symbol = row["symbol"]
            if row.get("hedged"):
                raise GatewayError(f"{self.name} holds {symbol} in hedge mode. Switch it to one-way mode.")
            size = exact(markets.get(symbol, {}).get("contractSize")) or 1
            if quantity := exact(row["contracts"]) * size * (-1 if row["side"] == "short" else 1):
                prices = (exact(row.get(name)) or None for name in ("markPrice", "liquidationPrice"))
                found[symbol] = Position(symbol, quantity, *prices)
        return found

    def balances(self) -> dict[str, Decimal]:
        """Totals by coin. On a perpetual account they include unrealised profit."""
        totals = self.client.call(self._exchange.fetch_balance).get("total") or {}
        return {coin: exact(total) for coin, total in totals.items()}

    def funding(self, symbol: str, after: float) -> list[tuple[float, Decimal]]:
        """One page of payments received, oldest first. Keyed by time, as Hyperliquid gives all one id."""
        rows = self.client.call(lambda: self._exchange.fetch_funding_history(symbol, int(after * 1000)))
        paid = {row["timestamp"] / 1000: exact(row["amount"]) for row in rows if row["symbol"] == symbol}
        return sorted(payment for payment in paid.items() if payment[0] > after)

    def _address(self, instrument: Instrument, order: Order) -> tuple[str | None, dict[str, Any]]:
        params: dict[str, Any] = {"trigger": True} if order.is_stop and not self._hyperliquid else {}
        if self._binance and instrument.spot:
            params = {}
        # A cancel gives a Binance spot order a new client id, so the venue's id is used once it is known.
        if order.venue_id and not self._hyperliquid:
            return order.venue_id, params
        return None, params | {"clientOrderId": order.client_id}

    def _trade(self, row: dict[str, Any], instrument: Instrument) -> Trade:
        quantity, price = exact(row["amount"]) * instrument.contract_size, exact(row["price"])
        trade = Trade(row["order"], row["timestamp"] / 1000, quantity, price)
        fee = row.get("fee") or {}
        if fee.get("currency") == self.account.currency:
            trade.fee = exact(fee["cost"])
        elif instrument.spot and fee.get("currency") == instrument.base:
            trade.base_fee = exact(fee["cost"])
        else:  # paid in a third coin, whose price is not at hand
            trade.fee, trade.estimated = quantity * price * instrument.fee_rate, True
        return trade


def _progress(reply: dict[str, Any], instrument: Instrument) -> Progress:
    filled = None if reply["filled"] is None else exact(reply["filled"]) * instrument.contract_size
    return Progress(reply["id"], reply["status"] in _FINAL, filled, exact(reply["average"]))
