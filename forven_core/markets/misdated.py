"""Telling that a file is one already imported, with its dates read another way."""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import COLUMNS, Bars, Floats, Series

# Prices recur by chance, so a match counts 1, or 4 if it is also of a range and a volume.
_ENOUGH, _WHOLE = 12, 4
_MOST = 0.9


def moved_bar(stored: Bars, new: Bars) -> tuple[int, int] | None:
    """If most bars of the shorter are in both, and many at different times: the stored and the new time of one."""
    if len(new) < _ENOUGH // _WHOLE:
        return None  # as with each bar of a feed, which must stay quick
    ours, theirs = _figures(stored), _figures(new)
    rows = np.flatnonzero(np.isin(ours, theirs))
    values, first, counts = np.unique(ours[rows], return_index=True, return_counts=True)
    if np.isin(theirs, values).sum() < _MOST * min(len(stored), len(new)):
        return None
    _, once, found = np.intersect1d(values[counts == 1], theirs, return_indices=True)
    was, now = stored.timestamp[rows[first[counts == 1][once]]], new.timestamp[found]
    weight = np.where((new.high > new.low) & (new.volume > 0), _WHOLE, 1)[found]
    if weight[moved := was != now].sum() < _ENOUGH:
        return None
    at = now[moved].argmin()
    return int(was[moved][at]), int(now[moved][at])


def _figures(bars: Bars) -> Floats:
    """One number for each bar's prices and volume."""
    return np.asarray(np.sum([getattr(bars, name) * np.pi**at for at, name in enumerate(COLUMNS[1:])], 0))


def swaps_day_and_month(stored: Series, new: Series) -> bool:
    """Whether `new` has each stored row on the date with its day and month exchanged, and two of them move."""
    months = stored.time.astype("datetime64[s]").astype("datetime64[M]")
    day, seconds = np.divmod(stored.time - months.astype("datetime64[s]").astype(np.int64), DAY_SECONDS)
    if day.max(initial=0) >= 12:
        return False
    month = months.astype(np.int64) % 12
    swapped = (
        (months + (day - month)).astype("datetime64[s]").astype(np.int64) + month * DAY_SECONDS + seconds
    )
    given = set(zip(new.time.tolist(), new.value.tolist(), strict=True))
    moved = ~np.isin(stored.time, new.time)
    return bool(moved.sum() >= 2) and given.issuperset(
        zip(swapped.tolist(), stored.value.tolist(), strict=True)
    )
