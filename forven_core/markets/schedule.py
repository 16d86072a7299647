"""What a market's stamps say about it: the length of a bar, the trading calendar and the holes.

Every function takes at least two sorted, distinct stamps. None reads a price, so sealed prices cannot
reach a search through them.
"""

from collections.abc import Iterable

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Ints
from forven_core.markets.timeframe import MONTH_SECONDS, WEEK_SECONDS

ROUND_THE_CLOCK = 365.0
EXCHANGE_DAYS = 252.0
EVERY_WEEKDAY = 260.0
MONDAY, FRIDAY, SATURDAY = 0, 4, 5
_WEEKS_PER_YEAR = 52
_DAYS_TO_TELL_A_CALENDAR = 14
_LONG_WEEKEND_SECONDS = 4.5 * DAY_SECONDS


def weekdays(timestamp: Ints) -> Ints:
    """In UTC, with Monday as 0."""
    return (timestamp // DAY_SECONDS + 3) % 7


def all_dates(stamps: Iterable[Ints]) -> Ints:
    """A universe's calendar: each stamp that any of its members has."""
    dates = np.zeros(0, np.int64)
    for own in stamps:
        places = np.searchsorted(dates, own)
        is_new = places == np.searchsorted(dates, own, "right")
        dates = np.insert(dates, places[is_new], own[is_new])
    return dates


def infer_bar_seconds(timestamp: Ints) -> int:
    """The commonest step or, where most bars are missing, the shortest common step that divides it.

    Holidays and the lengths of months move the dates of longer bars, so those are told by their median step.
    """
    every = np.diff(timestamp)
    steps, counts = np.unique(every, return_counts=True)
    commonest = steps[counts.argmax()]
    if commonest > 5 * DAY_SECONDS:
        median = np.quantile(every, 0.5, method="lower")
        if abs(median - WEEK_SECONDS) <= DAY_SECONDS:
            return WEEK_SECONDS
        is_fixed = len(steps) == 1 and counts[0] > 2  # as bars of four weeks or 30 days are
        for months in (1, 2, 3, 6, 12):
            if abs(median - months * MONTH_SECONDS) <= 4 * DAY_SECONDS and (months == 12 or not is_fixed):
                return months * MONTH_SECONDS
    return int(steps[(commonest % steps == 0) & (counts >= 0.05 * counts.sum())].min(initial=commonest))


def infer_days_per_year(timestamp: Ints, bar_seconds: int) -> float:
    """How many days of a year it trades, rounded to a usual calendar so that holes do not move it."""
    if bar_seconds > DAY_SECONDS:
        return float(max(1, round(ROUND_THE_CLOCK * DAY_SECONDS / bar_seconds)))
    days = np.unique((timestamp - _day_start(timestamp, bar_seconds)) // DAY_SECONDS)
    if days[-1] - days[0] < _DAYS_TO_TELL_A_CALENDAR:
        return ROUND_THE_CLOCK
    by_weekday = np.bincount(days % 7, minlength=7)
    trades_on = by_weekday > by_weekday.max() / 4
    per_week = int(trades_on.sum())
    if per_week == 7 or per_week < 5:
        return ROUND_THE_CLOCK
    possible = trades_on[np.arange(days[0], days[-1] + 1) % 7].sum()
    keeps_holidays = len(days) < 0.985 * possible
    return EXCHANGE_DAYS if per_week == 5 and keeps_holidays else float(per_week * _WEEKS_PER_YEAR)


def _day_start(timestamp: Ints, bar_seconds: int) -> int:
    """A time of day, in seconds, at which the market is shut: Sydney's session runs over midnight UTC."""
    if bar_seconds >= DAY_SECONDS:  # Summer time may move the stamps to either side of their usual hour.
        return int(np.bincount(timestamp % DAY_SECONDS // 3600).argmax()) * 3600 - DAY_SECONDS // 2
    opening = np.bincount(timestamp % DAY_SECONDS // 3600, minlength=24)
    trading = sum(np.roll(opening, hours) for hours in range(-(-bar_seconds // 3600)))
    around = np.sum([np.roll(trading, hours) for hours in (-1, 0, 1)], axis=0)
    return int(around.argmin()) * 3600 if around.min() < 0.02 * around.max() else 0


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
