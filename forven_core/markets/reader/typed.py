"""Parquet, Feather and pandas frames, whose columns have types."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from forven_core.errors import DataError
from forven_core.markets.arrow import as_text
from forven_core.markets.reader import aliases, limits
from forven_core.markets.reader.table import SAMPLE_ROWS, Table

if TYPE_CHECKING:
    import pandas as pd


def open_parquet(label: str, source: IO[bytes], budget: limits.Budget) -> Table:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    budget.spend(label, rows=file.metadata.num_rows)
    limits.check_bytes(label, sum(group.total_byte_size for group in groups), limits.MAX_BYTES)
    names = file.schema_arrow.names
    head = next(file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
    return _table(label, names, head, lambda at: file.read([names[at]], use_threads=False).column(0))


def open_feather(label: str, source: IO[bytes], budget: limits.Budget) -> Table:
    file = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False))
    batches = []
    for at in range(file.num_record_batches):
        batches.append(file.get_batch(at))
        batches[-1].validate(
            full=True
        )  # Arrow trusts the file's offsets, and damaged ones crash the process.
        budget.spend(label, rows=batches[-1].num_rows, size=batches[-1].nbytes)
    table = pa.Table.from_batches(batches, file.schema)
    return _table(label, table.column_names, table[:SAMPLE_ROWS], table.column)


def open_frame(frame: "pd.DataFrame | pd.Series[Any]", budget: limits.Budget) -> Table:
    """Rows are numbered from 0, as `iloc` takes them."""
    import pandas as pd

    label = "The frame"
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"Cannot read a {type(frame).__name__}. Give a path or a pandas DataFrame.")
    budget.spend(label, rows=len(frame))
    headings = list(map(_heading, frame.columns))
    if isinstance(frame.columns, pd.MultiIndex) and len(set(headings)) < len(headings):
        headings = [" ".join(map(str, levels)).strip() for levels in frame.columns]
    named = [(heading, column) for heading, (_, column) in zip(headings, frame.items(), strict=True)]
    if not isinstance(frame.index, pd.RangeIndex):
        taken = {aliases.key(name) for name, _ in named} - {""}
        levels = frame.index.to_frame(index=False).items()
        named += [
            (_heading(name), level) for name, level in levels if aliases.key(_heading(name)) not in taken
        ]

    def convert(column: "pd.Series[Any]") -> pa.Array:
        if isinstance(column.dtype, pd.PeriodDtype):
            return pa.array(column.dt.start_time)
        if column.dtype == "float64":  # Arrow is slow to look into a Series.
            return pa.array(column.to_numpy(), from_pandas=True)
        return pa.array(column.astype("string") if column.dtype == object else column)

    @cache
    def whole(at: int) -> pa.Array:
        return convert(named[at][1])

    def top(at: int) -> pa.Array:
        column = named[at][1]
        return whole(at)[:SAMPLE_ROWS] if column.dtype == "float64" else convert(column.iloc[:SAMPLE_ROWS])

    head = pa.table(list(map(top, range(len(named)))), names=[""] * len(named))
    table = _table(label, [name for name, _ in named], head, whole)
    table.first_row = 0
    return table


def _heading(name: object) -> str:
    """Of several levels, such as ("Close", "AAPL"), the one that says what the column holds."""
    if isinstance(name, tuple):
        known = (level for level in name if aliases.key(str(level)) in aliases.HEADINGS)
        return str(next(known, name[0]))
    return name if isinstance(name, str) else ""


def _table(label: str, names: list[str], head: Any, column: Callable[[int], Any]) -> Table:
    if head is None or not head.num_rows:
        raise DataError(f"{label} has no rows of data. Give a table with a column of times.")

    def read(columns: Sequence[int]) -> list[pa.Array]:
        return [_whole(column(at)) for at in columns]

    sample = [list(row) for row in zip(*map(_sample, head.columns), strict=True)]
    return Table(label, names, sample, read)


def _whole(column: Any) -> pa.Array:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp, pa.types.is_date)
    column = column if any(is_kind(column.type) for is_kind in kinds) else as_text(column)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _sample(column: Any) -> list[str]:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return [cell or "" for cell in as_text(column).to_pylist()]
    return [""] * len(column)
