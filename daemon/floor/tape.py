"""Where the feed leaves prices and closed bars for other threads."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from daemon.floor.records import Price
from forven_core.exchanges.recent import News

_QUIET_SECONDS = 2.0


class Tape:
    """`prices` is replaced whole, so a reader that holds it has one consistent view."""

    def __init__(self, stirred: Callable[[], None] = lambda: None) -> None:
        self.prices: dict[str, Price] = {}
        self._news: dict[str, News] = {}
        self._lock, self._stirred = threading.Lock(), stirred

    def open(self, market: str, price: Price) -> None:
        with self._lock:
            self.prices = self.prices | {market: price}

    def post(self, market: str, news: News | None = None, **changes: Any) -> None:
        with self._lock:
            if market not in self.prices:
                return
            self.prices = self.prices | {market: self.prices[market].model_copy(update=changes)}
            if news:
                self._news[market] = self._news.get(market, News()).then(news)
        self._stirred()

    def close(self, market: str) -> None:
        with self._lock:
            self.prices = {name: price for name, price in self.prices.items() if name != market}

    def take(self) -> tuple[dict[str, News], dict[str, Price]]:
        """What has come since the last call, and the prices that go with it."""
        with self._lock:
            news, self._news = self._news, {}
            return news, self.prices


def near_a_close(prices: Iterable[Price], now: float) -> bool:
    """Whether a bar is about to close or just has. Whatever can wait does so then, to keep out of its order's way."""
    for price in prices:
        quiet = min(_QUIET_SECONDS, price.bar_seconds / 4)
        if (now - price.closed_at + quiet / 2) % price.bar_seconds < 1.5 * quiet:
            return True
    return False
