"""Binary markets on Kalshi and Polymarket, and what they resolved to."""

import re
from functools import partial
from typing import Any

import numpy as np

from forven_core.errors import DataError, NotFoundError
from forven_core.exchanges.connection import Connection
from forven_core.exchanges.listing import ExchangeListing
from forven_core.markets.bars import Floats, Resolution
from forven_core.markets.instrument import Instrument
from forven_core.markets.reader.times import read_time

_KALSHI_PAGE_SIZE = 4000
_NO_CLEAN_RESOLUTION = "It has closed without a dated yes or no, so no resolution is stored."


class _Kalshi(ExchangeListing):
    async def bars(self, since: int) -> Floats:
        # Daily bars end at midnight in New York, so summer time can bring one an hour early.
        start = since - self.bar_seconds // 4
        rows = await self._candles(start, {"end_ts": since + self.page_size * self.bar_seconds})
        # ccxt makes a flat bar of the last price where nothing traded, and nobody could have filled at it.
        return rows[rows[:, -1] > 0]


class _Polymarket(ExchangeListing):
    async def bars(self, since: int) -> Floats:
        # ccxt builds bars from sampled prices, so a window that split a bar would give a wrong one.
        start = since + -since % self.bar_seconds
        rows = await self._candles(start, {"endTs": start + self.page_size * self.bar_seconds - 1})
        rows[:, -1] = np.nan_to_num(rows[:, -1])
        return rows


async def find_kalshi(connection: Connection, ticker: str, timeframe: str) -> ExchangeListing:
    """The yes side of a market. ccxt's `-NO` outcome is no other choice: its bars are the yes side's."""
    exchange = connection.exchange
    unknown = (
        f"kalshi does not list {ticker!r}. Give a market's whole ticker, such as KXFEDDECISION-26JAN-H0. "
        "To hold its no side, go short."
    )
    request = partial(exchange.kalshiPublicGetMarketsTicker, {"ticker": _plain(ticker.upper(), unknown)})
    raw = (await connection.read(request, unknown))["market"]
    market = exchange.parse_market(raw)
    exchange.index_event_outcomes({"markets": [market]})
    listing = _Kalshi(connection, market["id"], timeframe, Instrument.BINARY, _KALSHI_PAGE_SIZE)
    listing.opened = _first_time(raw, "open_time") or listing.opened
    listing.closed = _first_time(raw, "close_time")
    # A result can be disputed until it is settled, and ccxt reads a voided market as a loss for both sides.
    if raw.get("status") in ("settled", "finalized"):
        paid = {"yes": 1.0, "no": 0.0}.get(raw.get("result"))
        _settle(listing, _first_time(raw, "settlement_ts", "close_time"), paid)
    return listing


async def find_polymarket(connection: Connection, symbol: str, timeframe: str) -> ExchangeListing:
    """One outcome by its token id, or a market's first outcome, usually Yes, by the market's slug."""
    exchange = connection.exchange
    raw = await _polymarket_market(connection, symbol)
    markets = exchange.parse_event_to_markets({"markets": [raw]})
    outcomes = markets[0]["outcomes"] if markets else []
    if len(outcomes) != 2:
        raise DataError(f"{symbol} has {len(outcomes)} traded outcomes. Give a market that has two.")
    exchange.index_event_outcomes({"markets": markets})
    outcome = next((each for each in outcomes if each["outcomeId"] == symbol), outcomes[0])
    size = exchange.options["maxPricesHistoryWindow"] // exchange.parse_timeframe(timeframe)
    listing = _Polymarket(connection, outcome["outcomeId"], timeframe, Instrument.BINARY, size)
    listing.notes.append(f"Prices are samples of the outcome {outcome['label']!r}, and carry no volume.")
    listing.opened = _first_time(raw, "createdAt", "startDate") or listing.opened
    if raw.get("closed"):
        listing.closed = _first_time(raw, "closedTime", "umaEndDate")
        # ccxt names a winner from a last price of 0.99, which is not yet a payout.
        _settle(listing, listing.closed, outcome["price"] if outcome["price"] in (0, 1) else None)
    return listing


async def _polymarket_market(connection: Connection, symbol: str) -> Any:
    exchange = connection.exchange
    unknown = (
        f"polymarket does not list {symbol!r}. Give an outcome's token id, or the slug of one market, "
        "not of its event."
    )
    if not symbol.isdecimal():
        by_slug = partial(exchange.gammaPublicGetMarketsSlugSlug, {"slug": _plain(symbol, unknown)})
        return await connection.read(by_slug, unknown)
    for closed in ("false", "true"):
        by_token = partial(exchange.gammaPublicGetMarkets, {"clob_token_ids": symbol, "closed": closed})
        if found := await connection.read(by_token):
            return found[0]
    raise NotFoundError(unknown)


def _plain(symbol: str, unknown: str) -> str:
    """ccxt puts it in a URL's path as it is."""
    if not re.fullmatch(r"\w[\w.+-]*", symbol, re.ASCII):
        raise NotFoundError(unknown)
    return symbol


def _first_time(raw: dict[str, Any], *fields: str) -> int | None:
    return next((read_time(raw[field]) for field in fields if raw.get(field)), None)


def _settle(listing: ExchangeListing, time: int | None, paid: float | None) -> None:
    if time is None or paid is None:
        listing.notes.append(_NO_CLEAN_RESOLUTION)
    else:
        listing.resolution = Resolution(time, float(paid))
