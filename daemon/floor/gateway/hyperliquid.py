"""Hyperliquid's accounts, where they need more than ccxt's common calls.

Builder-deployed markets, such as XYZ-TSLA/USDC:USDC, lie on a "dex" of their own with its own positions,
orders and collateral. The venue's own markets are on the dex named "".
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from daemon.floor.gateway.book import VenueOrder, total
from daemon.floor.gateway.client import ORDER_LIFE_MILLISECONDS
from daemon.floor.gateway.instrument import VenueInstrument, exact
from daemon.floor.gateway.records import ZERO, GatewayError
from daemon.floor.gateway.venue import CLOCK_SKEW_SECONDS, Margin, OrderProgress, Venue, progress_of
from forven_core.clock import Clock
from forven_core.config.floor import AccountConfig
from forven_core.exchanges.keys import key_prefix

_EXIT_SLIPPAGE, _STOP_SLIPPAGE = "0.05", "0.1"
_FILL_PAGE_ROWS = 2000
_ROWS_A_WEIGHT = 20
_FEE_SECONDS, _RETRY_SECONDS = 600, 5
# Weights a minute. Reads leave enough for each symbol to close, enter again and replace its stop.
_LIMIT, _GATEWAY_WEIGHT, _SYMBOL_WEIGHT, _LEAST_FOR_READS = 1200, 400, 6, 150
# ccxt counts the other reads as 10, and they are 20.
_WEIGHTS = {"userRole": 60} | dict.fromkeys(
    ("l2Book", "allMids", "clearinghouseState", "orderStatus", "spotClearinghouseState", "exchangeStatus"), 2
)


class Hyperliquid(Venue):
    funding_page_rows = 500
    cancels_stops_when_flat = True

    def __init__(
        self, name: str, account: AccountConfig, clock: Clock, environment: Mapping[str, str]
    ) -> None:
        super().__init__(name, account, clock, environment)
        self._exchange.calculate_rate_limiter_cost = _weight
        self._dexes = [""]
        self._margin_read: set[str] = set()  # the symbols in which an entry can go at once
        self._sought: set[str] = set()
        self._seek_at = -math.inf
        self._dex_balances: dict[str, Decimal] = {}
        self._fills: list[dict[str, Any]] = []
        self._fills_since = math.inf
        self._fee, self._fee_at = ZERO, -math.inf

    def forget(self) -> None:
        super().forget()
        self._fills_since = math.inf

    def markets(self) -> dict[str, Any]:
        markets = super().markets()
        missing = {each.partition("-")[0].lower() for each in self.symbols - markets.keys() if "-" in each}
        if missing - self._sought and self._clock.now() >= self._seek_at and not self.spot:
            self._seek_at = self._clock.now() + _RETRY_SECONDS
            with suppress(GatewayError):  # which must not hold up the other markets
                self.client.call(lambda: self._load_dexes(missing))
                self._sought, self._seek_at = self._sought | missing, -math.inf
        return super().markets()

    def new_client_id(self) -> str:
        return "0x" + super().new_client_id()

    def look_up(self, instrument: VenueInstrument, order: VenueOrder) -> OrderProgress:
        """ccxt takes `origSz - sz` for the fill, but the venue also shrinks a reduce-only order to the position."""
        reply = self._fetch_order(instrument, order)
        progress, status = progress_of(reply, instrument), reply["info"]["status"]
        fired = status == "triggered"
        if not fired and (not progress.done or (order.is_stop and status.endswith("Canceled"))):
            return OrderProgress(progress.venue_id, progress.done, ZERO)
        filled = None if fired or (order.reduce_only and progress.filled) else progress.filled
        ended_at = (reply["lastUpdateTimestamp"] or 0) / 1000 - self.client.clock_offset
        return OrderProgress(progress.venue_id, True, filled, ended_at=ended_at)

    def cancel(self, instrument: VenueInstrument, order: VenueOrder) -> OrderProgress | None:
        self._route()
        reply = self._cancel(instrument, order)
        if not order.is_stop:
            self.forget()
        # A stop fills at once when it fires, so one that could be cancelled had not.
        return (
            OrderProgress(order.venue_id, True, ZERO)
            if order.is_stop and reply and reply["status"] == "success"
            else None
        )

    def place(self, instrument: VenueInstrument, order: VenueOrder) -> OrderProgress | None:
        self._route()
        if not order.is_stop:
            self._fills_since = math.inf
        return super().place(instrument, order)

    def resting_stops(self) -> set[str]:
        return self.client.call(
            lambda: {str(row["oid"]) for dex in self._dexes for row in self._ask("frontendOpenOrders", dex)}
        )

    def balances(self) -> dict[str, Decimal]:
        found = super().balances()
        if len(self._dexes) > 1 and not self._exchange.options.get("enableUnifiedMargin"):
            self._dex_balances = self.client.call(
                lambda: {
                    dex: exact(self._ask("clearinghouseState", dex)["marginSummary"]["accountValue"])
                    for dex in self._dexes[1:]
                }
            )
            currency = self.account.currency
            found[currency] = found.get(currency, ZERO) + total(self._dex_balances.values())
        return found

    def collateral(self, symbol: str) -> Decimal | None:
        return self._dex_balances.get(self._dex(symbol), super().collateral(symbol))

    def check_key(self) -> tuple[bool, str]:
        """An order lands on the account of whoever signs it, unless it names a sub-account or a vault."""
        address, variable = self._exchange.walletAddress.lower(), f"{key_prefix(self.name)}WALLET_ADDRESS"
        role, owner = self._role(address)
        self.sub_account = role in ("subAccount", "vault")
        if role == "agent":
            return False, f"The address is an API wallet's. Set {variable} to that of the account it trades."
        if role == "missing":
            return False, f"The venue has no account at this address. Check {variable}, or make a deposit."
        if role == "vault":
            query = {"type": "vaultDetails", "vaultAddress": address}
            owner = self.client.call(lambda: self._exchange.publicPostInfo(query)["leader"].lower())
        key = self._exchange.privateKey
        signer = self.client.call(lambda: self._exchange.eth_get_address_from_private_key(key)).lower()
        if signer != owner and self._role(signer) != ("agent", owner):
            return False, (
                "The key is neither this account's nor one of its API wallets', so orders would not reach it. "
                f"Check {variable}, or approve the API wallet again."
            )
        kind = {"subAccount": "sub-account", "vault": "vault"}.get(role, "account")
        return True, f"The key signs for the {kind} at this address."

    def taker_fee(self, symbol: str) -> Decimal:
        def read() -> Decimal:
            reply = self._ask("userFees")
            rate = reply["userSpotCrossRate" if self.spot else "userCrossRate"]
            return Decimal(rate) * (1 - exact(reply.get("activeReferralDiscount")))

        if self._clock.now() - self._fee_at > _FEE_SECONDS:  # one rate serves every symbol
            self._fee, self._fee_at = self.client.call(read), self._clock.now()
        if not self._dex(symbol):
            return self._fee
        listing = self._exchange.markets[symbol]["info"]
        scale = exact(listing.get("deployerFeeScale", 1))
        return self._fee * max(scale + 1, scale * 2) / (10 if listing.get("growthMode") == "enabled" else 1)

    def margin(self, symbol: str) -> Margin | None:
        def read() -> Margin:
            market = self._exchange.markets[symbol]
            leverage = self._ask("activeAssetData", coin=market["baseName"])["leverage"]
            isolated = leverage["type"] == "isolated" or bool(market["info"].get("onlyIsolated"))
            # Maintenance margin is half the initial margin at the coin's highest leverage.
            rate = 1 / (2 * exact(market["limits"]["leverage"]["max"]))
            self._margin_read.add(symbol)
            return Margin(isolated, Decimal(leverage["value"]), [(ZERO, rate)])

        return None if self.spot else self.client.call(read)

    def _read_allowance(self) -> float:
        symbols = len(self._margin_read | self.last_positions.keys())
        return max(_GATEWAY_WEIGHT - _SYMBOL_WEIGHT * symbols, _LEAST_FOR_READS) / _LIMIT

    def _ask(self, kind: str, dex: str = "", **fields: Any) -> Any:
        query = {"type": kind, "user": self._exchange.walletAddress, **fields}
        return self._exchange.publicPostInfo(query | ({"dex": dex} if dex else {}))

    def _role(self, address: str) -> tuple[str, str]:
        """What the address is, and whose."""

        def read() -> tuple[str, str]:
            reply = self._ask("userRole", user=address)
            data = reply.get("data") or {}
            return reply["role"], (data.get("master") or data.get("user") or address).lower()

        return self.client.call(read)

    def _route(self) -> None:
        if self.sub_account is None:  # an exit does not wait for an answer that fails to come
            with suppress(GatewayError):
                self.sub_account = self._role(self._exchange.walletAddress)[0] in ("subAccount", "vault")
        self._exchange.options["vaultAddress"] = self._exchange.walletAddress if self.sub_account else None

    def _dex(self, symbol: str) -> str:
        return str(self._exchange.markets[symbol]["info"].get("dex", ""))

    def _load_dexes(self, wanted: set[str]) -> None:
        listed = [each["name"] for each in self._exchange.publicPostInfo({"type": "perpDexs"}) if each]
        if names := [name for name in listed if name.lower() in wanted or name in self._dexes]:
            self._exchange.options["fetchMarkets"] = {"types": ["swap", "hip3"], "hip3": {"dexes": names}}
            self._exchange.set_markets(self._exchange.fetch_markets())
            self._dexes = ["", *names]

    def _create(self, symbol: str, order: VenueOrder, amount: float, params: dict[str, Any]) -> Any:
        params = params | {"expiresAfter": self._exchange.milliseconds() + ORDER_LIFE_MILLISECONDS}
        if order.limit:
            reply = super()._create(symbol, order, amount, params)
        else:  # the venue has no market order, only a limit this far from a price
            params["slippage"] = _STOP_SLIPPAGE if order.is_stop else _EXIT_SLIPPAGE
            reply = self._exchange.create_order(
                symbol, "market", order.side, amount, float(order.price), params
            )
        return reply | {"status": "closed"} if reply and "filled" in reply["info"] else reply

    def _address(self, order: VenueOrder) -> tuple[str | None, dict[str, Any]]:
        return None, {"clientOrderId": order.client_id}

    def _trade_rows(self, symbol: str, since: float, venue_id: str | None) -> Any:
        """One request lists every coin's fills, so it serves all the orders of a round."""
        if self._fills_since > since - CLOCK_SKEW_SECONDS / 2:
            fills: list[dict[str, Any]] = []
            start = int((since - CLOCK_SKEW_SECONDS) * 1000)
            while True:
                fills += (page := self._ask("userFillsByTime", startTime=start))
                self.client.spend(math.ceil(len(page) / _ROWS_A_WEIGHT))
                if len(page) < _FILL_PAGE_ROWS:
                    break
                start = max(start + 1, *(int(row["time"]) for row in page))
            self._fills, self._fills_since = fills, since - CLOCK_SKEW_SECONDS
        market, start = self._exchange.markets[symbol], int((since - CLOCK_SKEW_SECONDS) * 1000)
        coin = market["baseName"] if market["swap"] else market["id"]
        # `fee` includes a builder's share, which ccxt would add again.
        mine = [row | {"builderFee": None} for row in self._fills if row["coin"] == coin]
        return self._exchange.parse_trades(mine, market, start)

    def _position_rows(self) -> Any:
        read = self._exchange.fetch_positions
        return [row for dex in self._dexes for row in read(None, {"dex": dex} if dex else {})]

    def _funding_rows(self, start: int) -> Any:
        rows = self._exchange.fetch_funding_history(None, start)
        self.client.spend(math.ceil(len(rows) / _ROWS_A_WEIGHT))
        return rows

    def _mids(self, symbol: str) -> dict[str, Decimal]:
        markets = self._exchange.markets
        mids: dict[str, str] = {}
        for dex in self._dexes:
            mids |= self._exchange.publicPostInfo({"type": "allMids"} | ({"dex": dex} if dex else {}))
        key = "id" if self.spot else "baseName"
        coins = {each: markets[each][key] for each in {symbol, *self.symbols} & markets.keys()}
        return {each: exact(mids[coin]) for each, coin in coins.items() if coin in mids}


def _weight(api: object, method: str, path: str, params: Mapping[str, Any], config: object = None) -> int:
    return 1 if path == "exchange" else _WEIGHTS.get(params["type"], 20)
