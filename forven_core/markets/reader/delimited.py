"""Text with commas, semicolons, tabs or bars between its cells."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TextIO

import pyarrow as pa
import pyarrow.csv

from forven_core.errors import DataError
from forven_core.markets.reader import limits
from forven_core.markets.reader.table import SAMPLE_ROWS, Table, find_layout

BLOCK_CHARACTERS = 2**20
# Commas come last, because they are also found inside numbers.
_SEPARATORS = "\t;|,"


def text_blocks(label: str, text: TextIO) -> Iterator[str]:
    """Blocks of whole lines."""
    while block := text.read(BLOCK_CHARACTERS):
        rest = text.readline(limits.MAX_LINE_CHARACTERS)
        if len(rest) == limits.MAX_LINE_CHARACTERS:
            raise _too_long(label)
        yield block + rest


def open_delimited(label: str, blocks: Iterator[str], budget: limits.Budget) -> Table:
    first = next(blocks, "")
    if not first.strip():
        raise DataError(f"{label} is empty. Give a table with a column of times.")
    lines = first.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    if max(map(len, lines)) > limits.MAX_LINE_CHARACTERS:
        raise _too_long(label)
    separator = _separator(lines)
    layout = find_layout(label, [_split(line, separator) for line in lines])
    skipped: dict[int, str | None] = {}

    def read(columns: Sequence[int]) -> list[pa.Array]:
        # All of the text is counted before any is parsed, so that too much of it is refused quickly.
        waiting = deque([first.split("\n", layout.start)[-1]])
        budget.spend(label, rows=waiting[0].count("\n"))
        for block in blocks:
            budget.spend(label, rows=block.count("\n"))
            waiting.append(block)
        parser = _Parser(label, separator, len(layout.names), columns, layout.start, skipped)
        together, tables = 1 + min(len(columns) // 100, 7), []  # Each column costs a little in every call.
        while waiting:
            tables.append(
                parser.parse("".join(waiting.popleft() for _ in range(min(together, len(waiting)))))
            )
        chunked = deque(pa.concat_tables(tables).columns)
        tables.clear()
        return [chunked.popleft().combine_chunks() for _ in columns]

    return Table(label, layout.names, layout.sample, read, layout.start + 1, skipped)


def _too_long(label: str) -> DataError:
    return DataError(
        f"{label} has a line of over {limits.MAX_LINE_CHARACTERS:,} characters. Give one row a line."
    )


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _separator(lines: Sequence[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines if re.search(r"\d", line)]
    shared = (each for each in _SEPARATORS if 2 * sum(each in line for line in unquoted) > len(unquoted))
    return next(shared, ",")


class _Parser:
    """Takes a block at a time. Arrow's streaming reader can hang the process at exit if it is left early."""

    def __init__(
        self,
        label: str,
        separator: str,
        width: int,
        columns: Sequence[int],
        lines_before: int,
        skipped: dict[int, str | None],
    ) -> None:
        self._label, self._separator, self._width = label, separator, width
        self._wanted = [str(column) for column in columns]
        self._lines_before, self._skipped = lines_before, skipped

    def parse(self, block: str) -> pa.Table:
        # Copied into Arrow's own memory, so that its threads never need the interpreter to free it.
        buffer = pa.BufferOutputStream()
        # Arrow takes a quote that follows a space as part of the cell.
        buffer.write(
            (block.replace(f'{self._separator} "', f'{self._separator}"') if '"' in block else block).encode()
        )
        # Arrow numbers rows only when it reads on one thread. Blank lines are kept so that the numbers hold.
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=16 * BLOCK_CHARACTERS,
            column_names=list(map(str, range(self._width))),
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator, invalid_row_handler=self._on_ragged, ignore_empty_lines=False
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(self._wanted, pa.large_string()),
            include_columns=self._wanted,
            null_values=[""],
            strings_can_be_null=True,
        )
        skipped_before = len(self._skipped)
        try:
            table = pyarrow.csv.read_csv(buffer.getvalue(), reading, parsing, as_text)
        except pa.ArrowInvalid:
            if len(self._skipped) <= limits.MAX_RAGGED_ROWS:
                raise
            number, fault = next(
                ((at, fault) for at, fault in self._skipped.items() if fault), (1, "no table")
            )
            raise DataError(
                f"{self._label} row {number}: {fault}. Too many rows are like it: check the separators."
            ) from None
        lines = block.count("\n") + (not block.endswith("\n"))
        if table.num_rows + len(self._skipped) - skipped_before != lines:
            raise DataError(
                f"{self._label} has a quoted cell that runs over a line end, after row {self._lines_before}. "
                "Close the quote, or take the line end out."
            )
        self._lines_before += lines
        return table

    def _on_ragged(self, row: pyarrow.csv.InvalidRow) -> str:
        is_remark = not re.search(r"\d", row.text) or (
            row.actual_columns == 1 and re.match(r'"?[^\d"]{4}', row.text)
        )
        fault = f"the table has {row.expected_columns} columns, and this row has {row.actual_columns}"
        self._skipped[self._lines_before + row.number] = None if is_remark else fault
        return "skip" if len(self._skipped) <= limits.MAX_RAGGED_ROWS else "error"
