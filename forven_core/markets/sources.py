"""Files and frames as batches of named columns, with nothing yet assumed about the cells."""

import csv
import gzip
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv

from forven_core.errors import DataError
from forven_core.markets.bars import COLUMNS
from forven_core.markets.validation import FIX_OR_DROP

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 20_000_000
MAX_FILE_BYTES = 4 * 10**9
MAX_RAGGED_ROWS = 10_000
MAX_LINE_CHARACTERS = 100_000
_BLOCK_CHARACTERS = 2**20


@dataclass
class Source:
    """`batches` yields the columns in the order of COLUMNS. Messages call the first row `first_row`."""

    label: str
    first_row: int
    batches: Iterator[Sequence[pa.Array]]
    skipped: dict[int, bool] = field(default_factory=dict)
    """The rows that `batches` has left out so far, each with whether it held anything."""

    def row_number(self, position: int) -> int:
        """The source's own number for the row at this position among those yielded."""
        number = self.first_row + position
        for skipped in self.skipped:
            number += skipped <= number
        return number


def open_file(path: Path, drop_bad_rows: bool) -> Source:
    if not path.is_file():
        raise DataError(f"{path} is not a file. Give the path of a CSV, gzipped CSV or Parquet file.")
    size = path.stat().st_size
    _check_bytes(path, size)
    if size == 0:
        raise DataError(f"{path.name} is empty. Give a file with a header and at least two bars.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return Source(path.name, 1, _parquet_batches(path))
    skipped: dict[int, bool] = {}
    return Source(path.name, 2, _csv_batches(path, skipped, drop_bad_rows), skipped)


def open_frame(frame: "pd.DataFrame") -> Source:
    """Rows are numbered from 0, as `iloc` takes them."""
    import pandas as pd

    label = "The frame"
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"Cannot read bars from a {type(frame).__name__}. Give a path or a pandas DataFrame.")
    check_size(label, len(frame))
    columns = [(str(name), column) for name, column in frame.items()]
    has_times = any(_folded(name) == "timestamp" for name, _ in columns)
    indexes_times = isinstance(frame.index, pd.DatetimeIndex) or _folded(str(frame.index.name)) == "timestamp"
    if indexes_times and not has_times:
        columns.append(("timestamp", frame.index.to_series()))
    by_name = dict(columns)
    chosen = [by_name[name] for name in _choose_columns(label, [name for name, _ in columns])]
    typed = [pa.array(column.astype("string") if column.dtype == object else column) for column in chosen]
    return Source(label, 0, (batch.columns for batch in pa.table(typed, names=COLUMNS).to_batches()))


def check_size(label: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(f"{label} has over {MAX_ROWS:,} rows. Use a longer timeframe or a shorter history.")


def _parquet_batches(path: Path) -> Iterator[Sequence[pa.Array]]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        check_size(path.name, file.metadata.num_rows)
        schema = file.schema_arrow
        times = [column.name for column in schema if pa.types.is_timestamp(column.type)]
        # pandas saves a DatetimeIndex as a column, under whatever name the index had.
        index = times[0] if len(times) == 1 and "timestamp" not in map(_folded, schema.names) else None
        names = _choose_columns(path.name, ["timestamp" if name == index else name for name in schema.names])
        names[0] = index or names[0]
        for batch in file.iter_batches(columns=names):
            yield batch.select(names).columns


def _csv_batches(path: Path, skipped: dict[int, bool], drop_bad_rows: bool) -> Iterator[Sequence[pa.Array]]:
    """Parses a block at a time. Arrow's streaming reader can hang the process at exit if it is left early."""
    rows_before = 0
    refusals: list[str] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        has_cells = bool(row.text.strip())
        if (drop_bad_rows or not has_cells) and len(skipped) < MAX_RAGGED_ROWS:
            skipped[rows_before + row.number] = has_cells
            return "skip"
        advice = "Too many rows are like it to drop." if drop_bad_rows else FIX_OR_DROP
        found = f"the header has {row.expected_columns} cells, and this row has {row.actual_columns}"
        refusals.append(f"{path.name} row {rows_before + row.number}: {found}. {advice}")
        return "error"

    blocks = _text_blocks(path)
    header = next(blocks)
    names = _choose_columns(path.name, next(csv.reader([header])))
    # Arrow numbers rows only when it reads on one thread. Blank lines are kept so that the numbers hold.
    reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=16 * _BLOCK_CHARACTERS)
    parsing = pyarrow.csv.ParseOptions(invalid_row_handler=on_ragged, ignore_empty_lines=False)
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        include_columns=names,
        null_values=[""],
        strings_can_be_null=True,
    )
    for block in blocks:
        # Copied into Arrow's own memory, so that its threads never need the interpreter to free it.
        buffer = pa.BufferOutputStream()
        buffer.write((header + block).encode())
        try:
            table = pyarrow.csv.read_csv(buffer.getvalue(), reading, parsing, as_text)
        except pa.ArrowInvalid:
            if refusals:
                raise DataError(refusals[0]) from None
            raise
        yield from (batch.columns for batch in table.to_batches())
        rows_before += block.count("\n")


def _text_blocks(path: Path) -> Iterator[str]:
    """The first line, then blocks of whole lines."""
    unpack = gzip.open if path.suffix.lower() == ".gz" else open
    with unpack(path, "rt", encoding="utf-8-sig") as text:

        def rest_of_line() -> str:
            line = text.readline(MAX_LINE_CHARACTERS)
            if len(line) == MAX_LINE_CHARACTERS:
                raise DataError(
                    f"{path.name} has a line of over {MAX_LINE_CHARACTERS:,} characters. Give one bar a line."
                )
            return line

        yield rest_of_line()
        size = 0
        while block := text.read(_BLOCK_CHARACTERS):
            size += len(block)
            _check_bytes(path, size)
            yield block + rest_of_line()


def _check_bytes(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise DataError(f"{path.name} holds over {MAX_FILE_BYTES:,} bytes. Leave out columns, or split it.")


def _choose_columns(label: str, names: Sequence[str]) -> list[str]:
    """The source's own spelling of each of COLUMNS."""
    chosen = []
    for wanted in COLUMNS:
        matches = [name for name in names if _folded(name) == wanted]
        if len(matches) > 1:
            raise DataError(f"{label} has {len(matches)} columns called '{wanted}'. Keep one.")
        if not matches:
            found = ", ".join(repr(name[:40]) for name in names[:12]) or "none"
            raise DataError(
                f"{label} has no '{wanted}' column (found {found}). Name the columns {', '.join(COLUMNS)}."
            )
        chosen.append(matches[0])
    return chosen


def _folded(name: str) -> str:
    return name.strip().casefold()
