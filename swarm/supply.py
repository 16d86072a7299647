"""Stored bars and series for running agents, read again only when they have changed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from forven_core.exchanges.recent import LAST_BAR, News, Recent, finished, with_news
from forven_core.markets.bars import Market
from forven_core.markets.timeframe import bar_close_sql
from forven_core.store import Store
from forven_core.trading.roll import Roll
from swarm.steps import Feed


class Listing(NamedTuple):
    closed: int  # when its last bar closed, or the clock if that is earlier
    bar_seconds: int
    days_per_year: float
    generated: bool
    resolved: bool


def listings(store: Store) -> dict[str, Listing]:
    now = int(store.clock.now())
    columns = f"name, {bar_close_sql(LAST_BAR)}, bar_seconds, days_per_year, generated, resolved_at <= ?"
    rows = store.database.rows(f"SELECT {columns} FROM markets", now)
    return {
        name: Listing(min(closed, now), seconds, year, bool(generated), bool(resolved))
        for name, closed, seconds, year, generated, resolved in rows
    }


class _Roll:
    """A stored market, to which the feed's bars are added without copying its history."""

    def __init__(self, stored: Market, news: News) -> None:
        self.stored, self.market = stored, finished(stored, news.bars)
        self._roll = Roll(self.market.bars)

    def extended(self, market: Market, news: News) -> Market:
        """As `with_news`, for what this last made of the market."""
        count, tail = len(market.bars), replace(market, bars=market.bars[-1:])
        if (joined := with_news(tail, news)) is tail:
            return market
        return replace(joined, bars=self._roll.extended(count, joined.bars[len(tail.bars) :]))


class Supply:
    def __init__(self, store: Store) -> None:
        self._store, self._recent = store, Recent(store)
        self._rolls: dict[str, _Roll] = {}
        self._held: dict[tuple[str, str], tuple[tuple[Any, ...], Any]] = {}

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
            {name: self._read("series", "file", name, read).before(until) for name in series},
        )

    def _market(self, name: str, until: int, fresh: News | None) -> Market:
        roll = self._rolls.pop(name, None)
        # First, so that rows folded meanwhile are not missed.
        news = self._recent.news(name, roll.market if roll else None)
        stored = self._read("markets", "file, funding_file, resolved_at", name, self._store.markets.load)
        if roll and roll.stored is not stored:
            return self._market(name, until, fresh)
        roll = self._rolls[name] = roll or _Roll(stored, news)
        market = roll.market = roll.extended(roll.market, news)
        if fresh:  # the venue's clock may be ahead of ours
            market = roll.extended(market, fresh)
            until = int(max([until, *fresh.bars[-1:, 0] + market.bar_seconds, *fresh.funding[-1:, 0]]))
        return market.before(until)

    def _read(self, table: str, columns: str, name: str, load: Callable[[str], Any]) -> Any:
        stamp = tuple(self._store.database.row(f"SELECT {columns} FROM {table} WHERE name = ?", name) or ())
        held = self._held.get((table, name))
        if held is None or held[0] != stamp:
            held = self._held[table, name] = (stamp, load(name))
        return held[1]
