"""What a market's stamps say about it: the length of a bar, the trading calendar and the holes.

Every function takes at least two sorted, distinct stamps. None reads a price, so sealed prices cannot
reach a search through them.
"""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Ints

ROUND_THE_CLOCK = 365.0
EXCHANGE_DAYS = 252.0
_WEEKS_PER_YEAR = 52
_DAYS_TO_TELL_A_CALENDAR = 14
_LONG_WEEKEND_SECONDS = 4.5 * DAY_SECONDS


def infer_bar_seconds(timestamp: Ints) -> int:
    """The commonest step or, where most bars are missing, the shortest common step that divides it."""
    steps, counts = np.unique(np.diff(timestamp), return_counts=True)
    commonest = steps[counts.argmax()]
    return int(steps[(commonest % steps == 0) & (counts >= 0.05 * counts.sum())].min(initial=commonest))


def infer_days_per_year(timestamp: Ints, bar_seconds: int) -> float:
    """How many UTC days of a year have a bar, rounded to a usual calendar so that holes do not move it."""
    if bar_seconds > DAY_SECONDS:
        return float(max(1, round(ROUND_THE_CLOCK * DAY_SECONDS / bar_seconds)))
    days = np.unique(timestamp // DAY_SECONDS)
    if days[-1] - days[0] < _DAYS_TO_TELL_A_CALENDAR:
        return ROUND_THE_CLOCK
    by_weekday = np.bincount(days % 7, minlength=7)
    trades_on = by_weekday > by_weekday.max() / 4
    weekdays = int(trades_on.sum())
    if weekdays == 7 or weekdays < 5:
        return ROUND_THE_CLOCK
    possible = trades_on[np.arange(days[0], days[-1] + 1) % 7].sum()
    keeps_holidays = len(days) < 0.985 * possible
    return EXCHANGE_DAYS if weekdays == 5 and keeps_holidays else float(weekdays * _WEEKS_PER_YEAR)


def find_gaps(timestamp: Ints, bar_seconds: int, days_per_year: float) -> Ints:
    """The index of the bar after each run of missing ones. Nights, weekends and holidays are no gaps."""
    steps = np.diff(timestamp)
    # Summer time and the lengths of months stretch a step without leaving room for a bar.
    breaks = steps > 1.25 * bar_seconds
    if days_per_year == ROUND_THE_CLOCK or bar_seconds > DAY_SECONDS:
        return np.flatnonzero(breaks) + 1
    closures = steps[breaks] <= _LONG_WEEKEND_SECONDS
    if bar_seconds < DAY_SECONDS:
        weeks = (timestamp[-1] - timestamp[0]) / (7 * DAY_SECONDS)
        resumes_at = timestamp[1:][breaks] % DAY_SECONDS
        _, which, counts = np.unique(resumes_at, return_inverse=True, return_counts=True)
        closures &= counts[which] >= max(2, weeks / 5)
    return np.flatnonzero(breaks)[~closures] + 1
