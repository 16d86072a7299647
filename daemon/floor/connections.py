"""The feed's connections. An exchange's markets share one, and with it a websocket and a request budget."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from forven_core.clock import Clock
from forven_core.config.floor import Source
from forven_core.exchanges.connection import Connection, T
from forven_core.exchanges.listing import ExchangeListing, find_pair, kinds_to_load

# Weights a minute. Hyperliquid allows an address 1,200. The hive keeps to half, and 400 are the gateway's.
MOST_WEIGHT = 200  # for bars and quotes that the websocket did not bring
STARTING_WEIGHT = 170  # a market starts only while less is spent, which leaves room for those that run
FUNDING_WEIGHT = 130  # and funding is asked for only below this

# From Hyperliquid's "Rate limits and user limits". ccxt's own limiter takes 4 for a candle request's 20.
_WEIGHT, _LIGHT_WEIGHTS = 20, {"l2Book": 2, "exchangeStatus": 2}
_ROWS_PER_WEIGHT = {"candleSnapshot": 60, "fundingHistory": 20}
GLANCE_SECONDS = 0.1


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

    def has_room_for_funding(self) -> bool:
        busy = self._reading.locked() or self.budget.starting.locked()
        return not busy and self.budget.spent() < FUNDING_WEIGHT


class Connections:
    """Use from one event loop. A connection closes with its last user, and its budget outlasts it."""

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
