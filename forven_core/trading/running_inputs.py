"""The columns of `Inputs`, for a history that grows at its end and is cut off at its start."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from cpp_ext import _kernel
from forven_core.markets import joins
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.strategies.code import Input, input_key, store
from forven_core.strategies.functions import INPUTS
from forven_core.strategies.inputs import Inputs, input_columns, longer_market


class RunningInputs:
    """An indicator on longer bars remembers the past. Every other input is looked up by time."""

    def __init__(self, outside: Iterable[Input], left_out: Mapping[Input, int]) -> None:
        self._outside, self._left_out = sorted(outside, key=lambda each: each.label), left_out
        self._higher = {each: _Higher(each, left_out) for each in self._outside if each.inner}
        self.keys = [input_key(name) for name in (*INPUTS, *(each.label for each in self._outside))]

    def rows(self, recent: Market, market: Market) -> Floats:
        """A row in the order of `keys` for each bar of `recent`, which is the end of `market`."""
        own = input_columns(recent.bars)
        columns = [own[name] for name in INPUTS]
        if self._outside:
            inputs = Inputs(recent, self._left_out)
            columns += [
                self._higher[each].column(market, joins.close_times(recent))
                if each.inner
                else inputs.column(each)
                for each in self._outside
            ]
        return np.array(columns, float).T

    def settle(self, market: Market, time: int) -> int:
        """Stops revising the longer bars that had closed by `time`. Gives the time after which rows are needed."""
        return min((each.settle(market, time) for each in self._higher.values()), default=time)


class _Higher:
    """Steps an expression once for each longer bar, and from the first again only if one has been revised.

    An input that came late would otherwise stay unknown for a whole window of longer bars.
    """

    def __init__(self, wanted: Input, left_out: Mapping[Input, int]) -> None:
        assert wanted.inner is not None
        self._program = wanted.inner.instructions + store(_kernel.SLOTS[0])
        self._seconds, self._inputs = (
            timeframe_seconds(wanted.name),
            RunningInputs(wanted.inner.inputs, left_out),
        )
        self._stream = _kernel.Stream(self._program, self._inputs.keys)
        self._settled, self._settled_until, self._settled_value = bytearray(), -(2**62), np.nan
        self._rows, self._values = np.empty((0, len(self._inputs.keys))), np.empty(0)  # stepped since

    def column(self, market: Market, now: Ints) -> Floats:
        closes = self._step(market)
        return joins.as_of(
            np.append(self._settled_until, closes), np.append(self._settled_value, self._values), now
        )

    def settle(self, market: Market, time: int) -> int:
        closes = self._step(market)
        if count := int(closes.searchsorted(time, "right")):
            self._settled += self._rows[:count].tobytes()
            self._settled_until, self._settled_value = int(closes[count - 1]), self._values[count - 1]
            self._rows, self._values = self._rows[count:], self._values[count:]
        return self._settled_until

    def _step(self, market: Market) -> Ints:
        """Brings the values up to date, and gives the closes of their bars."""
        unsettled = market.bars[market.count_closed(self._settled_until) :]
        longer = longer_market(replace(market, bars=unsettled), self._seconds)
        closes = joins.close_times(longer)
        count = int(closes.searchsorted(market.close_time(), "right"))
        rows = self._inputs.rows(longer, longer)[:count]
        if not np.array_equal(rows[: len(self._rows)], self._rows, equal_nan=True):
            self._stream = _kernel.Stream(self._program, self._inputs.keys)
            self._stream.feed(np.frombuffer(bytes(self._settled)).reshape(-1, rows.shape[1]))
            self._rows, self._values = rows[:0], np.empty(0)
        self._values = np.append(self._values, self._stream.feed(rows[len(self._rows) :])[:, 0])
        self._rows = rows
        return closes[:count]
