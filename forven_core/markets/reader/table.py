"""A source as columns, with nothing yet assumed about its cells, and where they start in a grid of text."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from forven_core.errors import DataError
from forven_core.markets.reader import aliases, dates

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\W{0,3}\d[\d\s.,'eE+\-KMB%]*\W?")


@dataclass
class Table:
    """`names` are empty strings if there is no header. Messages call the first row `first_row`."""

    label: str
    names: list[str]
    sample: list[list[str]]
    """The first rows, as text."""
    read: Callable[[Sequence[int]], list[pa.Array]]
    """These columns, whole. It can be called once."""
    first_row: int = 1
    skipped: dict[int, str | None] = field(default_factory=dict)
    """The rows that `read` left out, in order, each with its fault if it held data."""
    note: str | None = None

    def row_number(self, position: int) -> int:
        """The source's own number for the row at this position among those read."""
        number = self.first_row + position
        for skipped in self.skipped:
            number += skipped <= number
        return number

    def cells(self, column: int) -> list[str]:
        """The column's cells in the sample, less the blank ones."""
        return [cell for row in self.sample if (cell := row[column].strip())]

    def find(self, spellings: Sequence[str]) -> int | None:
        """The column with the earliest of these spellings that any has."""
        keys = [aliases.key(name) for name in self.names]
        for spelling in spellings:
            found = [at for at, key in enumerate(keys) if key == spelling]
            if len(spelling) == 1 and len(found) > 1:  # Exchanges call a bar's start t, and its end T.
                found = [at for at in found if self.names[at] == spelling] or found
            if len(found) > 1:
                raise DataError(f"{self.label} has {len(found)} columns called '{spelling}'. Keep one.")
            if found:
                return found[0]
        return None

    def lacks(self, column: str, advice: str) -> DataError:
        found = ", ".join(repr(name[:40]) for name in self.names[:12] if name) or "no header"
        return DataError(f"{self.label} has no '{column}' column (found {found}). {advice}")


class Layout(NamedTuple):
    names: list[str]
    start: int  # the index of the first row of data
    sample: list[list[str]]


def find_layout(label: str, rows: Sequence[Sequence[str]]) -> Layout:
    """Passes over titles above the header, and rows of tickers or units below it."""
    has_values = list(map(_count_values, rows))
    known = [sum(aliases.key(cell) in aliases.HEADINGS for cell in row) for row in rows]
    # A line such as "Date,2024-01-31" above the table is no header, but bars may have a column called "200".
    headers = [at for at, count in enumerate(known) if count >= (3 if has_values[at] else 1)]
    header = max(headers, key=known.__getitem__, default=None)
    data = [at for at, has in enumerate(has_values) if has and (header is None or at > header)]
    if not data:
        raise DataError(f"{label} has no rows of data. Give a table with a column of times.")

    ((width, _),) = Counter(len(rows[at]) for at in data).most_common(1)
    if header is None:
        start = next((at for at in data if len(rows[at]) == width and _is_mostly_filled(rows[at])), data[0])
        start = _with_damaged_rows(rows, start, width)
        above = rows[start - 1] if start else []
        names = list(above) if len(above) == width and _is_mostly_filled(above) else []
    else:
        names = list(rows[header])
        # In files that were joined together, rows of data may come before the only header.
        full = (at for at in range(header) if len(rows[at]) == width and has_values[at] > max(2, width / 2))
        start = next(full, _with_damaged_rows(rows, data[0], width))
        # Only blank cells may make the difference: any others would shift values under the wrong names.
        spare = [*names[width:], *(cell for at in data[:1] for cell in rows[at][len(names) :])]
        if any(cell.strip() for cell in spare):
            width = len(names)
    sample = [list(row) for row in rows[start:] if len(row) == width]
    return Layout([name.strip() for name in [*names, *[""] * width][:width]], start, sample)


def _with_damaged_rows(rows: Sequence[Sequence[str]], start: int, width: int) -> int:
    """Rows that are mostly digits, just above the first sound one, are bad rows and not titles."""
    while start and 2 * len(row := rows[start - 1]) >= width > 2:
        text = "".join(row)
        if 2 * sum(map(str.isdecimal, text)) <= len(text) or aliases.key(row[0]) in aliases.MARKET:
            break
        start -= 1
    return start


def _count_values(row: Sequence[str]) -> int:
    cells = (cell.strip()[:60] for cell in row)
    return sum(bool(_NUMBER.fullmatch(cell) or dates.starts_with_date(cell)) for cell in cells)


def _is_mostly_filled(row: Sequence[str]) -> bool:
    return 2 * sum(bool(cell.strip()) for cell in row) >= len(row)
