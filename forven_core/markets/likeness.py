"""Whether two markets are so alike that seeing one's sealed bars is seeing the other's."""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Market

CORRELATION = 0.95
# Over a few days distinct assets often move as one, so a short overlap counts only if it is a near copy.
FULL_OVERLAP_DAYS = 30
SHORT_OVERLAP_DAYS = 5
SHORT_OVERLAP_CORRELATION = 0.9999


def daily_closes(market: Market) -> Floats:
    """Shape (2, days): each UTC day's number and its last close. A longer bar belongs to its last day."""
    days = (market.bars.timestamp + max(0, market.bar_seconds - DAY_SECONDS)) // DAY_SECONDS
    last = np.append(np.diff(days) > 0, True)
    return np.stack([days[last], market.bars.close[last]])


class Pattern:
    """One market's `daily_closes`, laid out by day so that each comparison is a single pass."""

    def __init__(self, closes: Floats) -> None:
        # An empty day at either end stands for all the days outside its span.
        self._first_day = int(closes[0, 0]) - 1
        self._by_day = np.zeros(int(closes[0, -1]) - self._first_day + 2)
        self._by_day[closes[0].astype(np.int64) - self._first_day] = closes[1]

    def fits(self, other: Floats) -> bool:
        """Vendors date one session a day apart, so a shift either way is tried too."""
        days = other[0].astype(np.int64) - self._first_day
        return any(
            _correlated(self._by_day.take(days + shift, mode="clip"), other[1]) for shift in (0, -1, 1)
        )


def _correlated(ours: Floats, theirs: Floats) -> bool:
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
        x, y = x - x.sum() / len(x), y - y.sum() / len(y)
        # The sign is lost, since a pair quoted the other way up, or an inverse fund, shows the same moves.
        return bool((x @ y) ** 2 > least**2 * (x @ x) * (y @ y))
