"""The requests that a gateway makes, in Decimal and the base coin, through ccxt's common calls.

Binance and Hyperliquid each have a subclass for the rules in their own documentation.
"""

import math
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from daemon.floor.gateway.book import VenueOrder, VenueTrade
from daemon.floor.gateway.client import Client, Unpicklable, VenueRefusedError
from daemon.floor.gateway.instrument import VenueInstrument, exact, instrument_of
from daemon.floor.gateway.records import ZERO, GatewayError, VenuePosition
from forven_core.clock import Clock
from forven_core.config.floor import AccountConfig
from forven_core.errors import did_you_mean
from forven_core.markets.order_book import LEVELS, OrderBook

CLOCK_SKEW_SECONDS = 60
_FINAL = ("closed", "canceled", "expired", "rejected")
_QUOTE_SECONDS = 2


@dataclass(frozen=True)
class OrderProgress:
    """What a venue says of an order. `venue_id` is the id that its trades carry; `filled` is unsigned."""

    venue_id: str
    done: bool
    filled: Decimal | None  # None: only its trades and the position can tell
    price: Decimal = ZERO
    ended_at: float = 0


class Payment(NamedTuple):
    at: float
    symbol: str
    amount: Decimal  # received


@dataclass(frozen=True)
class Margin:
    """How the account holds one symbol."""

    isolated: bool
    leverage: Decimal
    tiers: list[tuple[Decimal, Decimal]]  # from each position value upward, the maintenance margin rate

    def maintenance_rate(self, value: Decimal) -> Decimal:
        return max((rate for lowest, rate in self.tiers if value >= lowest), default=ZERO)


class Venue(Unpicklable):
    funding_page_rows: float = math.inf
    cancels_stops_when_flat = False

    def __init__(
        self, name: str, account: AccountConfig, clock: Clock, environment: Mapping[str, str]
    ) -> None:
        self.name, self.account, self.spot = name, account, account.instruments == "spot"
        self.client = Client(name, account, clock, environment)
        self._exchange, self._clock = self.client.exchange, clock
        self.sub_account: bool | None = None  # whether orders must name the account; None until known
        self.symbols: set[str] = set()  # those that account-wide reads must cover
        self.last_prices: dict[str, Decimal] = {}
        self.last_positions: dict[str, VenuePosition] = {}
        self.last_balances: dict[str, Decimal] = {}
        self._collateral: Decimal | None = None
        self._quoted: dict[str, Decimal] = {}
        self._quoted_at = self._listed_at = -math.inf

    def watch(self, symbols: Iterable[str]) -> None:
        self.symbols.update(symbols)

    def forget(self) -> None:
        """Drops the replies that several symbols share, so that the next question goes to the venue."""
        self._quoted = {}

    def may_read(self, headroom: float = 0) -> bool:
        """Whether the last minute's requests leave `headroom`, a share of the rate limit, of the reads' allowance."""
        return self.client.has_room(self._read_allowance() - headroom)

    def markets(self) -> dict[str, Any]:
        if not self._exchange.markets:  # an empty listing is not kept
            self._listed_at = self._clock.now()
            if not self.client.call(self._exchange.load_markets):
                raise GatewayError(f"{self.name} listed no markets. Try again.")
        markets: dict[str, Any] = self._exchange.markets
        return markets

    def reload_markets(self, older_than_seconds: float) -> None:
        """Steps and minimums change. If the venue does not answer, the last listing stands."""
        if self._exchange.markets and self._clock.now() - self._listed_at >= older_than_seconds:
            self._listed_at = self._clock.now()
            with suppress(GatewayError):
                if listed := self.client.call(self._exchange.fetch_markets):
                    self._exchange.set_markets(listed)

    def instrument(self, symbol: str) -> VenueInstrument:
        self.watch([symbol])
        if symbol not in (markets := self.markets()):
            hint = did_you_mean(symbol[:40], markets) or " Give a ccxt symbol, such as BTC/USDC:USDC."
            raise GatewayError(f"{self.name} has no market {symbol[:40]!r}.{hint}")
        return instrument_of(markets[symbol], self.account)

    def new_client_id(self) -> str:
        return uuid.uuid4().hex

    def place(self, instrument: VenueInstrument, order: VenueOrder) -> OrderProgress | None:
        """None when the reply does not tell how the order stands."""
        params: dict[str, Any] = {"clientOrderId": order.client_id}
        if order.reduce_only:
            params["reduceOnly"] = True
        if order.is_stop:
            params["stopLossPrice"] = float(order.price)
        if order.limit:
            params["timeInForce"] = "IOC"
        amount = float(abs(order.quantity) / instrument.contract_size)
        try:
            reply = self.client.call(lambda: self._create(instrument.symbol, order, amount, params))
        except VenueRefusedError:
            self.forget()  # the price may be why
            raise
        if not reply or not reply["id"]:
            return None
        return OrderProgress(reply["id"], False, ZERO) if order.is_stop else progress_of(reply, instrument)

    def look_up(self, instrument: VenueInstrument, order: VenueOrder) -> OrderProgress:
        return progress_of(self._fetch_order(instrument, order), instrument)

    def cancel(self, instrument: VenueInstrument, order: VenueOrder) -> OrderProgress | None:
        """None when the reply does not tell how the order ended."""
        self._cancel(instrument, order)
        return None

    def resting_stops(self) -> set[str]:
        """The venue's ids of the account's open stops. Other orders may be among them."""
        symbols = self.symbols & self.markets().keys()
        read = self._exchange.fetch_open_orders
        return self.client.call(
            lambda: {row["id"] for each in symbols for row in read(each, params={"trigger": True})}
        )

    def trades(
        self, instrument: VenueInstrument, since: float, venue_id: str | None = None
    ) -> list[VenueTrade]:
        """Of one order, or of all since a time, oldest first. Each comes once, however often it is listed."""

        def read() -> list[VenueTrade]:
            rows = self._trade_rows(instrument.symbol, since + self.client.clock_offset, venue_id)
            unique = {(row["order"], row["id"]): row for row in rows if venue_id in (None, row["order"])}
            return [self._trade(row, instrument) for row in unique.values()]

        return self.client.call(read)

    def liquidation_fee(self, symbol: str, since: float, until: float) -> Decimal:
        """What the venue has charged for liquidations, beyond the fees on their trades."""
        return ZERO

    def price(self, symbol: str) -> Decimal:
        """Midway between the best bid and ask."""
        if symbol not in self._quoted or not 0 <= self._clock.now() - self._quoted_at < _QUOTE_SECONDS:
            self.markets()
            self._quoted, self._quoted_at = self.client.call(lambda: self._mids(symbol)), self._clock.now()
            self.last_prices |= self._quoted
        if not self._quoted.get(symbol):
            raise GatewayError(f"{self.name} quotes no price for {symbol}. Try again.")
        return self._quoted[symbol]

    def order_book(self, instrument: VenueInstrument) -> OrderBook:
        read, size = self._exchange.fetch_order_book, float(instrument.contract_size)
        return self.client.call(lambda: OrderBook.from_ccxt(read(instrument.symbol, LEVELS), size))

    def positions(self) -> dict[str, VenuePosition]:
        """Open contracts, by symbol."""
        markets, found = self.markets(), {}
        for row in self.client.call(self._position_rows):
            symbol = row["symbol"]
            if row.get("hedged"):
                raise GatewayError(f"{self.name} holds {symbol} in hedge mode. Switch it to one-way mode.")
            size = exact(markets.get(symbol, {}).get("contractSize")) or 1
            if quantity := exact(row["contracts"]) * size * (-1 if row["side"] == "short" else 1):
                prices = (exact(row.get(name)) or None for name in ("markPrice", "liquidationPrice"))
                found[symbol] = VenuePosition(symbol, quantity, *prices)
        self.last_positions = found
        return found

    def balances(self) -> dict[str, Decimal]:
        """Totals by coin. On a perpetual account they include unrealised profit."""
        self.markets()
        totals = self.client.call(self._exchange.fetch_balance).get("total") or {}
        self.last_balances = found = {coin: exact(total) for coin, total in totals.items()}
        self._collateral = found.get(self.account.currency) or self._collateral
        return found

    def collateral(self, symbol: str) -> Decimal | None:
        """What backs the symbol under cross margin, as `balances` last read it."""
        return self._collateral

    def funding(self, since: float) -> list[Payment]:
        """One page of the account's payments from a time on, oldest first."""
        self.markets()
        rows = self.client.call(lambda: self._funding_rows(round(since * 1000)))
        return sorted(Payment(row["timestamp"] / 1000, row["symbol"], exact(row["amount"])) for row in rows)

    def check_key(self) -> tuple[bool, str]:
        """Whether orders signed with the key would reach the account that is read, and why."""
        self.balances()
        return True, "The venue accepts the key."

    def hedged(self) -> bool:
        """Whether the account keeps long and short positions apart."""
        if self.spot or not self._exchange.has.get("fetchPositionMode"):
            return False
        return bool(self.client.call(self._exchange.fetch_position_mode)["hedged"])

    def taker_fee(self, symbol: str) -> Decimal:
        """A fraction of a fill's value: the account's own rate where the venue tells it."""
        if not self._exchange.has.get("fetchTradingFee"):
            return self.instrument(symbol).fee_rate
        return self.client.call(lambda: Decimal(str(self._exchange.fetch_trading_fee(symbol)["taker"])))

    def margin(self, symbol: str) -> Margin | None:
        """None on spot, and where the venue does not tell."""
        return None

    def _read_allowance(self) -> float:
        """As a share of the venue's rate limit."""
        return 0.5

    def _create(self, symbol: str, order: VenueOrder, amount: float, params: dict[str, Any]) -> Any:
        kind, price = ("limit", float(order.limit)) if order.limit else ("market", None)
        return self._exchange.create_order(symbol, kind, order.side, amount, price, params)

    def _address(self, order: VenueOrder) -> tuple[str | None, dict[str, Any]]:
        params: dict[str, Any] = {"trigger": True} if order.is_stop else {}
        if order.venue_id:
            return order.venue_id, params
        return None, params | {"clientOrderId": order.client_id}

    def _fetch_order(self, instrument: VenueInstrument, order: VenueOrder) -> dict[str, Any]:
        venue_id, params = self._address(order)
        reply: dict[str, Any] = self.client.call(
            lambda: self._exchange.fetch_order(venue_id, instrument.symbol, params)
        )
        if not reply["id"] or not reply["status"]:
            raise GatewayError(f"{self.name} sent an empty reply about order {order.client_id}.")
        return reply

    def _cancel(self, instrument: VenueInstrument, order: VenueOrder) -> Any:
        def request() -> Any:
            venue_id, params = self._address(order)
            return self._exchange.cancel_order(venue_id, instrument.symbol, params)

        return self.client.call(request)

    def _trade_rows(self, symbol: str, since: float, venue_id: str | None) -> Any:
        return self._exchange.fetch_my_trades(symbol, int((since - CLOCK_SKEW_SECONDS) * 1000))

    def _position_rows(self) -> Any:
        return self._exchange.fetch_positions()

    def _funding_rows(self, start: int) -> Any:
        symbols = self.symbols & self._exchange.markets.keys()
        return [row for each in symbols for row in self._exchange.fetch_funding_history(each, start)]

    def _mids(self, symbol: str) -> dict[str, Decimal]:
        """Of this symbol, and of any others that the same request gives."""
        book = self._exchange.fetch_order_book(symbol, 5)
        return {symbol: (exact(book["bids"][0][0]) + exact(book["asks"][0][0])) / 2}

    def _trade(self, row: dict[str, Any], instrument: VenueInstrument) -> VenueTrade:
        quantity, price = exact(row["amount"]) * instrument.contract_size, exact(row["price"])
        trade = VenueTrade(row["order"], row["timestamp"] / 1000, quantity, price)
        trade.id, trade.side = f"{row['order']}/{row['id']}", 1 if row["side"] == "buy" else -1
        fee = row.get("fee") or {}
        if fee.get("currency") == self.account.currency:
            trade.fee = exact(fee["cost"])
        elif instrument.spot and fee.get("currency") == instrument.base:
            trade.base_fee = exact(fee["cost"])
        else:  # paid in a third coin, whose price is not at hand
            trade.fee, trade.estimated = quantity * price * instrument.fee_rate, True
        return trade


def progress_of(reply: dict[str, Any], instrument: VenueInstrument) -> OrderProgress:
    filled = None if reply["filled"] is None else exact(reply["filled"]) * instrument.contract_size
    return OrderProgress(reply["id"], reply["status"] in _FINAL, filled, exact(reply["average"]))
