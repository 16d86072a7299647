"""From a file or a frame to a market that a backtest can trust."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.arrow import nulls
from forven_core.markets.bars import COLUMNS, Bars, Market
from forven_core.markets.cells import read_numbers, read_times
from forven_core.markets.schedule import infer_bar_seconds, infer_days_per_year
from forven_core.markets.sources import Source, check_size, open_file, open_frame
from forven_core.markets.validation import FIX_OR_DROP, Mask, describe_fault, in_order, possible_rows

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
        opened = (
            open_file(Path(source), drop_bad_rows) if isinstance(source, str | Path) else open_frame(source)
        )
        bars, dropped = _read_bars(opened, drop_bad_rows)
    except (pa.ArrowException, OSError, EOFError, UnicodeError, zlib.error) as error:
        label = Path(source).name if isinstance(source, str | Path) else "The frame"
        cause = "".join(filter(str.isprintable, str(error).partition("\n")[0]))[:160].rstrip(".")
        raise DataError(
            f"{label} cannot be read: {cause}. Give a UTF-8 CSV, its gzip, or Parquet."
        ) from error
    bar_seconds = infer_bar_seconds(bars.timestamp)
    return Reading(Market(name, bars, bar_seconds, infer_days_per_year(bars.timestamp, bar_seconds)), dropped)


def _read_bars(source: Source, drop_bad_rows: bool) -> tuple[Bars, int]:
    parts, kept, seen, dropped = [], [], 0, 0
    for columns in source.batches:
        if not len(columns[0]):
            continue
        check_size(source.label, seen + len(columns[0]))
        part = Bars(read_times(columns[0]), *map(read_numbers, columns[1:]))
        possible = possible_rows(part)
        bad = np.flatnonzero(~possible & ~_blank_rows(columns))
        if len(bad) and not drop_bad_rows:
            at = int(bad[0])
            fault = describe_fault(
                part, at, [column[at : at + 1].cast(pa.string())[0].as_py() for column in columns]
            )
            raise DataError(f"{source.label} row {source.row_number(seen + at)}: {fault}. {FIX_OR_DROP}")
        parts.append(part[possible])
        kept.append(seen + np.flatnonzero(possible))
        seen += len(part)
        dropped += len(bad)
    if not parts:
        raise DataError(f"{source.label} has no rows. Give at least two bars.")
    bars = Bars(*(np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS))
    parts.clear()

    ordered, conflicts = in_order(bars)
    if len(conflicts) and not drop_bad_rows:
        first, second = (source.row_number(int(at)) for at in np.concatenate(kept)[conflicts[0]])
        raise DataError(
            f"{source.label} row {second}: {iso(bars.timestamp[conflicts[0, 0]])} is also in row {first}, "
            f"with other values. {FIX_OR_DROP}"
        )
    if len(ordered) < 2:
        count = "only one usable bar" if len(ordered) else "no usable bars"
        raise DataError(f"{source.label} has {count}. Give at least two, so that their length can be told.")
    disputed = int(np.isin(bars.timestamp, bars.timestamp[conflicts[:, 0]]).sum())
    return ordered, dropped + disputed + sum(source.skipped.values())


def _blank_rows(columns: Sequence[pa.Array]) -> Mask:
    return np.asarray(np.all([nulls(column) for column in columns], axis=0))
