"""Whether two markets are so alike that seeing one's sealed bars is seeing the other's."""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.markets.joins import as_of, close_times

CORRELATION = 0.95
# Over a few days distinct assets often move as one, so a short overlap counts only if it is a near copy.
FULL_OVERLAP_DAYS = 30
SHORT_OVERLAP_DAYS = 5
SHORT_OVERLAP_CORRELATION = 0.9999
_LONGEST_CLOSURE_DAYS = 5
_LONGEST_RETURN_DAYS = 92


def daily_closes(market: Market) -> Floats:
    """Shape (2, days): each UTC day's number and its last close. A longer bar belongs to its last day."""
    days = np.maximum(market.bars.timestamp, close_times(market) - DAY_SECONDS) // DAY_SECONDS
    last = np.append(np.diff(days) > 0, True)
    return np.stack([days[last], market.bars.close[last]])


class Pattern:
    """One market's `daily_closes`, laid out by day so that each comparison is a single pass."""

    def __init__(self, closes: Floats) -> None:
        self._closes, self._spacing = closes, _spacing(closes)
        # An empty day at either end stands for all the days outside its span.
        self._first_day = int(closes[0, 0]) - 1
        self._by_day = np.zeros(int(closes[0, -1]) - self._first_day + 2)
        self._by_day[closes[0].astype(np.int64) - self._first_day] = closes[1]

    def fits(self, other: Floats) -> bool:
        """Vendors date one session a day apart, so a shift either way is tried too."""
        shifts, days = (0, -1, 1), other[0].astype(np.int64)
        if max(self._spacing, spacing := _spacing(other)) > _LONGEST_CLOSURE_DAYS:
            # A week or a month may end on a day with no trading.
            fine, coarse = (other, self._closes) if spacing < self._spacing else (self._closes, other)
            ends = coarse[0].astype(np.int64)
            return any(_correlated(_last_close(fine, ends + shift), coarse[1], ends) for shift in shifts)
        days -= self._first_day
        return any(
            _correlated(self._by_day.take(days + shift, mode="clip"), other[1], days) for shift in shifts
        )


def _spacing(closes: Floats) -> float:
    """The mean number of days from one close to the next."""
    return float(closes[0, -1] - closes[0, 0]) / (closes.shape[1] - 1) if closes.shape[1] > 1 else 1.0


def _last_close(closes: Floats, days: Ints) -> Floats:
    return np.nan_to_num(as_of(closes[0].astype(np.int64), closes[1], days, _LONGEST_CLOSURE_DAYS))


def _correlated(ours: Floats, theirs: Floats, days: Ints) -> bool:
    """Closes of the same days. Ours are 0 where there is none."""
    shared = ours > 0
    ours, theirs = ours[shared], theirs[shared]
    least = CORRELATION
    if len(ours) <= FULL_OVERLAP_DAYS:
        # A copy may end in the middle of its last day.
        ours, theirs, least = ours[:-1], theirs[:-1], SHORT_OVERLAP_CORRELATION
    if len(ours) <= SHORT_OVERLAP_DAYS:
        return False
    with np.errstate(all="ignore"):  # A flat market correlates with nothing.
        x, y = ours[1:] / ours[:-1] - 1, theirs[1:] / theirs[:-1] - 1
        if not _move_together(x, y, least):
            return False
        # One return across years out of an index would outweigh all the daily ones.
        steps = np.diff(days[shared])[: len(x)]
        usual = steps <= max(_LONGEST_RETURN_DAYS, 3 * np.median(steps))
        return _move_together(x[usual], y[usual], least)


def _move_together(x: Floats, y: Floats, least: float) -> bool:
    x, y = x - x.sum() / len(x), y - y.sum() / len(y)
    # The sign is lost, since a pair quoted the other way up, or an inverse fund, shows the same moves.
    return bool((x @ y) ** 2 > least**2 * (x @ x) * (y @ y))
