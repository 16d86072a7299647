"""A source as columns, with nothing yet assumed about its cells, and where they start in a grid of text."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from forven_core.errors import DataError, did_you_mean
from forven_core.markets.reader import aliases, dates
from forven_core.markets.reader.options import ColumnRoles

SAMPLE_ROWS = 200
_WHOLE_ROWS, _TELLING_CELLS = 5, 100  # Below those rows, this many cells of a wide one tell what it is.
_NUMBER = re.compile(r"\W{0,3}\d[\d\s.,'eE+\-KMB%]*\W?")
_FIELD = r"(?i:open|high|low|adj[._ ]?close|adjusted|close|last|volume)"
# AAPL.Close, Close_AAPL, and ('Close', 'AAPL') as pandas saves two levels.
_WITH_SYMBOL = [
    re.compile(rf"(?:\(')?(?P<field>{_FIELD})(?:[._ ]|', ')(?P<symbol>.+?)(?:'\))?"),
    re.compile(rf"(?:\(')?(?P<symbol>.+?)(?:[._ ]|', ')(?P<field>{_FIELD})(?:'\))?"),
]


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
    keys: list[str] = field(init=False)
    """What each column is taken for, as `aliases` spells it."""
    symbols: list[str] = field(init=False)
    """Whose each column is, where markets stand side by side."""
    given: set[str] = field(default_factory=set)
    """The roles that the user assigned."""

    def __post_init__(self) -> None:
        self.keys, self.symbols = list(map(aliases.key, self.names)), [""] * len(self.names)
        for at, (key, symbol) in _fields_by_symbol(self.names).items():
            self.keys[at], self.symbols[at] = key, symbol
        for at, name in enumerate(self.names):
            # T and COIN head the prices of shares as well as times and symbols.
            may_mislead = aliases.is_ticker(name.upper()) and self.keys[at] in (
                *aliases.TIMES,
                *aliases.MARKET,
            )
            if may_mislead and any(re.fullmatch(r"\d{1,4}[.,]\d+", cell) for cell in self.cells(at)):
                self.keys[at] = ""

    def assign(self, columns: Mapping[str, str]) -> None:
        """Gives each role to the column of that heading or number, or to none if that is empty."""
        chosen = {role: self._positions(name) for role, name in columns.items() if name}
        if len({own[0] for own in chosen.values()}) < len(chosen):
            raise DataError("--columns gives one column two roles. For closes alone, give only close=NAME.")
        rivals = {spelling for role in columns for spelling in aliases.ROLES[role]}
        self.keys = ["" if key in rivals else key for key in self.keys]
        for role, own in chosen.items():
            for at in own:
                self.keys[at], self.symbols[at] = aliases.key(role), self.symbols[at] if len(own) > 1 else ""
        self.given = set(columns)

    def _positions(self, name: str) -> list[int]:
        """One column, or each market's where they stand side by side."""
        for spelled in (str, str.casefold):
            if spelled(name) in (names := list(map(spelled, self.names))):
                return [names.index(spelled(name))]
        if each := [at for at, key in enumerate(self.keys) if self.symbols[at] and key == aliases.key(name)]:
            return each
        if name in (numbers := [str(at + 1) for at in range(len(self.names))]):
            return [numbers.index(name)]
        hint = did_you_mean(name[:40], self.names).lstrip()
        raise self.lacks(
            name[:40], hint or f"Give --columns a heading, or a number from 1 to {len(self.names)}."
        )

    def row_number(self, position: int) -> int:
        """The source's own number for the row at this position among those read."""
        number = self.first_row + position
        for skipped in self.skipped:
            number += skipped <= number
        return number

    def cells(self, column: int) -> list[str]:
        """The column's cells in the sample, less the blank ones."""
        return [cell for row in self.sample if (cell := row[column].strip())]

    def find(self, spellings: Sequence[str], among: Sequence[int] | None = None) -> int | None:
        """The column with the earliest of these spellings that any has."""
        among = range(len(self.keys)) if among is None else among
        for spelling in spellings:
            found = [at for at in among if self.keys[at] == spelling]
            if len(spelling) == 1 and len(found) > 1:  # Exchanges call a bar's start t, and its end T.
                found = [at for at in found if self.names[at] == spelling] or found
            if len(found) > 1:
                roles = [role for role in aliases.ROLES if aliases.key(role) in spellings] or ["close"]
                raise DataError(
                    f"{self.label} has {len(found)} columns called '{spelling}'. "
                    f"Choose one by its number, as in --columns {roles[0]}={found[0] + 1}"
                )
            if found:
                return found[0]
        return None

    def lacks(self, column: str, advice: str) -> DataError:
        found = ", ".join(repr(name[:40]) for name in self.names[:12] if name) or "no header"
        return DataError(f"{self.label} has no '{column}' column (found {found}). {advice}")


def _fields_by_symbol(names: Sequence[str]) -> dict[int, tuple[str, str]]:
    """Only where most headings are like that, and no price has a plain one: `Prev Close` is no market's."""
    fields = {}
    for at, name in enumerate(names):
        if aliases.key(name) in (*aliases.HIGH, *aliases.CLOSE, *aliases.ADJUSTED):
            return {}
        found = _WITH_SYMBOL[0].fullmatch(name[:200]) or _WITH_SYMBOL[1].fullmatch(name[:200])
        if found and aliases.key(name) not in (*aliases.TIMES, *aliases.ANY_VOLUME):
            fields[at] = aliases.key(found["field"]), found["symbol"]
    has_prices = any(key in (*aliases.CLOSE, *aliases.ADJUSTED) for key, _ in fields.values())
    return fields if has_prices and 2 * len(fields) > len(names) else {}


def parse_columns(columns: ColumnRoles | None) -> dict[str, str]:
    """From `close=PX_LAST,volume=6`. A heading may hold commas."""
    if columns is not None and not isinstance(columns, Mapping):
        text = columns if isinstance(columns, str) else ",".join(columns)
        pairs = [each.partition("=") for each in re.split(r",(?=\s*\w+\s*=)", text) if each.strip()]
        if not all(sign for _, sign, _ in pairs) or len({role for role, _, _ in pairs}) < len(pairs):
            raise DataError(
                "--columns takes each role once, with its heading, as in close=PX_LAST,volume=Qty."
            )
        columns = {role: name for role, _, name in pairs}
    parsed = {role.strip().lower(): str(name).strip() for role, name in (columns or {}).items()}
    for role in parsed.keys() - aliases.ROLES.keys():
        raise DataError(
            f"--columns has no role {role[:40]!r}.{did_you_mean(role[:40], aliases.ROLES)} "
            f"Write ROLE=NAME, with a role from: {', '.join(aliases.ROLES)}."
        )
    return parsed


class Layout(NamedTuple):
    names: list[str]
    start: int  # the index of the first row of data
    sample: list[list[str]]


def find_layout(label: str, rows: Sequence[Sequence[str]]) -> Layout:
    """Passes over titles above the header, and rows of tickers or units below it."""
    telling = [*rows[:_WHOLE_ROWS], *(row[:_TELLING_CELLS] for row in rows[_WHOLE_ROWS:])]
    has_values = [0 if row and row[0] == "Ticker" else _count_values(row) for row in telling]
    known = [sum(aliases.key(cell) in aliases.HEADINGS for cell in row) for row in telling]
    # A line such as "Date,2024-01-31" above the table is no header, but bars may have a column called "200".
    headers = [
        at
        for at, count in enumerate(known)
        if count >= (3 if has_values[at] else 1)
        or _heads_codes(rows[at])
        or (at == 0 and _heads_numbers(rows))
    ]
    labels = {
        at: sum(aliases.key(cell) in (*aliases.MARKET, *aliases.SIDE) for cell in rows[at]) for at in headers
    }
    header = max(headers, key=lambda at: known[at] + labels[at] * (known[at] > 1), default=None)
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
        names = _with_symbols(rows[header], [*rows[header + 1 : data[0]], *rows[:header][-1:]])
        # In files that were joined together, rows of data may come before the only header.
        full = (at for at in range(header) if len(rows[at]) == width and has_values[at] > max(2, width / 2))
        start = next(full, max(header + 1, _with_damaged_rows(rows, data[0], width)))
        # Only blank cells may make the difference: any others would shift values under the wrong names.
        spare = [*names[width:], *(cell for at in data[:1] for cell in rows[at][len(names) :])]
        if any(cell.strip() for cell in spare):
            width = len(names)
    sample = [list(row) for row in rows[start:] if len(row) == width]
    return Layout([name.strip() for name in [*names, *[""] * width][:width]], start, sample)


def _with_symbols(header: Sequence[str], beside: Sequence[Sequence[str]]) -> list[str]:
    """Headings that repeat, each joined to its cell in the row of tickers that tells them apart."""
    if sum(aliases.key(name) == "close" for name in header) > 1:
        for row in beside:
            # pandas writes the names of the two rows above the dates.
            pairs = zip(header, row, strict=False)
            names = [
                "Date" if aliases.key(cell) in ("ticker", "symbols") else f"{name} {cell}"
                for name, cell in pairs
            ]
            if len(set(names)) == len(header):
                return names
    if beside and len(beside[-1]) == len(header) and not any(header[1:]):  # "Date" is on a row of its own.
        return [header[0], *beside[-1][1:]]
    return list(header)


def _heads_codes(row: Sequence[str]) -> bool:
    """Asian shares have numbers for tickers."""
    return len(row) > 2 and aliases.key(row[0]) in aliases.TIMES and all(cell.isdecimal() for cell in row[1:])


def _heads_numbers(rows: Sequence[Sequence[str]]) -> bool:
    """As pandas saves a frame whose columns are numbered, or named by their parameters."""
    if len(rows) < 2 or not len(rows[0]) == len(rows[1]) > 1 or not dates.starts_with_date(rows[1][0]):
        return False
    first, *others = rows[0]
    are_names = len(set(others)) == len(others) and not any(map(dates.starts_with_date, others))
    return are_names and aliases.key(first) in ("", *aliases.TIMES)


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
