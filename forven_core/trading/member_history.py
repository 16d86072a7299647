"""The history of a portfolio's members, which grows at its end, and the tables of its latest rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import Floats, Ints, Market, bar_closes
from forven_core.markets.panel import LONGEST_CLOSURE_SECONDS, MISSES_TO_END, Panel
from forven_core.strategies.code import names_read, read_input, table_key
from forven_core.strategies.functions import INPUTS
from forven_core.strategies.language import Strategy
from forven_core.strategies.universe_tables import UniverseTables
from forven_core.trading.appending import BarBuffer, joined
from forven_core.trading.running_inputs import RunningInputs


class MemberRows(NamedTuple):
    """The rows of `tables` from `first` on are new. `closes` has every row's closing time."""

    tables: UniverseTables
    first: int
    closes: Ints

    @classmethod
    def of(cls, markets: Sequence[Market], after: int) -> "MemberRows":
        tables = UniverseTables(markets)
        closes = bar_closes(tables.panel.timestamp, tables.panel.bar_seconds)
        return cls(tables, int(closes.searchsorted(after, "right")), closes)

    @property
    def panel(self) -> Panel:
        return self.tables.panel

    @property
    def new(self) -> range:
        return range(self.first, len(self.closes))


class MemberHistory:
    """Rows up to `time` have been taken. Taking the next costs the same after any length of history."""

    def __init__(self, strategy: Strategy, markets: Sequence[Market], time: int) -> None:
        self.markets, self.time = list(markets), time
        self.listed = np.zeros(len(markets), bool)
        self._strategy, self._reads_funding = strategy, bool(names_read(strategy.inputs, "funding"))
        self._buffers: list[dict[str | None, BarBuffer]] = [{} for _ in markets]
        self._longer = sorted((each for each in strategy.inputs if each.inner), key=lambda each: each.label)
        self._running = [RunningInputs(self._longer, {}) for _ in markets] if self._longer else []
        self._needed_from = 0  # Older bars cannot change whether a member is listed.

    def past(self) -> MemberRows | None:
        """Every row up to `time`, all counted as new. None if no member had a bar by then."""
        markets = [each.before(self.time) for each in self.markets]
        return (
            self._taken(MemberRows.of(markets, -(2**62))) if any(len(each.bars) for each in markets) else None
        )

    def add(self, news: Sequence[Market]) -> bool:
        """Gives whether some of it should have been read by a row that has been taken."""
        before = self._rows_read()
        self.markets = list(map(joined, self.markets, news, self._buffers))
        return self._rows_read() != before

    def complete_until(self) -> int:
        """No listed member's bar that closed by this time is still to come."""
        ends = [
            each.close_time()
            for each, listed in zip(self.markets, self.listed, strict=True)
            if listed and each.resolution is None
        ]
        return min(ends, default=self.latest)

    @property
    def latest(self) -> int:
        """When the last bar of any member closed."""
        return max((each.close_time() for each in self.markets if len(each.bars)), default=self.time)

    def take(self, until: int) -> MemberRows | None:
        """The rows that closed after `time` and by `until`, behind a few old ones. None if there are none."""
        stops = [each.count_closed(until) for each in self.markets]
        if all(stop <= each.count_closed(self.time) for each, stop in zip(self.markets, stops, strict=True)):
            return None
        ends = [
            replace(each, bars=each.bars[max(each.count_closed(self._needed_from) - 1, 0) : stop])
            for each, stop in zip(self.markets, stops, strict=True)
        ]
        return self._taken(MemberRows.of(ends, self.time))

    def inputs(self, rows: MemberRows, programs: Sequence[bytes]) -> dict[int, Floats]:
        """As `UniverseTables.given`. Call it for all rows taken, since indicators on longer bars remember them."""
        given = rows.tables.given(programs, self._strategy.inputs.difference(self._longer))
        columns = []
        for running, end, whole in zip(self._running, rows.tables.markets, self.markets, strict=False):
            if not len(end.bars):
                columns.append(np.empty((0, len(self._longer))))
                continue
            known = replace(whole, bars=whole.bars[: whole.count_closed(self.time)])
            columns.append(running.rows(end, known)[:, len(INPUTS) :])
            running.settle(known, min(self._needed_from, known.close_time()))
        for number, wanted in enumerate(self._longer):
            given[table_key(read_input(wanted.label))] = rows.panel.standing(
                each[:, number] for each in columns
            )
        return given

    def _taken(self, rows: MemberRows) -> MemberRows:
        panel, self.time = rows.panel, max(self.time, int(rows.closes[-1]))
        self.listed = panel.status[-1] > 0
        self._needed_from = int(rows.closes[max(len(panel) - MISSES_TO_END - 1, 0)])
        if not panel.alike:
            longest = max(each.bar_seconds for each in self.markets)
            self._needed_from -= int(max(LONGEST_CLOSURE_SECONDS, (MISSES_TO_END + 1) * longest))
        return rows

    def _rows_read(self) -> int:
        time, first = self.time, self.markets[0]  # Every member has the same outside inputs.
        series = [*first.series.values()]
        if self._reads_funding:
            series += [each.funding for each in self.markets if each.funding]
        return sum(each.count_closed(time) for each in (*self.markets, *first.others.values())) + sum(
            int(each.known_at.searchsorted(time, "right")) for each in series
        )
