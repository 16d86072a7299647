"""Which rows are possible bars."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.bars import COLUMNS, Bars, Floats, Ints, Market, Series
from forven_core.markets.instrument import Instrument

NO_TIME = int(np.iinfo(np.int64).min)
MAX_FUNDING_RATE = 0.1
FIX_OR_DROP = "Fix the row, or pass --drop-bad-rows."
NOT_A_TIME = "{written} is not a date or a Unix time"
NOT_A_NUMBER = "{written} is not a finite number"

Mask = NDArray[np.bool_]

# Adjusted prices are products of floats, and can miss their own high or low in the last digit.
_ROUNDING = 1e-12
_LARGEST_PRICE = 1e100  # so that the ratio of any two is a finite number


def possible_rows(bars: Bars) -> Mask:
    return ~np.asarray(np.any([mask for mask, _, _ in _faults(bars)], axis=0), bool)


def describe_fault(bars: Bars, row: int, cells: Sequence[object]) -> str:
    """What is wrong with an impossible row. `cells` is that row as the source wrote it."""
    bar = bars[row : row + 1]
    column, complaint = next((column, complaint) for mask, column, complaint in _faults(bar) if mask[0])
    written = cells[COLUMNS.index(column)]
    if written is None:
        return f"{column} is missing"
    values = {name: f"{getattr(bar, name)[0]:.12g}" for name in COLUMNS}
    return f"{column} {complaint.format(written=repr(str(written)[:40]), value=values[column], **values)}"


def check_market(market: Market) -> None:
    """Holds a market that was built in code to the same rules as one read from a file."""
    bars = market.bars
    if len(bars) < 2 or not (np.diff(bars.timestamp) > 0).all():
        raise DataError(f"{market.name} needs at least two bars, oldest first and each stamp once.")
    possible = possible_rows(bars)
    if not possible.all():
        at = int(possible.argmin())
        fault = describe_fault(bars, at, [getattr(bars, name)[at] for name in COLUMNS])
        raise DataError(f"{market.name} bar {at}: {fault}. Fix the bar, or leave it out.")
    if market.instrument is Instrument.BINARY and bars.high.max() >= 1:
        at = int((bars.high >= 1).argmax())
        raise DataError(
            f"{market.name} has high {bars.high[at]:.12g} at {iso(bars.timestamp[at])}, and a binary market "
            "trades between 0 and 1. Give prices as fractions, and leave out the settlement."
        )
    if market.instrument.is_straddle and "roll_cost" not in market.columns:
        raise DataError(
            f"{market.name} has no quotes to charge. Make straddles with `forven options straddle`."
        )
    if market.funding and len(market.funding.time):
        _check_funding(market, market.funding)
    if market.resolution:
        time, outcome = market.resolution
        if market.instrument is not Instrument.BINARY or outcome not in (0, 1):
            raise DataError(f"{market.name} cannot resolve so. Only a binary market does, at 0 or 1.")
        if time <= bars.timestamp[-1]:
            raise DataError(
                f"{market.name} resolved at {iso(time)}, and has a bar at {iso(bars.timestamp[-1])}. "
                "Leave out the bars from its resolution on."
            )


def check_series(name: str, series: Series, *, foreseen: bool = False) -> None:
    """Only a calendar is `foreseen`: known before the time that it is about."""
    if not 0 < len(series.time) == len(series.known_at) == len(series.value):
        raise DataError(f"{name} needs at least one row, each with a time, a known_at and a value.")
    order = np.lexsort((series.value, series.time)) if foreseen else series.time.argsort(kind="stable")
    repeats = np.diff(series.time[order]) == 0
    if foreseen:  # Its values tell members apart.
        repeats &= np.diff(series.value[order]) == 0
    if (np.diff(series.known_at) < 0).any() or repeats.any():
        raise DataError(f"{name} needs its rows in the order that they became known, and each time once.")
    for faulty, complaint in [
        (~np.isfinite(series.value), "is not a finite number"),
        ((series.known_at < series.time) & (not foreseen), "is known before its own time"),
    ]:
        if faulty.any():
            raise DataError(f"{name} at {iso(series.time[faulty.argmax()])} {complaint}. Fix that row.")


def _check_funding(market: Market, funding: Series) -> None:
    if market.instrument is not Instrument.PERPETUAL:
        raise DataError(f"{market.name} is {market.instrument}, which pays no funding. Make it a perpetual.")
    check_series(f"The funding of {market.name}", funding)
    at = int(np.abs(funding.value).argmax())
    if abs(funding.value[at]) > MAX_FUNDING_RATE:
        raise DataError(
            f"{market.name} has a funding rate of {funding.value[at]:.12g} at {iso(funding.time[at])}. "
            "Give each settlement's rate as a fraction: 0.0001 for 0.01%."
        )


def in_order(bars: Bars) -> tuple[Bars, Ints]:
    """The bars oldest first with each stamp once, and the disputes, both as `sort_out` finds them."""
    rows, disputes = sort_out(bars.timestamp, [getattr(bars, name) for name in COLUMNS[1:]])
    return bars[rows], disputes


def sort_out(time: Ints, values: Sequence[Floats]) -> tuple[Ints, Ints]:
    """The rows to keep, oldest first with each time once, and the pairs, shape (n, 2), that dispute a time.

    Nothing says which row of such a pair is right, so its time is left out.
    """
    order = np.argsort(time, kind="stable")
    repeats = np.flatnonzero(np.diff(time[order]) == 0) + 1
    pairs = np.column_stack([order[repeats - 1], order[repeats]])
    disputes = pairs[np.logical_or.reduce([each[pairs[:, 0]] != each[pairs[:, 1]] for each in values])]
    rows = np.delete(order, repeats)
    return rows[~np.isin(time[rows], time[disputes[:, 0]])], disputes


def _faults(bars: Bars) -> Iterator[tuple[Mask, str, str]]:
    """Each fault's rows, its column, and the template of the complaint."""
    yield bars.timestamp == NO_TIME, "timestamp", NOT_A_TIME
    for name in COLUMNS[1:]:
        yield ~np.isfinite(getattr(bars, name)), name, NOT_A_NUMBER
    for name in ("open", "high", "low", "close"):
        yield getattr(bars, name) <= 0, name, "{value} is not above zero"
    yield bars.high > _LARGEST_PRICE, "high", "{value} is too large for a price"
    yield bars.low < 1 / _LARGEST_PRICE, "low", "{value} is too small for a price"
    yield bars.volume < 0, "volume", "{value} is negative"
    top, bottom = bars.high * (1 + _ROUNDING), bars.low * (1 - _ROUNDING)
    yield top < bars.low, "high", "{value} is below low {low}"
    for name in ("open", "close"):
        yield getattr(bars, name) > top, name, "{value} is above high {high}"
        yield getattr(bars, name) < bottom, name, "{value} is below low {low}"
