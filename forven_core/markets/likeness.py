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


def alike(first: Floats, second: Floats) -> bool:
    """Compares `daily_closes`. Vendors date one session a day apart, so a shift either way is tried too."""
    return any(_correlated(first, second, shift) for shift in (0, -1, 1))


def _correlated(first: Floats, second: Floats, shift_days: int) -> bool:
    days, ours, theirs = np.intersect1d(
        first[0], second[0] + shift_days, assume_unique=True, return_indices=True
    )
    if len(days) <= SHORT_OVERLAP_DAYS:
        return False
    closes = np.stack([first[1, ours], second[1, theirs]])
    with np.errstate(all="ignore"):  # A flat market correlates with nothing.
        # A pair quoted the other way up, or an inverse fund, shows the same moves.
        correlation = abs(np.corrcoef(closes[:, 1:] / closes[:, :-1] - 1)[0, 1])
    return bool(correlation > (CORRELATION if len(days) > FULL_OVERLAP_DAYS else SHORT_OVERLAP_CORRELATION))
