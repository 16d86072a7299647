"""One Trader's results by UTC day, and several such pooled into an agent's forward record."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Market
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
    moves = np.concatenate([[0.0], closes[1:] - closes[:-1]])[-count:]
    days = market.bars.timestamp[-count:] // DAY_SECONDS * DAY_SECONDS
    growth = np.log(np.maximum(1 + activity.returns, _RUIN))
    news = np.array([days, growth, moves, activity.pnl, activity.exposure, np.ones(count)]).T
    rows = np.concatenate([diary[-1:], news])
    starts = np.concatenate([[True], rows[1:, 0] != rows[:-1, 0]]).nonzero()[0]
    summed = np.add.reduceat(rows, starts)
    summed[:, 0] = rows[starts, 0]
    return np.concatenate([diary[:-1], summed])


def pooled(diaries: Sequence[Floats]) -> Pooled:
    """Markets have equal weights, and a closed one counts as flat."""
    if len(diaries) == 1:
        return _alone(diaries[0])
    days = np.unique(np.concatenate([diary[:, 0] for diary in diaries]))
    totals = np.zeros((3, len(days)))
    for stamps, *columns in map(_alone, diaries):
        totals[:, np.searchsorted(days, stamps)] += columns
    return Pooled(days, totals[0] / len(diaries), totals[1] / len(diaries), totals[2])


def _alone(diary: Floats) -> Pooled:
    """Skill is the return less the market's, times the mean exposure of the 90 days before."""
    stamps, growth, moves, profit, exposure, bars = diary.T.copy()
    first = stamps.searchsorted(stamps - _EXPOSURE_DAYS * DAY_SECONDS)
    held, counted = exposure.cumsum() - exposure, bars.cumsum() - bars
    usual = (held - held[first]) / np.maximum(counted - counted[first], 1)
    returns = np.expm1(growth)
    return Pooled(stamps, returns, returns - usual * np.expm1(moves), profit)
