"""From a file or a frame to a market that a backtest can trust."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from forven_core.errors import DataError
from forven_core.markets.bars import COLUMNS, Bars, Ints, Market
from forven_core.markets.cells import read_numbers, read_times
from forven_core.markets.schedule import infer_bar_seconds, infer_days_per_year
from forven_core.markets.sources import Source, check_size, open_file, open_frame
from forven_core.markets.validation import FIX_OR_DROP, describe_fault, in_order, possible_rows

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Reading:
    market: Market
    dropped_rows: int


def read_market(source: "str | Path | pd.DataFrame", name: str, *, drop_bad_rows: bool = False) -> Market:
    """Bars from a CSV, gzipped CSV or Parquet file, or a frame. The first bad row raises DataError."""
    return read_source(source, name, drop_bad_rows=drop_bad_rows).market


def read_source(source: "str | Path | pd.DataFrame", name: str, *, drop_bad_rows: bool = False) -> Reading:
    """As `read_market`, with a count of the rows that were dropped."""
    try:
        is_path = isinstance(source, str | Path)
        opened = open_file(Path(str(source)).expanduser(), drop_bad_rows) if is_path else open_frame(source)
        bars, dropped = _read_bars(opened, drop_bad_rows)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        label = Path(source).name if isinstance(source, str | Path) else "The frame"
        cause = "".join(filter(str.isprintable, str(error).partition("\n")[0]))[:160].rstrip(".")
        raise DataError(
            f"{label} cannot be read: {cause}. Give a UTF-8 CSV, its gzip, or Parquet."
        ) from error
    bar_seconds = infer_bar_seconds(bars.timestamp)
    return Reading(Market(name, bars, bar_seconds, infer_days_per_year(bars.timestamp, bar_seconds)), dropped)


def _read_bars(source: Source, drop_bad_rows: bool) -> tuple[Bars, int]:
    parts, numbers, seen, dropped = [], [], 0, 0
    for columns in source.batches:
        if not len(columns[0]):
            continue
        check_size(source.label, seen + len(columns[0]))
        part, rows, bad = _read_batch(columns, source.label, source.first_row + seen, drop_bad_rows)
        parts.append(part)
        numbers.append(rows)
        seen += len(columns[0])
        dropped += bad
    if not parts:
        raise DataError(f"{source.label} has no rows. Give at least two bars.")
    bars = Bars(*(np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS))
    parts.clear()
    bars, disputed = in_order(bars, np.concatenate(numbers), source.label, drop_bad_rows)
    if len(bars) < 2:
        count = "only one usable bar" if len(bars) else "no usable bars"
        raise DataError(f"{source.label} has {count}. Give at least two, so that their length can be told.")
    return bars, dropped + disputed + len(source.ragged)


def _read_batch(
    columns: Sequence[pa.Array], label: str, first_row: int, drop_bad_rows: bool
) -> tuple[Bars, Ints, int]:
    """The possible bars, their row numbers, and how many rows were bad. Blank rows are passed over."""
    bars = Bars(read_times(columns[0]), *map(read_numbers, columns[1:]))
    possible = possible_rows(bars)
    rows = first_row + np.flatnonzero(possible)
    if possible.all():
        return bars, rows, 0
    blank = np.logical_and.reduce([column.is_null().to_numpy(zero_copy_only=False) for column in columns])
    bad = np.flatnonzero(~possible & ~blank)
    if len(bad) and not drop_bad_rows:
        at = int(bad[0])
        fault = describe_fault(
            bars, at, lambda name: columns[COLUMNS.index(name)].cast(pa.string())[at].as_py()
        )
        raise DataError(f"{label} row {first_row + at}: {fault}. {FIX_OR_DROP}")
    return bars[possible], rows, len(bad)
