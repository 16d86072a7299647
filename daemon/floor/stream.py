"""One market's closed bars, quotes and funding, from the exchange that it follows.

Websockets bring them first. Whatever they fail to bring in time is asked for, which covers a venue
without websockets, a disconnect and the backfill after it alike.
"""

import asyncio
import json
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import numpy as np

from daemon.floor.watchlist import Watch
from forven_core.clock import Clock, iso
from forven_core.config.floor import FloorConfig, Source
from forven_core.errors import ForvenError
from forven_core.exchanges.connection import Connection, T
from forven_core.exchanges.download import GRACE_SECONDS, Span, as_bars, closed_before, missing_pages
from forven_core.exchanges.fetch import offered_timeframe, refuse_another_market
from forven_core.exchanges.listing import (
    SHORTEST_FUNDING_SECONDS,
    ExchangeListing,
    candle_rows,
    find_pair,
    kinds_to_load,
)
from forven_core.exchanges.order_book import read_book
from forven_core.markets.bars import COLUMNS, Floats, Market
from forven_core.markets.extension import without_forming_bar
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import timeframe_label
from forven_core.markets.validation import possible_rows
from forven_core.store import Store
from forven_core.store.recent import News, Recent

# Weights a minute. Hyperliquid allows an address 1,200. The hive keeps to half, and 400 are the gateway's.
MOST_WEIGHT = 200  # for bars and quotes that the websocket did not bring
STARTING_WEIGHT = 170  # a market starts only while less is spent, which leaves room for those that run
FUNDING_WEIGHT = 130  # and funding is asked for only below this
BOOK_WEIGHT = 100  # and the order book below this

# From Hyperliquid's "Rate limits and user limits". ccxt's own limiter takes 4 for a candle request's 20.
_WEIGHT, _LIGHT_WEIGHTS = 20, {"l2Book": 2, "exchangeStatus": 2}
_ROWS_PER_WEIGHT = {"candleSnapshot": 60, "fundingHistory": 20}
GLANCE_SECONDS = 0.1
_FUNDING_SECONDS = 300  # a settlement may be published after its hour
_BOOK_SECONDS = 60
_NO_TIMES = np.empty(0, np.int64)


class RateBudget:
    """The weight spent at one address in the last minute. It stays at zero where ccxt's limiter is relied on."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._spent: deque[tuple[float, int]] = deque()
        self.starting = asyncio.Lock()  # markets start one at a time, in the order that they asked

    def spent(self) -> int:
        now = self._clock.now()
        while self._spent and abs(now - self._spent[0][0]) > 60:  # the clock may have been set back
            self._spent.popleft()
        return sum(weight for _, weight in self._spent)

    async def below(self, weight: int) -> None:
        while self.spent() >= weight:
            await asyncio.sleep(GLANCE_SECONDS)

    def pace_hyperliquid(self, exchange: Any) -> None:
        fetch, exchange.enableRateLimit = exchange.fetch, False

        async def paced(url: str, method: str, headers: Any, body: str) -> Any:
            kind, reply = json.loads(body)["type"], ()
            weight = _LIGHT_WEIGHTS.get(kind, _WEIGHT)
            await self.below(MOST_WEIGHT - weight)
            try:
                reply = await fetch(url, method, headers, body)
                return reply
            finally:
                if kind in _ROWS_PER_WEIGHT and isinstance(reply, list):
                    weight += -(-len(reply) // _ROWS_PER_WEIGHT[kind])
                self._spent.append((self._clock.now(), weight))

        exchange.fetch = paced


class SharedConnection(Connection):
    """Its users' reads take turns."""

    def __init__(self, source: Source, budget: RateBudget) -> None:
        super().__init__(source.exchange, source.base_url, websockets=True)
        self.budget, self.users, self._reading = budget, 0, asyncio.Lock()
        # Each call then gives the latest of its cache, so no update can fall between two calls.
        self.exchange.newUpdates = False
        if self.id == "hyperliquid":
            budget.pace_hyperliquid(self.exchange)

    async def read(self, request: Callable[[], Awaitable[T]], not_found: str | None = None) -> T:
        async with self._reading:
            return await super().read(request, not_found)

    async def listing(self, symbol: str, timeframe: str) -> ExchangeListing:
        return await find_pair(self, symbol, timeframe, reload=symbol not in (self.exchange.markets or ()))

    def has_room(self, weight: int) -> bool:
        busy = self._reading.locked() or self.budget.starting.locked()
        return not busy and self.budget.spent() < weight


class Connections:
    """An exchange's markets share one connection, and with it a websocket and a request budget.

    Use from one event loop. A connection closes with its last user, and its budget outlasts it.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._budgets: dict[tuple[str, str | None], RateBudget] = {}
        self._open: dict[tuple[str | None, ...], SharedConnection] = {}

    @asynccontextmanager
    async def to(self, source: Source) -> AsyncIterator[SharedConnection]:
        address = source.exchange.lower(), source.base_url
        key = (*address, *(kinds_to_load(address[0], source.symbol) or ()))
        if key not in self._open:
            self._open[key] = SharedConnection(
                source, self._budgets.setdefault(address, RateBudget(self._clock))
            )
        connection = self._open[key]
        connection.users += 1
        try:
            yield connection
        finally:
            connection.users -= 1
            if not connection.users:
                await self._open.pop(key).exchange.close()


class Stream:
    """`stored` need only hold the market's last few bars. `watch` may be replaced while it runs.

    `post` takes any News, and changes to the market's Price.
    """

    def __init__(
        self, stored: Market, watch: Watch, post: Callable[..., None], config: FloorConfig, store: Store
    ) -> None:
        self.watch, self._recent = watch, Recent(store)
        self._stored, self._post, self._config, self._clock = stored, post, config, store.clock
        self._name, self._step = stored.name, stored.bar_seconds
        self._last = int(stored.bars.timestamp[-1])
        self._funded_until = int(stored.funding.time[-1]) if stored.funding else self._last
        self._quoted_at = self._bars_asked_at = self._funding_asked_at = self._book_asked_at = -math.inf
        self._quotes = 0

    async def run(self, connections: Connections) -> None:
        while True:
            try:
                async with connections.to(self.watch.source) as connection:
                    await self._follow(connection)
            except Exception as error:  # ccxt's parsers trip over odd replies in many ways
                self._post(streaming=False, problem=_worded(error))
            await asyncio.sleep(self._config.poll_seconds)

    async def _follow(self, connection: SharedConnection) -> None:
        async with connection.budget.starting:
            await connection.budget.below(STARTING_WEIGHT)
            listing = await self._start(connection)
        has = connection.exchange.has
        async with asyncio.TaskGroup() as tasks:
            if has.get("watchOHLCV"):
                tasks.create_task(self._keep_up(self._stream_bars, listing))
            if has.get("watchBidsAsks") or has.get("watchOrderBook"):
                tasks.create_task(self._keep_up(self._stream_quotes, listing))
            await self._poll(listing, connection)

    async def _start(self, connection: SharedConnection) -> ExchangeListing:
        """One page of bars shows that it is the same market, and brings those that were missed."""
        timeframe = offered_timeframe(connection, timeframe_label(self._step))
        listing = await connection.listing(self.watch.source.symbol, timeframe)
        closed = closed_before(await connection.now(self._clock), self._step)
        theirs = await refuse_another_market(self._stored, listing)
        rows = np.column_stack([getattr(theirs, name) for name in COLUMNS])
        rows, last = rows[rows[:, 0] < closed], int(self._stored.bars.timestamp[-1])
        # Before any quote or later bar, so that no order follows from the part of a bar that a file held.
        if without_forming_bar(self._stored.bars, theirs)[0] is not self._stored.bars:
            if last >= closed:
                raise ForvenError(
                    f"Its last bar, at {iso(last)}, has not closed. The feed starts once it has."
                )
            await asyncio.to_thread(self._recent.complete, self._name, rows)
        with suppress(Exception):  # it is asked for again, and the fault then reported
            await self._ask_for_quote(listing)
        if not self.watch.reads_funding:
            self._deliver(rows)
        self._post(problem="")
        return listing

    async def _keep_up(
        self, stream: Callable[[ExchangeListing], Awaitable[None]], listing: ExchangeListing
    ) -> None:
        pause = 0.5
        while True:
            began = self._clock.now()
            # Polling stands in, and reports any fault that it shares. ccxt gives the watchers of one symbol
            # one future, which the end of another market's stream cancels.
            with suppress(Exception, asyncio.CancelledError):
                await stream(listing)
            if (task := asyncio.current_task()) and task.cancelling():
                return
            self._post(streaming=False)
            lasted = self._clock.now() - began > self._config.poll_seconds
            pause = 0.5 if lasted else min(2 * pause, self._config.poll_seconds)
            await asyncio.sleep(pause)

    async def _stream_bars(self, listing: ExchangeListing) -> None:
        """A bar has closed when the next has begun. It is whole only if this connection saw it forming."""
        exchange, first_seen = listing.connection.exchange, None
        depth = 3 + 2 * GRACE_SECONDS // self._step  # back to where polling leaves off
        while True:
            candles = await exchange.watch_ohlcv(listing.symbol, listing.timeframe, None, depth)
            if not len(rows := candle_rows(candles)):
                continue
            forming = rows[:, 0].max()
            first_seen = first_seen or forming
            closed = rows[(rows[:, 0] >= first_seen) & (rows[:, 0] > self._last) & (rows[:, 0] < forming)]
            unbroken = np.array_equal(closed[:, 0], self._last + self._step * np.arange(1, len(closed) + 1))
            if len(closed) and unbroken and not self._needs_funding_first():
                self._deliver(closed)

    async def _stream_quotes(self, listing: ExchangeListing) -> None:
        exchange, symbol = listing.connection.exchange, listing.symbol
        while True:
            if exchange.has.get("watchBidsAsks"):
                best = (await exchange.watch_bids_asks([symbol]))[symbol]
                self._quote(best["bid"], best["ask"], streaming=True)
            else:
                self._quote(*_best(await exchange.watch_order_book(symbol)), streaming=True)

    async def _poll(self, listing: ExchangeListing, connection: SharedConnection) -> None:
        while True:
            try:
                if await self._ask_what_is_due(listing):
                    self._post(problem="")
                if self._funding_is_due() and connection.has_room(FUNDING_WEIGHT):
                    await self._ask_for_funding(listing)
                book_is_old = self._clock.now() - self._book_asked_at >= _BOOK_SECONDS
                if self.watch.walks_book and book_is_old and connection.has_room(BOOK_WEIGHT):
                    self._book_asked_at = self._clock.now()
                    self._post(book=await read_book(listing))
            except Exception as error:
                self._post(problem=_worded(error))
                await asyncio.sleep(self._config.poll_seconds)
            await asyncio.sleep(GLANCE_SECONDS)

    async def _ask_what_is_due(self, listing: ExchangeListing) -> bool:
        now, every = self._clock.now(), self._config.poll_seconds
        overdue = self._last + 2 * self._step + GRACE_SECONDS
        bars = now >= overdue and (self._bars_asked_at < overdue or now - self._bars_asked_at >= every)
        # A bar that comes by polling is traded at a quote that is as fresh as it is.
        if quote := now - self._quoted_at >= (1 if bars else every):
            await self._ask_for_quote(listing)
        if bars:
            if self._needs_funding_first():
                await self._ask_for_funding(listing)
            await self._ask_for_bars(listing)
        return bars or quote

    def _funding_is_due(self) -> bool:
        """Until this hour's settlement has come, which on some exchanges is only every few hours."""
        now, hour = self._clock.now(), SHORTEST_FUNDING_SECONDS
        settled = (now - GRACE_SECONDS) // hour * hour
        asked = (
            self._funding_asked_at >= settled + GRACE_SECONDS
            and now - self._funding_asked_at < _FUNDING_SECONDS
        )
        return self._funded_until < settled - hour // 2 and not asked

    async def _ask_for_quote(self, listing: ExchangeListing) -> None:
        self._quoted_at, exchange, quotes = self._clock.now(), listing.connection.exchange, self._quotes
        depth = 5 if exchange.id.startswith("binance") else None  # its default book is a heavy request
        book = await listing.connection.read(lambda: exchange.fetch_order_book(listing.symbol, depth))
        if self._quotes == quotes:  # one that was streamed meanwhile is newer
            self._quote(*_best(book), streaming=False)

    async def _ask_for_bars(self, listing: ExchangeListing) -> None:
        self._bars_asked_at, step = self._clock.now(), self._step
        # The time is read first: a bar that was forming when its page was sent must not pass for closed.
        span = Span(self._last + step, closed_before(await listing.connection.now(self._clock), step))
        if span.start >= span.end:
            self._bars_asked_at -= (
                self._config.poll_seconds - 1
            )  # our clock is ahead, so it is due any moment
        async for rows, _ in missing_pages(listing.bars, _NO_TIMES, span, step, listing.page_size, step):
            self._deliver(rows)

    async def _ask_for_funding(self, listing: ExchangeListing) -> None:
        self._funding_asked_at, hour = self._clock.now(), SHORTEST_FUNDING_SECONDS
        exchange = listing.connection.exchange
        if listing.instrument is not Instrument.PERPETUAL or not exchange.has.get("fetchFundingRateHistory"):
            return
        span = Span(self._funded_until + hour // 2, int(self._clock.now()) + 1)
        async for rows, _ in missing_pages(
            listing.funding, _NO_TIMES, span, hour, listing.funding_page_size, hour
        ):
            if len(rows):
                self._funded_until = int(rows[-1, 0])
                self._post(News(funding=rows), funding_rate=float(rows[-1, 1]))

    def _needs_funding_first(self) -> bool:
        """A rule that reads funding sees, in its backtest, a settlement that falls on the bar's close."""
        on_the_hour = (self._last + 2 * self._step) % SHORTEST_FUNDING_SECONDS == 0
        return self.watch.reads_funding and on_the_hour

    def _deliver(self, rows: Floats) -> None:
        rows = rows[(rows[:, 0] > self._last) & possible_rows(as_bars(rows))]
        if len(rows):
            self._last = int(rows[-1, 0])
            self._post(News(rows), closed_at=self._last + self._step)

    def _quote(self, bid: float | None, ask: float | None, streaming: bool) -> None:
        if bid and ask and 0 < bid <= ask < math.inf:
            self._quoted_at, self._quotes = self._clock.now(), self._quotes + 1
            self._post(bid=bid, ask=ask, quoted_at=self._quoted_at, streaming=streaming)


def _best(book: dict[str, list[list[float]]]) -> tuple[float | None, float | None]:
    return (book["bids"][0][0], book["asks"][0][0]) if book["bids"] and book["asks"] else (None, None)


def _worded(error: Exception) -> str:
    return str(error) if isinstance(error, ForvenError) else f"The feed failed ({error!r:.120})."
