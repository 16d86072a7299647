"""Markets laid on one calendar: tables with a row for each bar of the calendar, and a column for each member."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import DAY_SECONDS, YEAR_SECONDS
from forven_core.errors import DataError
from forven_core.markets.bars import Floats, Ints, Market, bar_closes

UNLISTED, HOLIDAY, TRADING = range(3)  # as in cpp_ext/src/operations.hpp
MISSES_TO_END = 5
MAX_CELLS = 100_000_000  # rows times members; a backtest needs some 80 bytes for each
LONGEST_CLOSURE_SECONDS = 4.5 * DAY_SECONDS


class Panel:
    """A member with no bars is never listed. Bars of unlike lengths share a row when they close together."""

    def __init__(self, markets: Sequence[Market]) -> None:
        self.markets = markets
        self.bar_seconds = min(market.bar_seconds for market in markets)
        self.days_per_year = max(market.days_per_year for market in markets)
        self.alike = len({(market.bar_seconds, market.days_per_year) for market in markets}) == 1
        stamps = [self._stamps(market) for market in markets]
        self.timestamp = _union(stamps)
        if not len(self.timestamp):
            raise DataError(f"Market '{markets[0].name}' has no bars to test on. Import earlier history.")
        if (cells := len(self.timestamp) * len(markets)) > MAX_CELLS:
            raise DataError(
                f"{len(markets):,} members over {len(self.timestamp):,} bars make {cells:,} prices, and the limit "
                f"is {MAX_CELLS:,}. Use fewer members, or longer bars."
            )
        # For each member, the row of each of its bars.
        self.rows: list[Ints] = [np.searchsorted(self.timestamp, each) for each in stamps]

    def __len__(self) -> int:
        return len(self.timestamp)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.markets)

    def count_before(self, time: int) -> int:
        return int(np.searchsorted(self.timestamp, time))

    def overlaps(self) -> Ints:
        """The rows whose bar is still open when the next row's opens."""
        return np.flatnonzero(np.diff(self.timestamp) < 0.9 * self.bar_seconds)

    @cached_property
    def spells(self) -> list[Ints]:
        """For each member, each time that it was listed: its first bar, the bar after its last, and the row at
        whose close it ended, which is the number of rows if it has not."""
        found = []
        for market, rows in zip(self.markets, self.rows, strict=True):
            ends = rows + MISSES_TO_END
            if (
                not self.alike
            ):  # A market's nights and weekends are not missed bars, whoever else trades then.
                shut = LONGEST_CLOSURE_SECONDS * (market.days_per_year < 360)
                grace = max(MISSES_TO_END * market.bar_seconds, shut)
                ends = np.maximum(ends, np.searchsorted(self.timestamp, self.timestamp[rows] + grace))
            last = np.flatnonzero(ends < np.append(rows[1:], np.iinfo(np.int64).max)[: len(rows)])
            first = np.append(0, last[:-1] + 1)[: len(last)]
            found.append(np.column_stack([first, last + 1, np.minimum(ends[last], len(self))]))
        return found

    @cached_property
    def status(self) -> NDArray[np.int8]:
        """UNLISTED, HOLIDAY or TRADING, at each row's close."""
        status = np.zeros(self.shape[::-1], np.int8)
        for own, rows, spells in zip(status, self.rows, self.spells, strict=True):
            for first, _, end in spells.tolist():
                own[rows[first] : end] = HOLIDAY
            own[rows] = TRADING
        return np.ascontiguousarray(status.T)

    @cached_property
    def listed(self) -> Floats:
        """How many members are, on each row."""
        return np.asarray(np.count_nonzero(self.status, axis=1), np.float64)

    @cached_property
    def years(self) -> Floats:
        """The time from each row's predecessor to it."""
        return np.diff(self.timestamp, prepend=self.timestamp[0] - self.bar_seconds) / YEAR_SECONDS

    @cached_property
    def groups(self) -> NDArray[np.int32]:
        return np.unique([market.terms.group for market in self.markets], return_inverse=True)[1].astype(
            np.int32
        )

    def day_ends(self, start: int = 0, stop: int | None = None) -> NDArray[np.bool_]:
        """Which of these rows is the last of them in its UTC day."""
        days = self.timestamp[start:stop] // DAY_SECONDS
        return np.append(days[1:] != days[:-1], True)[: len(days)]

    def on_bars(self, columns: Iterable[Floats]) -> Floats:
        """A table from a value for each bar of each member. It is 0 where a member has no bar."""
        table = np.zeros(self.shape)
        for block, members in self._blocks(zip(self.rows, columns, strict=True), table):
            for own, (rows, values) in zip(block, members, strict=True):
                own[rows] = values
        return table

    def standing(self, columns: Iterable[Floats]) -> Floats:
        """The same, but each value stands until the member's next bar, and is NaN before its first."""
        table = np.empty(self.shape)
        for block, members in self._blocks(zip(self.rows, columns, strict=True), table):
            for own, (rows, values) in zip(block, members, strict=True):
                first = rows[0] if len(rows) else len(self)
                own[:first] = np.nan
                whole = len(rows) == len(self) - first
                own[first:] = values if whole else np.repeat(values, np.diff(rows, append=len(self)))
        return table

    def _blocks(
        self, members: Iterable[tuple[Ints, Floats]], table: Floats, size: int = 32
    ) -> Iterable[tuple[Floats, list[tuple[Ints, Floats]]]]:
        """Members' columns are filled as rows and then turned, which is several times faster than writing them."""
        listed = list(members)
        for first in range(0, len(listed), size):
            some = listed[first : first + size]
            block = np.zeros((len(some), len(self)))
            yield block, some
            table[:, first : first + size] = block.T

    def _stamps(self, market: Market) -> Ints:
        stamps = market.bars.timestamp
        return (
            stamps
            if market.bar_seconds == self.bar_seconds
            else bar_closes(stamps, market.bar_seconds) - self.bar_seconds
        )


def _union(stamps: Sequence[Ints]) -> Ints:
    """Quick where most members' stamps are among the longest's, as they usually are."""
    union, *others = sorted(stamps, key=len, reverse=True)
    extra = []
    for each in filter(len, others):
        first = int(np.searchsorted(union, each[0]))
        if not np.array_equal(union[first : first + len(each)], each):
            extra.append(each[union[np.minimum(np.searchsorted(union, each), len(union) - 1)] != each])
    return np.unique(np.concatenate([union, *extra])) if extra else union
