"""Brings values from elsewhere onto a market's bars, as each was known at the bar's close.

Every function gives one value a bar, NaN where nothing current was known, and reads nothing later.
"""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Bars, Floats, Ints, Market, Series, bar_closes, bar_opens
from forven_core.markets.schedule import EVERY_WEEKDAY, ROUND_THE_CLOCK
from forven_core.markets.timeframe import WEEK_SECONDS

STALE_AFTER_SPACINGS = 5
_LONGEST_CLOSURE_SECONDS = 4.5 * DAY_SECONDS
_FIRST_SATURDAY, _FIRST_MONDAY = 2 * DAY_SECONDS, 4 * DAY_SECONDS


def close_times(market: Market) -> Ints:
    return bar_closes(market.bars.timestamp, market.bar_seconds)


def as_of(known_at: Ints, values: Floats, now: Ints, lasts: float | Floats = np.inf) -> Floats:
    """The last value known by each time, while it is younger than `lasts` seconds."""
    row = np.searchsorted(known_at, now, side="right")
    expires = np.concatenate([[-np.inf], known_at + lasts])[row]
    return np.where(now < expires, np.concatenate([[np.nan], values])[row], np.nan)


def higher_bars(market: Market, seconds: int) -> Bars:
    """Longer bars, on UTC's grid. The last may be still forming.

    A week ends with Sunday or, in a market that shuts at weekends, with Friday.
    """
    shuts = market.days_per_year <= EVERY_WEEKDAY and market.bar_seconds <= DAY_SECONDS
    origin = 0 if seconds % WEEK_SECONDS else _FIRST_SATURDAY if shuts else _FIRST_MONDAY
    opens = bar_opens(close_times(market) - 1, seconds, origin)
    stamps, first = np.unique(opens, return_index=True)
    return _merged(market.bars, stamps, first, np.append(first[1:], len(opens)))


def other_column(market: Market, other: Market, column: str) -> Floats:
    """Of the other market's last closed bar, until its next is due. Shorter bars are merged first."""
    now, closes = close_times(market), close_times(other)
    same_hours = (other.bar_seconds, other.days_per_year) == (market.bar_seconds, market.days_per_year)
    may_be_shut = other.days_per_year < ROUND_THE_CLOCK and not same_hours
    lasts = np.maximum(bar_closes(closes, other.bar_seconds) - closes, _LONGEST_CLOSURE_SECONDS * may_be_shut)
    latest = as_of(closes, getattr(other.bars, column), now, lasts)
    if other.bar_seconds < market.bar_seconds:
        first, stop = (np.searchsorted(closes, time, side="right") for time in (market.bars.timestamp, now))
        whole = (first < stop) & ~np.isnan(latest)
        latest[whole] = getattr(_merged(other.bars, now[whole], first[whole], stop[whole]), column)
    return latest


def same_bars(market: Market, other: Market) -> tuple[Ints, Ints]:
    """The rows of each market that share a stamp."""
    stamps = market.bars.timestamp, other.bars.timestamp
    _, mine, theirs = np.intersect1d(*stamps, assume_unique=True, return_indices=True)
    return mine, theirs


def on_stamps(column: Series, stamps: Ints) -> Floats:
    """The value dated exactly at each stamp, and NaN where there is none."""
    values = np.full(len(stamps), np.nan)
    _, mine, theirs = np.intersect1d(stamps, column.time, assume_unique=True, return_indices=True)
    values[mine] = column.value[theirs]
    return values


def latest_value(series: Series, now: Ints, left_out: int = 0) -> Floats:
    """The newest value, until it is several times older than the series' mean spacing so far.

    `left_out` values, each the newest in its turn, have been cut out after the first.
    """
    newest = series.time >= np.maximum.accumulate(series.time)
    time = series.time[newest]
    lasts = np.full(len(time), np.inf)
    lasts[1:] = STALE_AFTER_SPACINGS * (time[1:] - time[:1]) / (left_out + np.arange(1, len(time)))
    return as_of(series.known_at[newest], series.value[newest], now, lasts)


def hours_since(events: Series, now: Ints) -> Floats:
    """Since the latest event that has both happened and become known."""
    counts_from = np.maximum(events.time, events.known_at)
    order = np.argsort(counts_from)
    latest = np.maximum.accumulate(events.time[order]).astype(float)
    return (now - as_of(counts_from[order], latest, now)) / 3600


def hours_until(events: Series, now: Ints) -> Floats:
    """Until the nearest event that has been announced and is still to come."""
    order = np.argsort(events.time)
    time = events.time[order]
    # Row i of table k is the first announcement among the 2**k events from i. The extra row ends a search.
    tables = [np.append(events.known_at[order], -np.inf)]
    while (span := 1 << (len(tables) - 1)) < len(time):
        tables.append(np.minimum(tables[-1], np.append(tables[-1][span:], np.full(span, -np.inf))))
    row = np.searchsorted(time, now, side="right")
    for level in reversed(range(len(tables))):
        row += (tables[level][row] > now) * (1 << level)
    hours: Floats = (np.append(time, np.nan)[row] - now) / 3600
    return hours


def _merged(bars: Bars, stamps: Ints, first: Ints, stop: Ints) -> Bars:
    """One bar for each run of rows [first, stop), none of them empty."""
    edges = np.column_stack([first, stop]).ravel()
    high, low, volume = (
        combine.reduceat(np.append(column, 0.0), edges)[::2]
        for combine, column in ((np.maximum, bars.high), (np.minimum, bars.low), (np.add, bars.volume))
    )
    return Bars(stamps, bars.open[first], high, low, bars.close[stop - 1], volume)
