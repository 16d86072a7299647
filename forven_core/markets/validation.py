"""Which rows are possible bars."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.bars import COLUMNS, Bars, Ints, Market

NO_TIME = int(np.iinfo(np.int64).min)
FIX_OR_DROP = "Fix the row, or pass --drop-bad-rows."

Mask = NDArray[np.bool_]

# Adjusted prices are products of floats, and can miss their own high or low in the last digit.
_ROUNDING = 1e-12


def possible_rows(bars: Bars) -> Mask:
    return ~np.logical_or.reduce([mask for mask, _, _ in _faults(bars)])


def describe_fault(bars: Bars, row: int, cell: Callable[[str], object]) -> str:
    """What is wrong with an impossible row. `cell` gives a column's value as the source wrote it."""
    bar = bars[row : row + 1]
    column, complaint = next((column, complaint) for mask, column, complaint in _faults(bar) if mask[0])
    written = cell(column)
    if written is None:
        return f"{column} is missing"
    values = {name: f"{getattr(bar, name)[0]:.12g}" for name in COLUMNS}
    return f"{column} {complaint.format(written=repr(str(written)[:40]), value=values[column], **values)}"


def check_bars(market: Market) -> None:
    """Holds a market that was built in code to the same rules as one read from a file."""
    bars = market.bars
    if len(bars) < 2 or not (np.diff(bars.timestamp) > 0).all():
        raise DataError(f"{market.name} needs at least two bars, oldest first and each stamp once.")
    possible = possible_rows(bars)
    if not possible.all():
        at = int(possible.argmin())
        fault = describe_fault(bars, at, lambda name: getattr(bars, name)[at])
        raise DataError(f"{market.name} bar {at}: {fault}. Fix the bar, or leave it out.")


def in_order(bars: Bars, rows: Ints, label: str, drop_bad_rows: bool) -> tuple[Bars, int]:
    """Oldest first, each stamp once, and how many rows were dropped for disagreeing about a stamp.

    `rows` holds each bar's row number in the source. Nothing says which of two rivals is right, so both go.
    """
    if (np.diff(bars.timestamp) > 0).all():
        return bars, 0
    order = np.argsort(bars.timestamp, kind="stable")
    bars, rows = bars[order], rows[order]
    repeats = np.concatenate([[False], np.diff(bars.timestamp) == 0])
    changes = np.logical_or.reduce([np.diff(getattr(bars, name), prepend=0) != 0 for name in COLUMNS[1:]])
    conflicts = np.flatnonzero(repeats & changes)
    if len(conflicts) and not drop_bad_rows:
        at = conflicts[0]
        raise DataError(
            f"{label} row {rows[at]}: {iso(bars.timestamp[at])} is also in row {rows[at - 1]}, "
            f"with other values. {FIX_OR_DROP}"
        )
    disputed = np.isin(bars.timestamp, bars.timestamp[conflicts])
    return bars[~repeats & ~disputed], int(disputed.sum())


def _faults(bars: Bars) -> Iterator[tuple[Mask, str, str]]:
    """Each fault's rows, its column, and the template of the complaint."""
    yield bars.timestamp == NO_TIME, "timestamp", "{written} is not an ISO 8601 or Unix time"
    for name in COLUMNS[1:]:
        yield ~np.isfinite(getattr(bars, name)), name, "{written} is not a finite number"
    for name in ("open", "high", "low", "close"):
        yield getattr(bars, name) <= 0, name, "{value} is not above zero"
    yield bars.volume < 0, "volume", "{value} is negative"
    top, bottom = bars.high * (1 + _ROUNDING), bars.low * (1 - _ROUNDING)
    yield top < bars.low, "high", "{value} is below low {low}"
    for name in ("open", "close"):
        yield getattr(bars, name) > top, name, "{value} is above high {high}"
        yield getattr(bars, name) < bottom, name, "{value} is below low {low}"
