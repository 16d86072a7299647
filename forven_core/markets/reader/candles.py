"""Tables with an open, a high, a low and a close."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Floats, Ints, bar_opens
from forven_core.markets.reader import aliases
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import Rows, Tally, numeric_columns, time_columns
from forven_core.markets.reader.table import Table
from forven_core.markets.reader.volumes import Unit, choose_volume, named_volumes, witnesses
from forven_core.markets.schedule import infer_bar_seconds
from forven_core.markets.timeframe import WEEK_SECONDS, months_in
from forven_core.markets.validation import NO_TIME, Mask, describe_fault, possible_rows

_PRICES = {"open": aliases.OPEN, "high": aliases.HIGH, "low": aliases.LOW, "close": aliases.CLOSE}
# Where the open, high, low and close stand when nothing names them: as most have it, then as Bitfinex and
# KuCoin do, then as Coinbase does.
_ORDERS = ((0, 1, 2, 3), (0, 2, 3, 1), (2, 1, 0, 3))


class Candles(NamedTuple):
    rows: Rows
    kept: Mask
    values: list[Floats]  # open, high, low, close and volume
    volume_in_ticks: bool


def holds_candles(table: Table) -> bool:
    if not any(table.names):
        return len(numeric_columns(table)) >= len(_PRICES)
    return sum(table.find(_PRICES[name]) is not None for name in ("open", "high", "low")) > 1


def read_candles(table: Table, options: Options, tally: Tally, other: Sequence[int | None]) -> Candles:
    if any(table.names):
        prices, volumes = _named_prices(table), named_volumes(table)
        rows = Rows(table, options, tally, [*prices, *volumes], [*other, *witnesses(table)])
    else:
        after = [at for at in numeric_columns(table) if at > time_columns(table)[0]][:6]
        if len(after) < len(_PRICES):
            raise table.lacks("open", "Name the columns timestamp, open, high, low, close and volume.")
        rows = Rows(table, options, tally, after)
        prices, volumes = _by_position(rows, after)

    if aliases.key(table.names[time_columns(table)[0]]) in aliases.END:
        rows.time = _opening_times(table.label, rows.time)
        tally.note("The file gives each bar's closing time, so its opening time was worked out from that.")
    values = [rows.numbers[at] for at in prices]
    empty = np.logical_and.reduce([rows.blank(at) for at in prices])
    volume, unit = choose_volume(rows, volumes, values[-1], tally)
    if volume is None:
        tally.note("There is no volume, so every bar's is 0.")
        values.append(np.zeros(len(rows.time)))
    else:
        blank = rows.blank(volume)
        if (blank & np.isfinite(values[-1])).any():
            tally.note("Where a bar's volume is blank, it is taken as 0.")
        values.append(np.where(blank, 0.0, rows.numbers[volume]))
    bars = Bars(rows.time, *values)

    def fault(row: int) -> str:
        cells = [None if at is None else rows.written(at, row) for at in (*prices, volume)]
        return describe_fault(bars, row, [rows.written_time(row), *cells])

    kept = rows.keep(possible_rows(bars), fault, empty)
    if unit is Unit.QUOTE:
        with np.errstate(all="ignore"):  # in rows that are not kept
            values[-1] = bars.volume / ((bars.high + bars.low + bars.close) / 3)
    return Candles(rows, kept, values, unit is Unit.TICKS)


def _opening_times(label: str, ends: Ints) -> Ints:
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


def _named_prices(table: Table) -> list[int]:
    columns = []
    for name, spellings in _PRICES.items():
        if (at := table.find(spellings)) is None:
            raise table.lacks(name, "Name the columns timestamp, open, high, low, close and volume.")
        columns.append(at)
    return columns


def _by_position(rows: Rows, columns: Sequence[int]) -> tuple[list[int], list[int]]:
    def possible(order: Sequence[int]) -> int:
        time = rows.time[:10_000]
        values = [*(rows.numbers[columns[at]][: len(time)] for at in order), np.zeros(len(time))]
        return int(possible_rows(Bars(time, *values)).sum())

    prices = [columns[at] for at in max(_ORDERS, key=possible)]
    volumes = list(columns[4:])
    if len(volumes) > 1:
        # A fifth price, such as a mean, may stand before the volume.
        fifth, high, low = (rows.numbers[at] for at in (volumes[0], *prices[1:3]))
        if np.mean((low <= fifth) & (fifth <= high)) > 0.9:
            del volumes[0]
    return prices, volumes[:1]
