"""Daily series laid on one calendar, and the correlations between them."""

from collections.abc import Sequence

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Ints

Numbers = Sequence[float] | Floats | Ints

MIN_SHARED_DAYS = 20
_MIN_MOVING_DAYS = 5  # two agents that each traded once, on the same day, are not thereby alike


def by_day(series: Sequence[tuple[Numbers, Numbers]], now: float, days: int) -> Floats:
    """Shape (series, days), ending on the UTC day of `now`, with NaN where a series has no value.

    Each series is its days' stamps in seconds, oldest first, and a value for each.
    """
    table = np.full((len(series), days), np.nan)
    for row, (stamps, values) in zip(table, series, strict=True):
        ages = int(now // DAY_SECONDS) - np.asarray(stamps, np.int64) // DAY_SECONDS
        kept = (ages >= 0) & (ages < days)
        row[days - 1 - ages[kept]] = np.asarray(values, float)[kept]
    return table


def correlations(table: Floats) -> Floats:
    """Pearson's, for each pair of rows over the days they share; NaN on the diagonal and where too few are."""
    known = np.isfinite(table).astype(float)
    values = np.where(known, table, 0.0)
    shared, sums, moving = known @ known.T, values @ known.T, (values != 0) @ known.T
    with np.errstate(all="ignore"):
        squares = values**2 @ known.T - sums**2 / shared
        result = (values @ values.T - sums * sums.T / shared) / np.sqrt(squares * squares.T)
    judged = (shared >= MIN_SHARED_DAYS) & (np.minimum(moving, moving.T) >= _MIN_MOVING_DAYS)
    np.fill_diagonal(judged, False)
    return np.where(judged & np.isfinite(result), np.clip(result, -1, 1), np.nan)
