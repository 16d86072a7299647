"""Stored bars and series for running agents, read again only when they have changed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from forven_core.markets.bars import Bars, Market
from forven_core.store import Store
from forven_core.store.recent import (
    News,
    Recent,
    finished,
    market_revision,
    rows_after,
    series_revision,
    with_news,
)
from forven_core.trading.appending import BarBuffer
from swarm.execution.steps import Feed


class _LiveMarket:
    """A stored market, to which the feed's bars are added without copying its history."""

    def __init__(self, stored: Market, news: News) -> None:
        self.stored, self.market = stored, finished(stored, news.bars)
        self._buffer = BarBuffer(self.market.bars)

    def extended(self, market: Market, news: News) -> Market:
        """As `with_news`, for what this last made of the market."""
        if len(news.funding):
            market = with_news(market, News(funding=news.funding))
        if len(news.bars) and len(rows := rows_after(news.bars, market.bars.timestamp[-1:])):
            return replace(market, bars=self._buffer.extended(len(market.bars), Bars(*rows.T)))
        return market


class MarketData:
    def __init__(self, store: Store) -> None:
        self._store, self._recent = store, Recent(store)
        self._live: dict[str, _LiveMarket] = {}
        self._held: dict[tuple[object, str], tuple[object, Any]] = {}
        self._single: set[str] = set()

    def members(self, names: Sequence[str]) -> list[str]:
        """As `Markets.members`. A single market is looked up only once."""
        if self._single.issuperset(names):
            return list(names)
        members = self._store.markets.members(names)
        self._single.update(set(names).intersection(members))
        return members

    def feed(
        self,
        markets: Iterable[str],
        series: Iterable[str],
        until: int,
        fresh: Mapping[str, News] | None = None,
    ) -> Feed:
        """What was known at `until`, sealed bars and the feed's latest included. `fresh` rows are not stored yet."""
        read = self._store.series.load
        return Feed(
            {name: self._market(name, until, (fresh or {}).get(name)) for name in markets},
            {name: self._read(series_revision, name, read).before(until) for name in series},
        )

    def _market(self, name: str, until: int, fresh: News | None) -> Market:
        live = self._live.pop(name, None)
        # First, so that rows folded meanwhile are not missed.
        news = self._recent.news(name, live.market if live else None)
        stored = self._read(market_revision, name, self._store.markets.load)
        if live and live.stored is not stored:
            return self._market(name, until, fresh)
        live = self._live[name] = live or _LiveMarket(stored, news)
        market = live.market = live.extended(live.market, news)
        if fresh:  # the venue's clock may be ahead of ours
            market = live.extended(market, fresh)
            until = int(max([until, *fresh.bars[-1:, 0] + market.bar_seconds, *fresh.funding[-1:, 0]]))
        return market.before(until)

    def _read(self, revision: Callable[[Store, str], object], name: str, load: Callable[[str], Any]) -> Any:
        stamp = revision(self._store, name)
        held = self._held.get((revision, name))
        if held is None or held[0] != stamp:
            held = self._held[revision, name] = (stamp, load(name))
        return held[1]
