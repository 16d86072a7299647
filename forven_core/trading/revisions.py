"""Tells whether news contradicts what a Trader has been given, without keeping all of that."""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.bars import Market, Series
from forven_core.markets.timeframe import bar_close
from forven_core.strategies.code import names_read
from forven_core.strategies.language import Strategy

KEPT_ROWS = 2048  # more than a page of most exchanges' bars
_CELL_BYTES = 8

Columns = list[NDArray[Any]]  # the first holds the times that rows are ordered by


class ChangedHistoryError(DataError):
    """Indicators must be worked out again, and the history to do it with was not given."""


class _Table(NamedTuple):
    label: str
    columns: Columns
    delay: int | None  # from a row's time until bars may read it; None for the bars that are traded


class RevisionCheck:
    """Of the tables that a strategy's indicators read."""

    def __init__(self, strategy: Strategy, market: Market) -> None:
        self._others, self._series = strategy.others, strategy.series
        self._reads_funding = bool(names_read(strategy.inputs, "funding"))
        self._given: dict[str, _Given] = {}
        self.note(market)

    def note(self, news: Market) -> None:
        for label, columns, _ in self._tables(news):
            if label in self._given:
                self._given[label].extend(columns)
            elif len(columns[0]):
                self._given[label] = _Given(columns)

    def finds_change(self, news: Market, time: int) -> bool:
        """Whether `news` revises a row, or has one that the bars closed by `time` should have read.

        If so it is the whole history, or else ChangedHistoryError is raised.
        """
        tables = [each for each in self._tables(news) if len(each.columns[0])]
        if not (change := next(filter(None, (self._change(each, time) for each in tables)), None)):
            return False
        times = {each.label: each.columns[0] for each in tables}
        for label, given in self._given.items():
            if label not in times or times[label][0] > given.first or times[label][-1] < given.last:
                raise ChangedHistoryError(
                    f"The trader has gone by {change}. Call advance with the whole history, "
                    f"including {label} from {iso(given.first)} to {iso(given.last)}."
                )
        return True

    def _change(self, table: _Table, time: int) -> str | None:
        label, columns, delay = table
        given, times = self._given.get(label), columns[0]
        if given and (given.contradicts(columns) or (delay is not None and times[0] < given.first)):
            return f"rows of {label} that have since changed"
        new = times.searchsorted(given.last, "right") if given else 0
        if delay is not None and new < len(times) and (known := bar_close(int(times[new]), delay)) <= time:
            return f"{iso(known)} without {label}, which came late"
        return None

    def _tables(self, market: Market) -> Iterator[_Table]:
        yield _Table(f"the market {market.name}", list(vars(market.bars).values()), None)
        if self._reads_funding and market.funding:
            yield _Table(f"the funding of {market.name}", _columns(market.funding), 0)
        for name in self._others:
            if name != market.name and (other := market.others.get(name)):
                yield _Table(f"the market {name}", list(vars(other.bars).values()), other.bar_seconds)
        for name in self._series:
            if series := market.series.get(name):
                yield _Table(f"the series {name}", _columns(series), 0)


class _Given:
    """One table's latest rows, and a digest of each column before them."""

    def __init__(self, columns: Columns) -> None:
        self.first = int(columns[0][0])
        self.last = self.first - 1
        self._kept, self._digests = [bytearray() for _ in columns], [xxhash.xxh3_64() for _ in columns]
        self._digested = 0
        self._trusted = [weakref.ref(_owner(each)) for each in columns]
        self.extend(columns)

    def extend(self, columns: Columns) -> None:
        times = columns[0]
        if (new := times.searchsorted(self.last, "right")) == len(times):
            return
        self.last = int(times[-1])
        for kept, column in zip(self._kept, columns, strict=True):
            kept += _cells(column[new:])
        if (spare := len(self._kept[0]) // _CELL_BYTES - KEPT_ROWS) > KEPT_ROWS // 8:
            self._digested += spare
            for kept, digest in zip(self._kept, self._digests, strict=True):
                digest.update(kept[: spare * _CELL_BYTES])
                del kept[: spare * _CELL_BYTES]

    def contradicts(self, columns: Columns) -> bool:
        """Over the times that both cover. Rows before those kept are checked if `columns` has all of them."""
        times = columns[0]
        if times[0] > self.last:
            return False
        kept_times = np.frombuffer(self._kept[0])
        since, until = (
            kept_times.searchsorted(float(times[0])),
            kept_times.searchsorted(float(times[-1]), "right"),
        )
        del kept_times  # a bytearray cannot grow while it is viewed
        start, stop = times.searchsorted(self.first), times.searchsorted(self.last, "right")
        if not until:
            return False
        older = stop - start - (until - since)
        if older < 0 or not all(
            kept.startswith(_cells(column[start + older : stop]), since * _CELL_BYTES)
            for kept, column in zip(self._kept, columns, strict=True)
        ):
            return True
        if times[0] > self.first:
            return bool(older and since)
        return bool(older != self._digested) or not self._fits(
            [each[start : start + older] for each in columns]
        )

    def _fits(self, columns: Columns) -> bool:
        """Ever longer views of the same arrays are read once, so that a bar costs the same at any length."""
        for number, (column, digest) in enumerate(zip(columns, self._digests, strict=True)):
            if self._trusted[number]() is not (owner := _owner(column)):
                if xxhash.xxh3_64_digest(_cells(column)) != digest.digest():
                    return False
                self._trusted[number] = weakref.ref(owner)
        return True


def _columns(series: Series) -> Columns:
    return [series.known_at, series.time, series.value]


def _cells(column: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(column, float).data


def _owner(column: NDArray[Any]) -> NDArray[Any]:
    return column.base if isinstance(column.base, np.ndarray) else column
