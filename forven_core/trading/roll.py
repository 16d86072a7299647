"""Bars with room to spare, so that adding to them does not copy those before."""

import numpy as np

from forven_core.markets.bars import COLUMNS, Bars

_LEAST_SPARE = 128


class Roll:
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
