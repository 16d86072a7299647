"""A members file: a row for each symbol, with its group, its costs and its multiplier."""

import csv
import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from forven_core.errors import DataError, did_you_mean
from forven_core.markets.arrow import as_text
from forven_core.markets.bars import MemberTerms
from forven_core.markets.reader import aliases, limits
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.sources import Source, each_table, explained
from forven_core.markets.reader.table import Table
from forven_core.text import listed

_FIELDS = {aliases.key(field): field for field in MemberTerms._fields}
_DECIMAL_COMMA = re.compile(r"\d+,(?!\d{3}$)\d+")  # 1,000 could be either
_MOST_BYTES = 10**7
_LAYOUT = f"Give a CSV file with the heading symbol, and any of {', '.join(MemberTerms._fields)}."


def read_members(
    source: Source, symbols: Collection[str], note: Callable[[str], None], encoding: str | None = None
) -> dict[str, MemberTerms]:
    """The terms of those of `symbols` that the file lists."""
    label, (header, *rows) = _cells(source, encoding)
    keys = [aliases.key(each) for each in header]
    symbol_at = next((keys.index(each) for each in ("symbol", *aliases.MARKET) if each in keys), None)
    fields = {_FIELDS[key]: at for at, key in enumerate(keys) if key in _FIELDS}
    if symbol_at is None or not fields:
        raise DataError(f"{label} has the headings {listed([repr(each[:40]) for each in header])}. {_LAYOUT}")
    for at, key in enumerate(keys):
        if keys.count(key) > 1 and (key in _FIELDS or at == symbol_at):
            raise DataError(f"{label} has two columns called {header[at][:40]!r}. Keep one.")
        if key and at != symbol_at and key not in _FIELDS:
            hint = did_you_mean(header[at][:40], MemberTerms._fields)
            note(f"The column {header[at][:40]!r} of {label} is not used.{hint}")

    by_spelling = {each.casefold(): each for each in symbols} | {each: each for each in symbols}
    terms: dict[str, MemberTerms] = {}
    strangers = []
    for number, row in enumerate(rows, 2):
        if not any(row):
            continue
        place = f"{label} row {number}"
        if len(row) < len(header) or any(row[len(header) :]):
            raise DataError(f"{place} has {len(row)} cells, and the header has {len(header)}. Fix the row.")
        own, written = _terms(place, {field: row[at] for field, at in fields.items()}), row[symbol_at]
        if (symbol := by_spelling.get(written) or by_spelling.get(written.casefold())) is None:
            strangers.append(repr(written[:40]))
        elif terms.setdefault(symbol, own) != own:
            raise DataError(f"{place} lists {written[:40]!r} again, with other values. Keep one row.")
    if not terms:
        raise DataError(f"{label} lists none of {listed(list(symbols))}. Spell its symbols as those are.")
    if strangers:
        note(f"{label} also lists {listed(strangers)}, with no prices here.")
    if missing := [each for each in symbols if each not in terms]:
        note(f"{label} does not list {listed(missing)}.")
    return terms


def _terms(place: str, cells: dict[str, str]) -> MemberTerms:
    if not (group := cells.pop("group", "")).isprintable():
        raise DataError(f"{place}: the group {group[:40]!r} is not printable. Fix the row.")
    numbers = {}
    for field, cell in cells.items():
        if cell.casefold() in ("", "nan", "na", "n/a", "null"):
            continue
        try:
            numbers[field] = float(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
        except ValueError:
            numbers[field] = math.nan
        if not 0 <= numbers[field] < math.inf or (field == "multiplier" and not numbers[field]):
            least = "above 0" if field == "multiplier" else "of 0 or more"
            raise DataError(f"{place}: {field} is {cell[:40]!r}. Give a plain number {least}, such as 2.5.")
    return MemberTerms(group, **numbers)


def _cells(source: Source, encoding: str | None) -> tuple[str, Sequence[Sequence[str]]]:
    """A label, and the rows as text with the header first. Text is split here, since a row may hold no number."""
    if not isinstance(source, str | Path) or Path(source).suffix.lower() not in ("", ".csv", ".tsv", ".txt"):
        return each_table(source, Options(encoding=encoding), _table_cells)[0]
    path = Path(source)
    with explained(path.name):
        limits.check_bytes(path.name, path.stat().st_size, _MOST_BYTES)
        lines = path.read_text(encoding or "utf-8-sig").strip().splitlines() or [""]
        rows = csv.reader(lines, delimiter=max(",;\t|", key=lines[0].count))
        return path.name, [[cell.strip() for cell in row] for row in rows]


def _table_cells(table: Table) -> tuple[str, Sequence[Sequence[str]]]:
    columns = [as_text(column).to_pylist() for column in table.read(range(len(table.names)))]
    return table.label, [
        table.names,
        *([(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)),
    ]
