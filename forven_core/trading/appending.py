"""Adds what is new to what is known of a market. No row that is known is ever changed."""

from dataclasses import replace

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import COLUMNS, Bars, Ints, Market, Series

_LEAST_SPARE = 128


class BarBuffer:
    """Bars with room to spare, so that adding to them does not copy those before."""

    def __init__(self, bars: Bars) -> None:
        self._room = bars  # never written to, since it has no row to spare

    def extended(self, count: int, more: Bars) -> Bars:
        """The first `count` bars that it last gave, then `more`. `count` is at least as many as it began with."""
        end = count + len(more)
        if end > len(self._room):
            size = end + max(end // 4, _LEAST_SPARE)
            room = Bars(np.empty(size, np.int64), *np.empty((len(COLUMNS) - 1, size)))
            _copy(self._room[:count], room, 0)
            self._room = room
        if end > count:
            _copy(more, self._room, count)
        return self._room[:end]


def _copy(bars: Bars, to: Bars, at: int) -> None:
    rows = slice(at, at + len(bars))
    for column, room in zip(vars(bars).values(), vars(to).values(), strict=True):
        room[rows] = column


def joined(
    known: Market, news: Market, buffers: dict[str | None, BarBuffer], key: str | None = None
) -> Market:
    """`buffers` holds the known bars, by other market. Empty it whenever their start is cut off."""
    others = {
        name: joined(known.others[name], other, buffers, name) if name in known.others else other
        for name, other in news.others.items()
    }
    series = {name: _joined_series(known.series.get(name), each) for name, each in news.series.items()}
    funding = news.funding and _joined_series(
        known.funding, news.funding, overdue_until(known) if len(known.bars) else None
    )
    return replace(
        known,
        bars=_joined_bars(known.bars, news.bars, buffers, key),
        funding=funding or known.funding,
        resolution=known.resolution or news.resolution,
        others={**known.others, **others},
        series={**known.series, **series},
        columns={name: _joined_series(known.columns.get(name), each) for name, each in news.columns.items()}
        or known.columns,
    )


def overdue_until(market: Market) -> int:
    """A settlement may be reported a little late. An old one is a backfill, and no charge on an open position."""
    return int(market.bars.timestamp[-1]) - DAY_SECONDS


def settled_until(market: Market) -> int:
    """Any settlement after this has yet to be charged."""
    reported = market.funding.known_at[-1:].tolist() if market.funding else []
    return max([overdue_until(market), *reported])


def rows_of(series: Series, rows: slice | Ints) -> Series:
    return Series(series.time[rows], series.known_at[rows], series.value[rows])


def _joined_bars(known: Bars, news: Bars, buffers: dict[str | None, BarBuffer], key: str | None) -> Bars:
    if not len(known):
        return news
    seen = news.count_before(known.timestamp[-1] + 1)
    if seen == len(news):
        return known
    if key not in buffers:
        buffers[key] = BarBuffer(known)
    return buffers[key].extended(len(known), news[seen:] if seen else news)


def _joined_series(known: Series | None, news: Series, after: int | None = None) -> Series:
    if known and len(known.known_at):
        after = int(known.known_at[-1]) if after is None else max(after, int(known.known_at[-1]))
    seen = 0 if after is None else int(news.known_at.searchsorted(after, "right"))
    if not known:
        return rows_of(news, slice(seen, None))
    if seen == len(news.time):
        return known
    return Series(*(np.concatenate([old, getattr(news, name)[seen:]]) for name, old in vars(known).items()))
