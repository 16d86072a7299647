"""One Trader's results by UTC day, and several such pooled into an agent's forward record."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import DAY_SECONDS, Floats, Market
from forven_core.trading import Activity

COLUMNS = 6  # the day's stamp, log growth, the market's log growth, profit, summed exposure, and bars
_EXPOSURE_DAYS = 90
_RUIN = 1e-12


class Pooled(NamedTuple):
    days: Floats
    returns: Floats
    skill_returns: Floats
    profits: Floats


def extended(diary: Floats, activity: Activity, market: Market) -> Floats:
    """With the bars that the activity closed, which are the last of `market`."""
    if not (count := len(activity.times)):
        return diary
    closes = np.log(np.maximum(market.bars.close[-count - 1 :], _RUIN))
    moves = np.diff(closes, prepend=closes[0])[-count:]
    days = market.bars.timestamp[-count:] // DAY_SECONDS * DAY_SECONDS
    growth = np.log(np.maximum(1 + activity.returns, _RUIN))
    news = np.column_stack([days, growth, moves, activity.pnl, activity.exposure, np.ones(count)])
    rows = np.vstack([diary[-1:], news])
    stamps, starts = np.unique(rows[:, 0], return_index=True)
    return np.vstack([diary[:-1], np.column_stack([stamps, np.add.reduceat(rows[:, 1:], starts)])])


def pooled(diaries: Sequence[Floats]) -> Pooled:
    """Markets have equal weights, and a closed one counts as flat.

    Skill is the return less the market's, times the mean exposure of the 90 days before.
    """
    days = np.unique(np.concatenate([diary[:, 0] for diary in diaries]))
    totals = np.zeros((3, len(days)))
    for diary in diaries:
        stamps, growth, moves, profit, exposure, bars = diary.T
        first = np.searchsorted(stamps, stamps - _EXPOSURE_DAYS * DAY_SECONDS)
        held, counted = (np.cumsum(each) - each for each in (exposure, bars))
        usual = (held - held[first]) / np.maximum(counted - counted[first], 1)
        returns = np.expm1(growth)
        totals[:, np.searchsorted(days, stamps)] += [returns, returns - usual * np.expm1(moves), profit]
    return Pooled(days, totals[0] / len(diaries), totals[1] / len(diaries), totals[2])
