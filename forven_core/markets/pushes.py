"""Weights that were worked out elsewhere. They are held as a `Series`, so they reach backtests and agents as one does.

Each push has a row for every member, in one order. A row's `known_at` is the push's stamp, and its `time` is a hash
of the member's name.
"""

from collections.abc import Sequence

import numpy as np
import xxhash

from forven_core.markets.bars import Floats, Ints, Series

PUSHED = "@"  # before a model's name, it names the series of its pushes. No imported series starts with it.


def as_series(members: Sequence[str], stamps: Ints, weights: Floats) -> Series:
    """`weights` are shaped (stamps, members), and each stamp is later than the one before."""
    return Series(np.tile(_keys(members), len(stamps)), stamps.repeat(len(members)), weights.ravel())


def standing_weights(pushes: Series, members: Sequence[str], now: Ints, lasts_seconds: int) -> Floats:
    """Shaped (now, members): the last push by each time. NaN once it is stale, and for a member that it lacks."""
    table = np.full((len(now), len(members)), np.nan)
    if not len(pushes.time):
        return table
    width = int(pushes.known_at.searchsorted(pushes.known_at[0], "right"))
    stamps, weights = pushes.known_at[::width], pushes.value.reshape(-1, width)
    _, ours, theirs = np.intersect1d(_keys(members), pushes.time[:width], return_indices=True)
    latest = stamps.searchsorted(now, "right") - 1
    fresh = np.flatnonzero((latest >= 0) & (now < stamps[latest] + lasts_seconds))
    table[np.ix_(fresh, ours)] = weights[np.ix_(latest[fresh], theirs)]
    return table


def _keys(members: Sequence[str]) -> Ints:
    return np.array([xxhash.xxh3_64_intdigest(name.encode()) >> 12 for name in members], np.int64)
