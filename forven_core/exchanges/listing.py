"""What an exchange lists under a symbol, and how to ask for one page of its history."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from forven_core.errors import DataError, NotFoundError, did_you_mean
from forven_core.exchanges.connection import Connection
from forven_core.markets.bars import COLUMNS, Floats, Resolution
from forven_core.markets.instrument import Instrument

FUNDING_COLUMNS = ("time", "rate")
SHORTEST_FUNDING_SECONDS = 3600

_FIRST_COIN_TIME = 1_230_768_000  # 2009-01-01
_SAFE_PAGE_SIZE = 100
_FUNDING_PAGE_SIZES = {"binance": 1000, "binanceusdm": 1000, "bybit": 200, "hyperliquid": 500}


class ExchangeListing:
    """One symbol at one timeframe. Pages are rows of floats, led by a time in whole seconds."""

    def __init__(
        self, connection: Connection, symbol: str, timeframe: str, instrument: Instrument, page_size: int
    ) -> None:
        self.connection = connection
        self.symbol = symbol
        self.timeframe = timeframe
        self.bar_seconds: int = connection.exchange.parse_timeframe(timeframe)
        self.instrument = instrument
        self.page_size = page_size
        self.funding_page_size = _FUNDING_PAGE_SIZES.get(connection.id, _SAFE_PAGE_SIZE)
        self.opened = _FIRST_COIN_TIME
        self.closed: int | None = None
        self.resolution: Resolution | None = None
        self.fee_bps: float | None = None
        self.notes: list[str] = []

    async def bars(self, since: int) -> Floats:
        """Up to a page of bars from `since`. The last may still be forming."""
        return await self._candles(since, {})

    async def funding(self, since: int) -> Floats:
        """Settlements from `since`, in a window too short to overflow a page.

        Of an overflowing window, some exchanges send the oldest part and others the newest.
        """
        exchange, size = self.connection.exchange, self.funding_page_size
        start = 1000 * (
            since - SHORTEST_FUNDING_SECONDS // 2
        )  # settlements are stamped a little off the hour
        window = {"until": start + 1000 * size * SHORTEST_FUNDING_SECONDS}
        events = await self.connection.read(
            lambda: exchange.fetch_funding_rate_history(self.symbol, start, size, window)
        )
        rows = _table([(each["timestamp"], each["fundingRate"]) for each in events], FUNDING_COLUMNS)
        return rows[np.isfinite(rows[:, 1])]

    async def _candles(self, since: int, params: dict[str, int]) -> Floats:
        exchange = self.connection.exchange
        candles = await self.connection.read(
            lambda: exchange.fetch_ohlcv(self.symbol, self.timeframe, 1000 * since, self.page_size, params)
        )
        return candle_rows(candles)


def candle_rows(candles: Sequence[Sequence[Any]]) -> Floats:
    return _table([candle[: len(COLUMNS)] for candle in candles], COLUMNS)


async def find_pair(
    connection: Connection, symbol: str, timeframe: str, reload: bool = True
) -> ExchangeListing:
    """A spot pair or a linear perpetual, by ccxt's symbol or the exchange's own id."""
    exchange = connection.exchange
    if kinds := kinds_to_load(connection.id, symbol):
        exchange.options["fetchMarkets"]["types"] = kinds
    # Without `reload`, a second try would get whatever ccxt made of the first one's bad reply.
    markets = await connection.read(lambda: exchange.load_markets(reload=reload))
    # Asked for a name that it does not list, ccxt may invent an expired option.
    by_folded = {name.casefold(): name for name in [*exchange.markets_by_id, *markets]}
    if symbol.casefold() not in by_folded:
        hint = did_you_mean(symbol, markets) or " Write spot as BTC/USDT, and a perpetual as BTC/USDT:USDT."
        raise NotFoundError(f"{connection.id} does not list {symbol!r}.{hint}")
    market = exchange.market(by_folded[symbol.casefold()])
    if not (market["spot"] or (market["swap"] and market["linear"])):
        kind = "an inverse contract" if market["inverse"] else f"a dated {market['type']}"
        raise DataError(
            f"{market['symbol']} is {kind}, which cannot be simulated. "
            "Use a spot pair, or a perpetual that settles in its quote currency."
        )
    size = exchange.feature_value(market["symbol"], "fetchOHLCV", "limit") or _SAFE_PAGE_SIZE
    instrument = Instrument.SPOT if market["spot"] else Instrument.PERPETUAL
    listing = ExchangeListing(connection, market["symbol"], timeframe, instrument, int(size))
    if 0 < (taker := market.get("taker") or 0) <= 0.1:
        listing.fee_bps = round(1e4 * taker, 6)
    return listing


def kinds_to_load(exchange_id: str, symbol: str) -> list[str] | None:
    """Each kind of market costs these two exchanges a slow request or several."""
    if exchange_id == "binance":
        return ["linear", "inverse"] if ":" in symbol else ["spot"]
    if exchange_id == "hyperliquid" and "-" not in symbol:  # only builder-deployed markets have a dash
        return ["spot", "swap"]
    return None


def _table(rows: Sequence[Sequence[Any]], columns: Sequence[str]) -> Floats:
    """Times go from milliseconds to seconds, and a missing value becomes NaN."""
    table = np.array(rows, np.float64).reshape(-1, len(columns))
    table[:, 0] = np.round(table[:, 0] / 1000)
    return table[np.isfinite(table[:, 0])]
