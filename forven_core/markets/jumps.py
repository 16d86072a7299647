"""Moves so large that the data is suspect, and changes of the unit that prices are in.

Prices are stored as written, beside their `unit_changes`. No return is removed or kept on a guess: a jump
that could be either a real move or a change of units is the user's to decide.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS, iso
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Floats, Ints, Market, UnitChange
from forven_core.markets.instrument import Instrument
from forven_core.markets.schedule import EXCHANGE_DAYS, find_gaps
from forven_core.markets.validation import Mask

JumpChoice = Literal["keep", "splice"]

SUSPICIOUS_RATIO = 1.45  # just under a three-for-two split
DOUBTFUL_RATIO = 50.0  # pence for pounds, even on a day when the price halves
# A token is redenominated, or a ticker reused, while trading is halted, and by at least about tenfold.
DOUBTFUL_RATIO_ACROSS_A_HALT = 5.0
IMPOSSIBLE_RISE_ACROSS_A_HALT = 100.0  # Prices collapse by this much, but none reopens so much higher.
_LONGEST_HALT_SECONDS = 30 * DAY_SECONDS
_MOST_STRAY_BARS = 5
_NEAR_A_POWER_OF_TEN, _NEAR_A_WHOLE_RATIO = 1.2, 1.05
_USUAL_DAYS, _USUAL_MOVES_IN_A_SPLIT = 20, 8
_SURGE = 4  # in the value traded. News that moves a share by a third overnight brings more.
KEEP_ADVICE = "If it is a real move, pass --jumps keep."


class JumpInDoubtError(DataError):
    """It could be a real move or a change of units. `time` is the stamp of the bar that it leads to."""

    def __init__(self, message: str, time: int = 0) -> None:
        super().__init__(message)
        self.time = time


class Jumps(NamedTuple):
    time: Ints
    ratio: Floats  # from the close before: to the open if spliced, else to the further of open and close
    missing_bars: Ints
    spliced: Mask


def find_jumps(market: Market) -> Jumps:
    """Oldest first. A binary market has none: from 1 cent to 20 is news."""
    bars = market.bars
    to_open, to_close = bars.open[1:] / bars.close[:-1], bars.close[1:] / bars.close[:-1]
    at = np.flatnonzero((_size(to_open) >= SUSPICIOUS_RATIO) | (_size(to_close) >= SUSPICIOUS_RATIO))
    at = at[:0] if market.instrument is Instrument.BINARY else at
    to_open, to_close, is_spliced = to_open[at], to_close[at], _changes_units(market, at + 1)
    steps = np.rint((bars.timestamp[at + 1] - bars.timestamp[at]) / market.bar_seconds).astype(np.int64)
    ratio = np.where(is_spliced | (_size(to_open) > _size(to_close)), to_open, to_close)
    return Jumps(bars.timestamp[at + 1], ratio, (steps - 1).clip(min=0), is_spliced)


def spliced(market: Market) -> Market:
    """With every bar restated in the units of the last, as for a share split, so that no change is earned."""
    if not market.unit_changes:
        return market
    bars = rescaled(market.bars, to_latest_units(market, market.bars.timestamp))
    return replace(market, bars=bars, unit_changes=())


def to_latest_units(market: Market, times: Ints) -> Floats:
    """What to multiply a price of each time by. A change after the market's last bar leaves no trace."""
    scale = np.ones(len(times))
    for time, factor in market.unit_changes:
        if (market.bars.timestamp[-1:] >= time).any():
            scale[times < time] *= factor
    return scale


def rescaled(bars: Bars, scale: Floats) -> Bars:
    """The value traded stays the same."""
    open_, high, low, close = (price * scale for price in (bars.open, bars.high, bars.low, bars.close))
    return Bars(bars.timestamp, open_, high, low, close, bars.volume / scale)


def stray_runs(market: Market) -> list[range]:
    """Each short run of rows that opens far from the price before it, to which the next row goes straight back."""
    rows, ratio = _far_opens(market)
    comes_back = (np.diff(rows) <= _MOST_STRAY_BARS) & (_size(ratio[:-1] * ratio[1:]) < SUSPICIOUS_RATIO)
    runs: list[range] = []
    for at in np.flatnonzero(comes_back):
        if not runs or runs[-1].stop < rows[at]:
            runs.append(range(rows[at], rows[at + 1]))
    return runs


def settled(
    market: Market,
    choice: JumpChoice | None,
    place: Callable[[int], str] | None = None,
    known: Ints | None = None,
) -> Market:
    """With the changes of units that its jumps show. One that is in doubt raises DataError, or goes by `choice`.

    `place` names the source's row for a time. A jump between two of the `known` times was settled before.
    """
    if choice not in (None, "keep", "splice"):
        raise DataError(f"{str(choice)[:40]!r} is no way to treat a jump. Give keep or splice.")
    splits = _likely_splits(market)
    if not len(rows := np.union1d(_far_opens(market)[0], splits)):
        return market
    times, ratio = market.bars.timestamp, market.bars.open[rows] / market.bars.close[rows - 1]
    after_gap = np.isin(rows, find_gaps(times, market.bar_seconds, market.days_per_year))
    halted = after_gap & (times[rows] - times[rows - 1] <= market.bar_seconds + _LONGEST_HALT_SECONDS)
    stray = np.isin(rows, [edge for run in stray_runs(market) for edge in (run.start, run.stop)])
    unsettled = ~_changes_units(market, rows)
    if known is not None:
        unsettled &= ~(np.isin(times[rows], known) & np.isin(times[rows - 1], known))
    certain = unsettled & halted & ~stray & (ratio >= IMPOSSIBLE_RISE_ACROSS_A_HALT)
    doubtful = (
        unsettled & ~certain & (halted | stray | np.isin(rows, splits) | (_size(ratio) >= DOUBTFUL_RATIO))
    )
    if choice is None and doubtful.any():
        row, more = int(rows[doubtful][0]), int(doubtful.sum()) - 1
        others = (
            f" The choice applies to {more} more, the next on {iso(times[rows[doubtful][1]])}."
            if more
            else ""
        )
        raise JumpInDoubtError(
            f"{place(int(times[row])) if place else market.name}: {describe_jump(market, row)}. {KEEP_ADVICE} "
            f"If the unit changed, as from pence to pounds or in a split, pass --jumps splice.{others}",
            int(times[row]),
        )
    # From one bar to the next, what is left over from a power of ten is the market's own move.
    power = 10.0 ** np.rint(np.log10(ratio))
    factor = np.where(~after_gap & (_size(ratio / power) < _NEAR_A_POWER_OF_TEN), power, ratio)
    chosen = certain | (doubtful & (choice == "splice"))
    found = map(UnitChange, times[rows[chosen]].tolist(), factor[chosen].tolist())
    return replace(market, unit_changes=tuple(sorted((*market.unit_changes, *found))))


def _far_opens(market: Market) -> tuple[Ints, Floats]:
    """The rows that open at least fivefold from the close before, and by what ratio."""
    ratio = market.bars.open[1:] / market.bars.close[:-1]
    at = np.flatnonzero(_size(ratio) >= DOUBTFUL_RATIO_ACROSS_A_HALT)
    at = at[:0] if market.instrument is Instrument.BINARY else at
    return at + 1, ratio[at]


def _likely_splits(market: Market) -> Ints:
    """The rows at which a share opens far beyond its usual moves and stays there, with no surge in trading.

    With no volume to tell by, it must open near a whole multiple or fraction of the close before.
    """
    bars = market.bars
    is_share = market.instrument is Instrument.EQUITY or (
        market.instrument is Instrument.SPOT and market.days_per_year == EXCHANGE_DAYS
    )
    if not is_share:
        return np.empty(0, np.int64)
    to_open, to_close = _size(bars.open[1:] / bars.close[:-1]), _size(bars.close[1:] / bars.close[:-1])
    rows = 1 + np.flatnonzero((to_open >= SUSPICIOUS_RATIO) & (to_close >= np.sqrt(to_open)))
    rows = rows[bars.timestamp[rows] - bars.timestamp[rows - 1] <= _LONGEST_HALT_SECONDS]
    if not len(rows):
        return rows
    _, firsts, days = np.unique(bars.timestamp // DAY_SECONDS, return_index=True, return_inverse=True)
    values, moves = np.bincount(days, bars.volume * bars.close), np.abs(np.diff(np.log(bars.open[firsts])))

    def is_split(row: int) -> bool:
        day, size = days[row], to_open[row - 1]
        first = max(day - _USUAL_DAYS, 0)
        if day < 2 or np.log(size) < _USUAL_MOVES_IN_A_SPLIT * np.median(moves[first : day - 1]):
            return False
        if usual := np.median(values[first:day]):
            return bool(values[day] < _SURGE * usual)
        return bool(_size(size / np.rint(size)) < _NEAR_A_WHOLE_RATIO)

    return rows[list(map(is_split, rows.tolist()))]


def _changes_units(market: Market, rows: Ints) -> Mask:
    return np.isin(rows, np.searchsorted(market.bars.timestamp, [each.time for each in market.unit_changes]))


def describe_jump(market: Market, row: int) -> str:
    before, after = market.bars.close[row - 1], market.bars.open[row]
    return (
        f"the price {'rises' if after > before else 'falls'} {max(after / before, before / after):,.1f}-fold "
        f"on {iso(market.bars.timestamp[row])}, from {before:.12g} to {after:.12g}"
    )


def _size(ratio: Floats) -> Floats:
    return np.maximum(ratio, 1 / ratio)
