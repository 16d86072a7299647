"""JSON and spreadsheets, which arrive as Python values."""

import gc
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
from pydantic_core import from_json

from forven_core.errors import DataError
from forven_core.markets.reader import limits
from forven_core.markets.reader.table import SAMPLE_ROWS, Table, find_layout
from forven_core.markets.reader.times import looks_like_time

_MAX_SHEET_CELLS = 30_000_000
_MAX_KEYS = 1000


@contextmanager
def _no_collection() -> Iterator[None]:
    """Parsed values hold no cycles, and searching a million rows for some takes longer than parsing them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_no_collection()
def open_json(label: str, text: str, budget: limits.Budget, *, one_a_line: bool) -> Table:
    """Rows as arrays or objects, or columns as arrays or objects, at any depth of wrapping."""
    if not text.strip():
        raise DataError(f"{label} is empty. Give a table with a column of times.")
    lines = enumerate(text.split("\n"), 1) if one_a_line else None
    document = (
        [_parsed(label, line, at) for at, line in lines if line.strip()] if lines else _parsed(label, text)
    )
    names, rows = _records(document)
    budget.spend(label, rows=len(rows))
    return _from_rows(label, rows, names)


def _parsed(label: str, text: str, line: int = 1) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        cause = str(error).replace("at line 1 ", f"at line {line} ")
        raise DataError(f"{label} is not valid JSON: {cause}. Fix it, or export it again.") from None


@_no_collection()
def open_workbook(label: str, file: IO[bytes], budget: limits.Budget) -> Table:
    """The sheet with the most rows."""
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(file):
        _check_workbook(label, zipfile.ZipFile(file))
    file.seek(0)
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names)
        if (sheet := max(sheets, key=lambda each: each.height, default=None)) is None:
            raise OSError("it has no sheets")
        budget.spend(label, rows=sheet.height)
        table = _from_rows(label, sheet.to_python(skip_empty_area=False))
    except CalamineError as error:
        raise OSError(error) from error
    if len(workbook.sheet_names) > 1:
        table.note = f"Read the sheet {sheet.name[:40]!r} of {label}, which has the most rows."
    return table


def _check_workbook(label: str, archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    limits.check_bytes(label, unpacked, limits.MAX_DOCUMENT_BYTES)
    limits.check_unpacking(label, sum(member.compress_size for member in members), unpacked)
    # A sheet is held as a full rectangle, so one stray cell in a far corner can ask for gigabytes.
    for member in members:
        with archive.open(member) as part:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', part.read(4096))
        if corner:
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
            limits.check_count(label, columns * int(corner[2]), _MAX_SHEET_CELLS, "cells in a sheet")


def _records(node: Any) -> tuple[list[str] | None, Sequence[Any]]:
    """The names, if there are any, and the rows of the longest table in a document."""
    if isinstance(node, list):
        if node and all(isinstance(row, dict) for row in node):
            names = list(dict.fromkeys(name for row in node[:SAMPLE_ROWS] for name in row))[:_MAX_KEYS]
            return names, [tuple(map(row.get, names)) for row in node]
        return None, [row if isinstance(row, list) else [row] for row in node]
    if not isinstance(node, dict) or not node:
        return None, []
    if isinstance(node.get("columns"), list) and isinstance(node.get("data"), list):
        names, rows = list(map(str, node["columns"])), _records(node["data"])[1]
        if not isinstance(node.get("index"), list):
            return names, rows
        return ["", *names], [[at, *row] for at, row in zip(node["index"], rows, strict=False)]

    values = list(node.values())
    if all(isinstance(value, dict) and value for value in values):
        if looks_like_time(next(iter(node))):
            return _records([{"": time, **row} for time, row in node.items()])
        if len(node) > 1 and all(value.keys() == values[0].keys() for value in values):
            return ["", *node], [[at, *(value[at] for value in values)] for at in values[0]]
    columns = {
        name: value
        for name, value in node.items()
        if isinstance(value, list) and value and not isinstance(value[0], list | dict)
    }
    if len(columns) > 1 and len(set(map(len, columns.values()))) == 1:
        return list(columns), list(zip(*columns.values(), strict=True))
    return max(map(_records, values), key=lambda found: len(found[1]))


def _from_rows(label: str, rows: Sequence[Any], names: list[str] | None = None) -> Table:
    head = [[_text(cell) or "" for cell in row] for row in rows[:SAMPLE_ROWS]]
    start = 0
    if names is None or not rows:
        names, start, head = find_layout(label, head)
    width, rows = len(names), rows[start:]
    skipped: dict[int, str | None] = {}
    if set(map(len, rows)) != {width}:
        fault = f"the table has {width} columns, and this row has {{}}"
        skipped = {at: fault.format(len(row)) for at, row in enumerate(rows, start + 1) if len(row) != width}
        rows, head = ([row for row in each if len(row) == width] for each in (rows, head))

    def read(columns: Sequence[int]) -> list[pa.Array]:
        return [_column([row[at] for row in rows]) for at in columns]

    return Table(label, names, head, read, start + 1, skipped)


def _column(values: list[Any]) -> pa.Array:
    if set(map(type, values)) <= {float, int, type(None)}:
        try:
            return pa.array(values, from_pandas=False)
        except (OverflowError, pa.ArrowInvalid):
            pass  # An integer too large for Arrow is read as text.
    return pa.array(list(map(_text, values)), pa.large_string(), from_pandas=False)


def _text(value: object) -> str | None:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if value is None or value == "" else str(value)
