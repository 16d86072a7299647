"""One market's rows as bars. A single price is a bar with four equal prices."""

from typing import NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Floats, Ints, bar_opens
from forven_core.markets.reader.columns import Columns
from forven_core.markets.reader.rows import KeptRows, Rows
from forven_core.markets.reader.volumes import Unit, read_volume, unknown_unit
from forven_core.markets.schedule import infer_bar_seconds
from forven_core.markets.timeframe import WEEK_SECONDS, months_in
from forven_core.markets.validation import NO_TIME, Mask, describe_fault, possible_rows


class Candles(NamedTuple):
    part: KeptRows  # the open, high, low, close and volume, or a single price and its volume
    unit: Unit = Unit.BASE
    doubt: str | None = None  # what to say if that unit does not hold for this kind of market
    refusal: str | None = None  # why no flag makes these rows usable


@np.errstate(all="ignore")  # in rows that are not kept
def read_candles(rows: Rows, columns: Columns) -> Candles:
    named = [*columns.prices * 4][:4]
    prices = [rows.numbers[at] for at in named]
    opening, high, low, close = prices
    column, volume, unit = read_volume(rows, columns.volumes, columns.values, (high + low + close) / 3)
    bars = Bars(rows.time, opening, high, low, close, volume)
    possible = possible_rows(bars)
    adjusted = close if columns.adjusted is None else rows.numbers[columns.adjusted]
    adjusted = close if np.isnan(adjusted).all() else adjusted

    def fault(row: int) -> str:
        if possible[row]:
            return "the adjusted close is not a number above zero"
        if len(columns.prices) == 1 and not 0 < close[row] < np.inf:
            return rows.unreadable(row, columns.prices) or f"price {close[row]:.12g} is not above zero"
        cells = [None if at is None else rows.written(at, row) for at in (*named, column)]
        return describe_fault(bars, row, [rows.written_time(row), *cells])

    empty = np.logical_and.reduce([rows.blank(at) for at in columns.prices])
    kept = rows.keep(possible & (adjusted > 0) & np.isfinite(adjusted), fault, empty)
    values = [*prices[-len(columns.prices) :], volume]
    if (adjusted != close)[kept].any():
        values = _adjusted(values, adjusted)
        rows.tally.note(
            "Prices follow the adjusted close, so splits and dividends are no gain or loss, and volume is "
            "scaled to keep each bar's traded value. For the prices as written, import with --columns adj_close="
        )
    doubt = unknown_unit(rows.table, column) if unit is Unit.SHARES and column is not None else None
    return Candles(KeptRows.of(rows, kept, values), unit, doubt, _negative_price(rows, bars))


def read_chances(rows: Rows, column: int) -> Candles:
    price = rows.numbers[column]

    def fault(row: int) -> str:
        return (
            rows.unreadable(row, [column]) or f"price {price[row]:.12g} is not from 0 to 1, or to 100 cents"
        )

    kept = rows.keep((price >= 0) & (price <= 100), fault, rows.blank(column))
    return Candles(KeptRows.of(rows, kept, [price, np.zeros(len(price))]))


def opening_times(label: str, ends: Ints) -> Ints:
    """Taken for openings, these would let each bar read the next one of any other market."""
    timed = ends != NO_TIME
    if len(stamps := np.unique(ends[timed])) < 2:
        raise DataError(f"{label} has only one closing time. Give two, so that a bar's length can be told.")
    length = infer_bar_seconds(stamps)
    if length == WEEK_SECONDS or months_in(length):
        # `date_periods` goes by the last day, which is the one before a period that ends as the next starts.
        starts_next = (stamps == bar_opens(stamps, length, 4 * DAY_SECONDS)).all()
        return np.where(timed, ends - DAY_SECONDS * starts_next, ends)
    last_instant = length >= 60 and (stamps % 60 == 59).all()  # as in 00:59:59
    return np.where(timed, ends + int(last_instant) - length, ends)


def _adjusted(values: list[Floats], adjusted: Floats) -> list[Floats]:
    *prices, close, volume = values
    return [*(adjusted * (price / close) for price in prices), adjusted, volume * (close / adjusted)]


def _negative_price(rows: Rows, bars: Bars) -> str | None:
    """A sound bar that closes below zero is a real move, as oil's was in 2020, and no bad row."""
    lowest, highest = np.minimum(bars.open, bars.close), np.maximum(bars.open, bars.close)
    real: Mask = (
        (bars.close < 0) & (bars.low <= lowest) & (highest <= bars.high) & (bars.timestamp != NO_TIME)
    )
    if not real.any():
        return None
    row = int(real.argmax())
    return (
        f"{rows.table.label} row {rows.number(row)} closes at {bars.close[row]:.12g}. Prices at or below zero are "
        "not supported, and dropping the row would hide the loss. Import only the rows before it or after it, "
        "or import the file with --series. For a back-adjusted future, pass --instrument future, with the "
        "contract's real price in a column called price."
    )
