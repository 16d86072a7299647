"""Binance's spot and USDT perpetual accounts, where they need more than ccxt's common calls."""

from decimal import Decimal
from typing import Any

from daemon.floor.gateway.book import VenueOrder, total
from daemon.floor.gateway.instrument import VenueInstrument, exact
from daemon.floor.gateway.records import ZERO
from daemon.floor.gateway.venue import CLOCK_SKEW_SECONDS, Margin, OrderProgress, Venue, progress_of
from forven_core.clock import DAY_SECONDS

_PAGE_ROWS = 1000
_WINDOW_MILLISECONDS = 7 * DAY_SECONDS * 1000  # the most that one request for a perpetual's trades spans


class Binance(Venue):
    funding_page_rows = _PAGE_ROWS

    def new_client_id(self) -> str:
        return "0x" + super().new_client_id()

    def look_up(self, instrument: VenueInstrument, order: VenueOrder) -> OrderProgress:
        reply = self._fetch_order(instrument, order)
        if order.is_stop and not self.spot:
            # A perpetual's stop is an instruction which, when it fires, makes an order with another id.
            if actual := reply["info"].get("actualOrderId"):
                made = VenueOrder(
                    order.quantity, order.price, {}, True, client_id=order.client_id, venue_id=actual
                )
                reply = self._fetch_order(instrument, made)
            elif reply["status"] == "closed":
                reply["status"] = "open"
        return progress_of(reply, instrument)

    def cancel(self, instrument: VenueInstrument, order: VenueOrder) -> OrderProgress | None:
        """The reply must do: an unfilled order made over 3 days ago is not found once it is cancelled."""
        reply = self._cancel(instrument, order)
        if not reply["id"]:
            return None
        if order.is_stop and not self.spot:  # one that has fired cannot be cancelled
            return OrderProgress(reply["id"], True, ZERO)
        return progress_of(reply, instrument)

    def resting_stops(self) -> set[str]:
        exchange = self._exchange
        read, key = (
            (exchange.privateGetOpenOrders, "orderId")
            if self.spot
            else (exchange.fapiPrivateGetOpenAlgoOrders, "algoId")
        )
        return self.client.call(lambda: {str(row[key]) for row in read()})

    def liquidation_fee(self, symbol: str, since: float, until: float) -> Decimal:
        if self.spot:
            return ZERO
        query = {"incomeType": "INSURANCE_CLEAR"}
        rows = self.client.call(
            lambda: self._exchange.fetch_funding_history(symbol, round(since * 1000), None, query)
        )
        fees = {row["id"]: exact(row["amount"]) for row in rows if row["timestamp"] <= until * 1000}
        return -total(fees.values())

    def hedged(self) -> bool:
        read = self._exchange.fapiPrivateGetPositionSideDual
        return not self.spot and self.client.call(lambda: bool(read()["dualSidePosition"]))

    def taker_fee(self, symbol: str) -> Decimal:
        """Without the discount for paying in BNB, which ends when the BNB runs out."""
        if not self.spot:
            return super().taker_fee(symbol)

        def read() -> Decimal:
            reply = self._exchange.privateGetAccountCommission({"symbol": self._exchange.market_id(symbol)})
            parts = [reply["standardCommission"], reply["taxCommission"], reply.get("specialCommission", {})]
            return total(
                exact(each.get("taker")) + max(exact(each.get("buyer")), exact(each.get("seller")))
                for each in parts
            )

        return self.client.call(read)

    def margin(self, symbol: str) -> Margin | None:
        def read() -> Margin:
            (row,) = self._exchange.fapiPrivateGetSymbolConfig({"symbol": self._exchange.market_id(symbol)})
            known = self._exchange.options.get("leverageBrackets") or {}
            brackets = self._exchange.load_leverage_brackets(symbol not in known)[symbol]
            tiers = [(exact(lowest), exact(rate)) for lowest, rate, _ in brackets]
            return Margin(row["marginType"].upper() == "ISOLATED", Decimal(row["leverage"]), tiers)

        return None if self.spot else self.client.call(read)

    def _address(self, order: VenueOrder) -> tuple[str | None, dict[str, Any]]:
        venue_id, params = super()._address(order)
        if self.spot:  # only perpetuals keep their stops in a list apart
            params.pop("trigger", None)
        return venue_id, params

    def _trade_rows(self, symbol: str, since: float, venue_id: str | None) -> Any:
        def page(start: int | None = None, **query: Any) -> Any:
            return self._exchange.fetch_my_trades(symbol, start, _PAGE_ROWS, query)

        def from_id(first: int, **query: Any) -> Any:
            rows = page(fromId=first, **query)
            return rows + (from_id(_next_id(rows), **query) if len(rows) >= _PAGE_ROWS else [])

        if venue_id:
            rows = page(orderId=venue_id)  # the newest, if they do not all fit
            return rows if len(rows) < _PAGE_ROWS else from_id(0, orderId=venue_id)
        rows, now = [], self._exchange.milliseconds()
        for start in range(int((since - CLOCK_SKEW_SECONDS) * 1000), now, _WINDOW_MILLISECONDS):
            rows += (found := page(start))
            if len(found) >= _PAGE_ROWS:
                return rows + from_id(_next_id(found))
        return rows

    def _funding_rows(self, start: int) -> Any:
        return self._exchange.fetch_funding_history(None, start, _PAGE_ROWS)

    def _mids(self, symbol: str) -> dict[str, Decimal]:
        exchange = self._exchange
        read = exchange.publicGetTickerBookTicker if self.spot else exchange.fapiPublicGetTickerBookTicker
        symbols = {
            exchange.market_id(each): each for each in {symbol, *self.symbols} if each in exchange.markets
        }
        return {
            symbols[row["symbol"]]: (exact(row["bidPrice"]) + exact(row["askPrice"])) / 2
            for row in read()
            if row["symbol"] in symbols and exact(row["bidPrice"]) and exact(row["askPrice"])
        }


def _next_id(rows: list[dict[str, Any]]) -> int:
    return max(int(row["id"]) for row in rows) + 1
