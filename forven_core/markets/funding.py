"""Which times a perpetual's settlements cover, by rule 13 of docs/simulator.md."""

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Ints, Market, bar_closes
from forven_core.markets.instrument import Instrument

_USUAL_SECONDS = 8 * 3600


def funding_holes(settlements: Ints) -> tuple[Floats, Floats]:
    """The starts and ends of the stretches not covered, in order. The first and the last are endless.

    Intervals change, so each is judged by its neighbours. Bars may run on until the next settlement is due.
    """
    if not len(settlements):
        return np.array([-np.inf]), np.array([np.inf])
    time = np.sort(settlements)
    gaps = np.diff(time)
    beside = np.maximum(np.append(0, gaps[:-1]), np.append(gaps[1:], 0)) if len(gaps) > 1 else gaps
    hole = gaps > np.minimum(1.5 * beside, DAY_SECONDS)
    lead, tail = gaps[~hole][[0, -1]] if not hole.all() else (_USUAL_SECONDS,) * 2
    # The settlement that ends a hole still covers one interval, as long as the last whole one.
    last_whole = np.maximum.accumulate(np.where(hole, -1, np.arange(len(gaps))))
    covers = np.where(last_whole < 0, lead, gaps[last_whole])[hole]
    starts = np.concatenate([[-np.inf], time[:-1][hole], [time[-1] + tail]])
    ends = np.concatenate([[time[0] - lead], time[1:][hole] - covers, [np.inf]])
    return starts[starts < ends], ends[starts < ends]


def lacks_funding(market: Market, during: Market) -> NDArray[np.bool_]:
    """For each bar of `during`, whether a settlement of `market` is missing there."""
    stamps = during.bars.timestamp
    if market.instrument is not Instrument.PERPETUAL:
        return np.zeros(len(stamps), bool)
    starts, ends = funding_holes(market.funding.time if market.funding else stamps[:0])
    return starts[np.searchsorted(ends, stamps, side="right")] < bar_closes(stamps, during.bar_seconds)
