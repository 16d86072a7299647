"""Bars and funding from the feed. They wait in a table, since adding to a market rewrites its whole file."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import COLUMNS, Bars, Floats, Ints, Market, Series
from forven_core.markets.extension import without_forming_bar
from forven_core.markets.pushes import PUSHED
from forven_core.markets.timeframe import bar_close_sql
from forven_core.store import Store

# The opening stamp of a market's last bar, in a query on `markets`.
_LAST_BAR = (
    "max(last_time, coalesce((SELECT max(timestamp) FROM recent_bars WHERE market = name), last_time))"
)
# The same, where a universe's is that of any member.
_LAST_OF_ANY = f"""CASE WHEN file NOT NULL THEN {_LAST_BAR} ELSE max(last_time, coalesce((
    SELECT max((SELECT max(timestamp) FROM recent_bars WHERE recent_bars.market = members.market))
    FROM members WHERE universe = name), last_time)) END"""


class News(NamedTuple):
    """Rows led by their time in seconds, oldest first: closed bars, and settlements with their rates."""

    bars: Floats = np.empty((0, len(COLUMNS)))
    funding: Floats = np.empty((0, 2))

    def then(self, later: "News") -> "News":
        return News(*(np.vstack(pair) for pair in zip(self, later, strict=True)))


def with_news(market: Market, news: News) -> Market:
    """The market with whatever is later than its own last bar and last settlement."""
    bars, funding = market.bars, market.funding
    if len(rows := rows_after(news.bars, bars.timestamp[-1:])):
        columns = [getattr(bars, name) for name in COLUMNS]
        bars = Bars(
            *(np.append(old, new.astype(old.dtype)) for old, new in zip(columns, rows.T, strict=True))
        )
    if len(rows := rows_after(news.funding, funding.time[-1:] if funding else bars.timestamp[:0])):
        times, rates = rows[:, 0].astype(np.int64), rows[:, 1].copy()
        if funding:
            times, rates = np.append(funding.time, times), np.append(funding.value, rates)
        funding = Series(times, times, rates)
    unchanged = bars is market.bars and funding is market.funding
    return market if unchanged else replace(market, bars=bars, funding=funding)


class Recent:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def add(self, market: str, news: News) -> None:
        """Also notes each stretch that the feed skipped, since a later fetch may fill it."""
        with self._database.transaction():
            step, last = self._database.rows(
                f"SELECT bar_seconds, {_LAST_BAR} FROM markets WHERE name = ?", market
            )[0]
            for stamp, *values in rows_after(news.bars, np.array([last])).tolist():
                if stamp > last + step:
                    self._database.write(
                        "INSERT INTO feed_holes VALUES (?, ?, ?)", market, last + step, stamp
                    )
                self._database.write(
                    "INSERT INTO recent_bars VALUES (?, ?, ?, ?, ?, ?, ?)", market, stamp, *values
                )
                last = stamp
            for row in news.funding.tolist():
                self._database.write("INSERT OR IGNORE INTO recent_funding VALUES (?, ?, ?)", market, *row)

    def news(self, market: str, known: Market | None = None) -> News:
        """The waiting rows, or only those later than the last bar and the last settlement of `known`."""
        bars = f"SELECT {', '.join(COLUMNS)} FROM recent_bars WHERE market = ? AND timestamp > ? ORDER BY 1"
        funding = "SELECT time, rate FROM recent_funding WHERE market = ? AND time > ? ORDER BY 1"
        last_bar = int(known.bars.timestamp[-1]) if known and len(known.bars) else -math.inf
        last_paid = int(known.funding.time[-1]) if known and known.funding else -math.inf
        with self._database.snapshot():
            found = [
                list(map(tuple, self._database.rows(sql, market, after)))
                for sql, after in ((bars, last_bar), (funding, last_paid))
            ]
        return News(
            np.array(found[0], float).reshape(-1, len(COLUMNS)), np.array(found[1], float).reshape(-1, 2)
        )

    def load(self, market: str) -> Market:
        # In this order, rows that are folded meanwhile are read twice rather than missed.
        news = self.news(market)
        return with_news(finished(self._store.markets.load(market), news.bars), news)

    def complete(self, market: str, closed: Floats) -> None:
        """Replaces the last bar in the market's file, if it was unfinished and is among these closed ones."""
        stored = self._store.markets.load(market)
        if (held := finished(stored, closed)) is not stored:
            self._store.markets.add(with_news(held, News(closed[closed[:, 0] == stored.bars.timestamp[-1]])))

    def holes(self, market: str) -> list[tuple[int, int]]:
        """The feed had no bar that opened from the first time of a pair until before the second."""
        sql = "SELECT since, until FROM feed_holes WHERE market = ?"
        return [(since, until) for since, until in self._database.rows(sql, market)]

    def waiting_since(self) -> dict[str, int]:
        """By market, when the oldest bar that is not yet in its file closed."""
        sql = "SELECT market, min(timestamp) + bar_seconds FROM recent_bars JOIN markets ON name = market GROUP BY 1"
        return {row[0]: row[1] for row in self._database.rows(sql)}

    def fold(self, market: str) -> None:
        """Moves the waiting rows into the market's file, where backtests and searches find them."""
        whole = self.load(market)
        self._store.markets.add(whole, jumps="keep")  # Agents have traded them, and nobody is there to ask.
        with self._database.transaction():
            last = int(whole.bars.timestamp[-1])
            self._database.write("DELETE FROM recent_bars WHERE market = ? AND timestamp <= ?", market, last)
            if whole.funding:
                paid = int(whole.funding.time[-1])
                self._database.write(
                    "DELETE FROM recent_funding WHERE market = ? AND time <= ?", market, paid
                )


def finished(market: Market, rows: Floats) -> Market:
    """Less its last bar, if the rows show that it went on trading."""
    bars, _ = without_forming_bar(market.bars, Bars(*rows.T))
    return market if bars is market.bars else replace(market, bars=bars)


def rows_after(rows: Floats, last: Ints) -> Floats:
    return rows[rows[:, 0] > last[0]] if len(last) else rows


class MarketState(NamedTuple):
    closed: int  # when its last bar closed, or the clock if that is earlier
    bar_seconds: int
    days_per_year: float
    generated: bool
    resolved: bool
    members: int  # 0 for a single market


def market_states(store: Store) -> dict[str, MarketState]:
    now = int(store.clock.now())
    columns = f"name, {bar_close_sql(_LAST_OF_ANY)}, bar_seconds, days_per_year, generated, resolved_at <= ?"
    rows = store.database.rows(f"SELECT {columns}, member_count FROM markets", now)
    return {
        name: MarketState(min(closed, now), seconds, year, bool(generated), bool(resolved), members or 0)
        for name, closed, seconds, year, generated, resolved, members in rows
    }


def market_revision(store: Store, name: str) -> tuple[object, ...]:
    """It changes whenever the stored market does, and costs no read of its files."""
    return tuple(
        store.database.row("SELECT file, funding_file, resolved_at FROM markets WHERE name = ?", name) or ()
    )


def series_revision(store: Store, name: str) -> tuple[object, ...]:
    if name.startswith(PUSHED):
        return (store.pushes.last_stamp(name.removeprefix(PUSHED)),)
    return tuple(store.database.row("SELECT file FROM series WHERE name = ?", name) or ())
