"""A table's further columns, such as carry, and futures whose prices were adjusted by differences."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Floats, Ints, Market, Series
from forven_core.markets.joins import close_times
from forven_core.markets.reader import aliases
from forven_core.markets.reader.columns import Columns
from forven_core.markets.reader.rows import Rows, Tally, numeric_columns
from forven_core.markets.reader.table import Table

REAL_PRICE = "price"
_ADJUSTED = ""  # carries difference-adjusted closes until the bars are in order
_MOST_COLUMNS = 20
_NOT_KEPT = {
    *aliases.TIMES,
    *aliases.CLOCK,
    *aliases.LABELS,
    *aliases.FUNDING,
    *aliases.ANY_VOLUME,
    *("", "index", "indexlevel0", "unnamed0", "ignore"),
}


def further_columns(table: Table, columns: Columns, is_future: bool, tally: Tally) -> dict[str, int]:
    """By heading, the columns of numbers that are no part of a bar. A future's real price is called `price`."""
    used = {*columns.numeric, *columns.values}
    spare = [at for at in numeric_columns(table) if at not in used]
    found = {}
    if is_future:
        by_key = {table.keys[at] or aliases.key(table.names[at]): at for at in spare}
        real = next((by_key[key] for key in aliases.REAL_PRICE if key in by_key), None)
        if real is None and columns.adjusted not in (None, columns.prices[-1]):
            real = columns.prices[-1]
        found = {} if real is None else {REAL_PRICE: real}
    for at in spare:
        if table.keys[at] not in _NOT_KEPT and at not in found.values() and table.names[at].isprintable():
            found.setdefault(table.names[at][:100], at)
    if len(found) > _MOST_COLUMNS:
        tally.note(f"Of {len(found)} further columns, only the first {_MOST_COLUMNS} were kept.")
    return dict(list(found.items())[:_MOST_COLUMNS])


def read_further(rows: Rows, columns: Mapping[str, int]) -> dict[str, Floats]:
    """Those of these columns that hold any number. A cell that cannot be read costs no bar."""
    found, is_row = {}, ~rows.remarks()
    for name, at in columns.items():
        values = rows.figures(at)
        if (unread := ~np.isfinite(values) & ~rows.blank(at) & is_row).any():
            row = int(unread.argmax())
            rows.tally.note(
                f"Cells of {name!r} that could not be read as numbers are unknown, such as "
                f"{(rows.written(at, row) or '')[:40]!r} in {rows.table.label} row {rows.number(row)}."
            )
        if np.isfinite(values).any():
            found[name] = values
    return found


def in_real_prices(rows: Rows, columns: Columns, further: dict[str, Floats]) -> Columns:
    """If the future was adjusted by differences, moves each of its rows to the real price, where it can be checked."""
    adjusted = rows.numbers[columns.prices[-1] if columns.adjusted is None else columns.adjusted]
    if not _is_by_differences(rows.time, adjusted, real := further[REAL_PRICE]):
        return columns
    shift = real - rows.numbers[columns.prices[-1]]
    for at in columns.prices:
        rows.numbers[at] = np.where(np.isnan(adjusted), np.nan, rows.numbers[at] + shift)
    further[_ADJUSTED] = adjusted
    rows.tally.note(
        "Prices were adjusted by differences, so each return is the change over the last real price."
    )
    return columns._replace(adjusted=None)


@np.errstate(all="ignore")
def _is_by_differences(time: Ints, adjusted: Floats, real: Floats) -> bool:
    """Between rolls, such prices move by as many points as the contract, and others by the same fraction."""
    order = np.argsort(time)
    adjusted, real = (each[order][np.isfinite(adjusted + real)[order]] for each in (adjusted, real))
    by_points = np.abs(np.diff(adjusted) - np.diff(real))
    by_fraction = np.abs(np.diff(adjusted) - np.diff(real) * adjusted[:-1] / real[:-1])
    lead = (by_fraction - by_points) / np.abs(real[:-1])
    return bool((lead > 1e-9).sum() > (lead < -1e-9).sum())


def with_columns(market: Market, pieces: Sequence[tuple[Ints, Mapping[str, Floats]]]) -> Market:
    """`pieces` has the times of rows, and their further columns. A bar takes its last row's value, or NaN."""
    stamps, closes = market.bars.timestamp, close_times(market)
    columns = {}
    for name in dict.fromkeys(name for _, further in pieces for name in further):
        held = [(time, further[name]) for time, further in pieces if name in further]
        time, value = map(np.concatenate, zip(*held, strict=True))
        order = np.argsort(time, kind="stable")
        time, value = time[order], value[order]
        last = np.searchsorted(time, np.minimum(closes, np.append(stamps[1:], closes[-1]))) - 1
        is_known = (last >= 0) & (time[last] >= stamps) & np.isfinite(value[last])
        columns[name] = Series(stamps, closes, np.where(is_known, value[last], np.nan))
    if adjusted := columns.pop(_ADJUSTED, None):
        # In a file of several, one from after the last roll shows no adjustment, and has none.
        closed = np.where(np.isnan(adjusted.value), market.bars.close, adjusted.value)
        market = replace(market, bars=_compounded(market, closed))
    return replace(market, columns=columns)


def _compounded(market: Market, adjusted: Floats) -> Bars:
    """Bars in real prices, as an index from the first whose returns are the adjusted change over the real price."""
    bars = market.bars
    real_before = np.append(bars.close[0], bars.close[:-1])
    # What the contract now held would have closed at a bar earlier, were it not for the roll.
    roll = bars.close - real_before - np.diff(adjusted, prepend=adjusted[0])
    open_, high, low, close = (
        (each - roll) / real_before for each in (bars.open, bars.high, bars.low, bars.close)
    )
    if (low <= 0).any():
        raise DataError(
            f"{market.name} loses more than its whole price on {iso(bars.timestamp[low.argmin()])}. "
            "Check that its adjusted and real prices are in one unit."
        )
    index = bars.close[0] * np.append(1, close[:-1].cumprod())
    return Bars(bars.timestamp, open_ * index, high * index, low * index, close * index, bars.volume)
