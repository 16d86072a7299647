"""A later download that gives the same history in other units, as vendors do after a split or a dividend."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from forven_core.markets.bars import COLUMNS, Bars, Floats, Market, UnitChange
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import rescaled, spliced, to_latest_units
from forven_core.markets.validation import Mask

_NOISE = 1e-5  # Two downloads of one history differ in the seventh digit.
_MOST_ROUNDING = 0.005  # of the price
_PRICES_TO_SHOW_A_FACTOR = 3  # Any one price is some multiple of another, and two may be by chance.


def alike(old: Floats, new: Floats) -> Mask:
    return np.isclose(old, new, rtol=_NOISE, atol=0)


def in_stored_units(stored: Market, new: Market, note: Callable[[str], None], keep_units: bool) -> Market:
    """`new` as `stored` would have it, if the bars that they share differ by one factor. Otherwise `new` itself.

    Later bars stay as written, behind a change of units, unless `keep_units` is set.
    """
    held, times = stored.bars, new.bars.timestamp
    _, ours, theirs = np.intersect1d(held.timestamp, times, assume_unique=True, return_indices=True)
    if stored.instrument is Instrument.BINARY or alike(held.open[ours], new.bars.open[theirs]).all():
        return new
    given, to_latest = spliced(new).bars, to_latest_units(stored, times)
    old, now = _prices(held[ours]) * to_latest[theirs], _prices(given[theirs])
    factor = float(np.median(now[0] / old[0]))
    factor = 1.0 if abs(factor - 1) <= _NOISE else factor
    # A vendor rounds its prices again once it has adjusted them.
    tick = _tick(now) if factor != 1 or stored.unit_changes else 0.0
    rounding = np.minimum(tick * (1 + factor * to_latest[theirs]), _MOST_ROUNDING * now)
    agrees = np.abs(old * factor - now) <= _NOISE * now + rounding
    # The last shared bar may have been still forming in one of the two, and then only its open is sure.
    traded_on = factor == 1 and ours[-1] == len(held) - 1 and given.volume[theirs[-1]] > held.volume[-1]
    is_forming = bool(traded_on or not agrees[:, -1].all())
    sure = np.ones_like(agrees)
    sure[1:, -1] = not is_forming
    if not agrees[sure].all() or (factor != 1 and len(np.unique(old[sure])) < _PRICES_TO_SHOW_A_FACTOR):
        return new

    later = times > held.timestamp[-1]
    bars = rescaled(given, np.where(later & (not keep_units), 1, 1 / (factor * to_latest)))
    for name in COLUMNS[1:]:
        count = len(ours) - (is_forming and name != "open")
        getattr(bars, name)[theirs[:count]] = getattr(held, name)[ours[:count]]
    if is_forming and ours[-1] == len(held) - 1:  # Rounding must not narrow its range.
        bars.high[theirs[-1]] = max(bars.high[theirs[-1]], held.high[-1])
        bars.low[theirs[-1]] = min(bars.low[theirs[-1]], held.low[-1])
    if factor == 1 or not later.any():
        return replace(new, bars=bars, unit_changes=())
    how = (
        "Agents are running on it, so the new bars are converted to the units that they hold positions in."
        if keep_units
        else "Backtests now see its earlier bars restated in the same way."
    )
    note(
        f"The new prices are {factor:.6g} times those of {stored.name}, as after a split or a dividend. {how}"
    )
    changes = () if keep_units else (UnitChange(int(times[later][0]), factor),)
    return replace(new, bars=bars, unit_changes=changes)


def _prices(bars: Bars) -> Floats:
    return np.array([bars.open, bars.high, bars.low, bars.close])


def _tick(prices: Floats) -> float:
    """The last decimal place that they are written to, from cents on; 0 if they are not rounded."""
    places = (each for each in range(2, 9) if np.allclose(prices, prices.round(each), rtol=1e-12, atol=0))
    return next((10.0**-each for each in places), 0.0)
