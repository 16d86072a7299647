"""Stored bars and series for running agents, read again only when they have changed."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from forven_core.exchanges.recent import LAST_BAR, Recent, with_news
from forven_core.markets.bars import Market
from forven_core.store import Store
from swarm.feed import Feed


class Listing(NamedTuple):
    closed: int  # when its last bar closed, or the clock if that is earlier
    days_per_year: float
    generated: bool
    resolved: bool


def listings(store: Store) -> dict[str, Listing]:
    now = int(store.clock.now())
    rows = store.database.rows(
        f"SELECT name, {LAST_BAR} + bar_seconds, days_per_year, generated, resolved_at <= ? FROM markets", now
    )
    return {
        name: Listing(min(closed, now), year, bool(generated), bool(resolved))
        for name, closed, year, generated, resolved in rows
    }


class Supply:
    def __init__(self, store: Store) -> None:
        self._store, self._recent = store, Recent(store)
        self._joined: dict[str, tuple[tuple[Any, ...], Market]] = {}
        self._held: dict[tuple[str, str], tuple[tuple[Any, ...], Any]] = {}

    def feed(self, markets: Iterable[str], series: Iterable[str], until: int) -> Feed:
        """What was known at `until`, sealed bars and the feed's latest included."""
        return Feed(
            {name: self._market(name) for name in markets},
            {name: self._read("series", "file", name, self._store.series.load) for name in series},
        ).before(until)

    def _market(self, name: str) -> Market:
        news = self._recent.news(name)  # first, so that rows folded meanwhile are not missed
        stored = self._read("markets", "file, funding_file, resolved_at", name, self._store.markets.load)
        stamp, held = (stored, len(news.bars), len(news.funding)), self._joined.get(name)
        if held is None or held[0] != stamp:
            held = self._joined[name] = (stamp, with_news(stored, news))
        return held[1]

    def _read(self, table: str, columns: str, name: str, load: Callable[[str], Any]) -> Any:
        stamp = tuple(self._store.database.row(f"SELECT {columns} FROM {table} WHERE name = ?", name) or ())
        held = self._held.get((table, name))
        if held is None or held[0] != stamp:
            held = self._held[table, name] = (stamp, load(name))
        return held[1]
