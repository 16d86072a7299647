"""The public REST formats of four venues, over a made-up history that a test may edit.

Each holds `now`, in seconds, and like the real one sends the bar that is still forming.
"""

import json
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loopback import Reply

HOUR, DAY = 3600, 86_400
NOT_FOUND = Reply({"error": {"code": "not_found", "message": "not found"}}, 404)


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def stamp(time):
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def candle(time, level=100.0):
    """Open, high, low, close and volume. Each depends on the time, so a misplaced bar shows."""
    open_, close = (round(level * (1 + 0.2 * math.sin(each / 99_991)), 4) for each in (time, time + HOUR))
    high, low = round(max(open_, close) * 1.01, 4), round(min(open_, close) * 0.99, 4)
    return open_, high, low, close, float(1 + time // 60 % 97)


def candles(start, count, step=HOUR, level=100.0):
    return {time: candle(time, level) for time in range(start, start + count * step, step)}


def rates(start, end, step):
    return {time: (time // HOUR % 7 - 2) / 100_000 for time in range(start, end + 1, step)}


@dataclass
class Venue:
    now: int
    bars: dict  # by opening time
    funding: dict = field(default_factory=dict)

    def answer(self, request):
        route = self.routes().get((request.method, request.path))
        return route(request.params) if route else NOT_FOUND

    def between(self, table, start_ms, end_ms=math.inf):
        last = min(float(end_ms) / 1000, self.now)
        return sorted((time, value) for time, value in table.items() if int(start_ms) / 1000 <= time <= last)


class Binance(Venue):
    def routes(self):
        return {
            ("GET", "/api/v3/time"): lambda _: {"serverTime": self.now * 1000},
            ("GET", "/api/v3/exchangeInfo"): lambda _: self._symbols("BTCUSDT", "USDT"),
            ("GET", "/fapi/v1/exchangeInfo"): lambda _: self._symbols("BTCUSDT", "USDT", margin="USDT"),
            ("GET", "/dapi/v1/exchangeInfo"): lambda _: self._symbols("BTCUSD_PERP", "USD", margin="BTC"),
            ("GET", "/fapi/v1/time"): lambda _: {"serverTime": self.now * 1000},
            ("GET", "/api/v3/klines"): self._klines,
            ("GET", "/fapi/v1/klines"): self._klines,
            ("GET", "/fapi/v1/fundingRate"): self._funding,
        }

    def _symbols(self, symbol, quote, margin=None):
        filters = [
            {"filterType": "PRICE_FILTER", "minPrice": "0.01", "maxPrice": "1000000", "tickSize": "0.01"},
            {"filterType": "LOT_SIZE", "minQty": "0.001", "maxQty": "9000", "stepSize": "0.001"},
        ]
        market = {"symbol": symbol, "status": "TRADING", "baseAsset": "BTC", "quoteAsset": quote}
        if margin:
            market |= {"contractType": "PERPETUAL", "marginAsset": margin, "deliveryDate": 4133404800000}
        return {"timezone": "UTC", "serverTime": self.now * 1000, "symbols": [market | {"filters": filters}]}

    def _page(self, table, params):
        rows = self.between(table, params["startTime"], params.get("endTime", math.inf))
        return rows[: min(int(params["limit"]), 1000)]

    def _klines(self, params):
        return [
            [time * 1000, *map(str, bar), (time + HOUR) * 1000 - 1, "0", 1, "0", "0", "0"]
            for time, bar in self._page(self.bars, params)
        ]

    def _funding(self, params):
        return [
            {"symbol": "BTCUSDT", "fundingTime": time * 1000 + time % 11, "fundingRate": f"{rate:.8f}"}
            for time, rate in self._page(self.funding, params)
        ]


class Hyperliquid(Venue):
    DEPTH = 5000

    def routes(self):
        return {("POST", "/info"): lambda params: self._info()[params["type"]](params)}

    def _info(self):
        spot = {"tokens": [{"name": "USDC", "index": 0, "szDecimals": 8, "weiDecimals": 8}], "universe": []}
        perpetuals = {"universe": [{"name": "BTC", "szDecimals": 5, "maxLeverage": 40}]}
        return {
            "exchangeStatus": lambda _: {"specialStatuses": None, "time": self.now * 1000},
            "spotMeta": lambda _: spot,
            "spotMetaAndAssetCtxs": lambda _: [spot, []],
            "metaAndAssetCtxs": lambda _: [perpetuals, [{"markPx": "100.0"}]],
            "candleSnapshot": lambda params: self._candles(params["req"]),
            "fundingHistory": self._funding,
        }

    def _candles(self, asked):
        kept = dict(self.between(self.bars, 0)[-self.DEPTH :])
        return [
            {
                "t": time * 1000,
                "s": "BTC",
                "i": asked["interval"],
                **dict(zip("ohlcv", map(str, bar), strict=True)),
            }
            for time, bar in self.between(kept, asked["startTime"], asked["endTime"])
        ]

    def _funding(self, params):
        return [
            {"coin": params["coin"], "fundingRate": f"{rate:.8f}", "premium": "0.0", "time": time * 1000 + 76}
            for time, rate in self.between(
                self.funding, params["startTime"], params.get("endTime", math.inf)
            )[:500]
        ]


@dataclass
class Kalshi(Venue):
    """A bar of None is a period without a trade. `market` overrides fields of the market's record."""

    ticker: str = "KXRAIN-24MAR-T1"
    market: dict = field(default_factory=dict)

    def routes(self):
        series = self.ticker.split("-")[0]
        return {
            ("GET", f"/trade-api/v2/markets/{self.ticker}"): self._market,
            ("GET", f"/trade-api/v2/series/{series}/markets/{self.ticker}/candlesticks"): self._candlesticks,
        }

    def _market(self, _):
        market = {
            "ticker": self.ticker,
            "event_ticker": self.ticker.rsplit("-", 1)[0],
            "title": "Will it rain?",
            "status": "active",
            "result": "",
            "open_time": stamp(min(self.bars)),
            "close_time": stamp(self.now + 30 * DAY),
        }
        return {"market": market | self.market}

    def _candlesticks(self, params):
        step, start, end = 60 * int(params["period_interval"]), int(params["start_ts"]), int(params["end_ts"])
        if not 0 <= end - start <= 5000 * step:
            return Reply({"error": {"code": "bad_request", "message": "bad range"}}, 400)
        sticks = []
        for time, bar in self.between(self.bars, (start - step) * 1000, (end - step) * 1000):
            names = ("open_dollars", "high_dollars", "low_dollars", "close_dollars")
            price = dict(zip(names, map(str, bar or ()), strict=False)) | {"previous_dollars": "0.5000"}
            sticks.append(
                {"end_period_ts": time + step, "price": price, "volume_fp": str(bar[4] if bar else 0)}
            )
        return {"ticker": self.ticker, "candlesticks": sticks}


@dataclass
class Polymarket(Venue):
    """`bars` holds the yes token's sampled prices. `market` overrides fields of the market's record."""

    market: dict = field(default_factory=dict)
    SLUG, YES, NO = "will-it-rain", "7" * 77, "8" * 77

    def routes(self):
        return {
            ("GET", "/time"): lambda _: self.now,
            ("GET", "/markets"): self._search,
            ("GET", f"/markets/slug/{self.SLUG}"): lambda _: self._market(),
            ("GET", "/prices-history"): self._prices,
        }

    def _market(self):
        return {
            "id": "1",
            "conditionId": "0x" + "ab" * 32,
            "slug": self.SLUG,
            "outcomes": json.dumps(["Yes", "No"]),
            "outcomePrices": json.dumps(["0.4", "0.6"]),
            "clobTokenIds": json.dumps([self.YES, self.NO]),
            "createdAt": stamp(min(self.bars) - 60),
            "active": True,
            "closed": False,
        } | self.market

    def _search(self, params):
        market = self._market()
        wanted = params["clob_token_ids"] in (self.YES, self.NO)
        return [market] if wanted and params.get("closed", "false") == json.dumps(market["closed"]) else []

    def _prices(self, params):
        start, end = int(params["startTs"]), int(params["endTs"])
        if end - start > 15 * DAY:
            return Reply({"error": "invalid filters: 'startTs' and 'endTs' interval is too long"}, 400)
        samples = self.between(self.bars, start * 1000, end * 1000)
        yes = params["market"] == self.YES
        return {
            "history": [{"t": time, "p": price if yes else round(1 - price, 4)} for time, price in samples]
        }
