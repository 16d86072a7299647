"""A table's times and numbers, which of its rows to keep, and an account of the others."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.arrow import as_text, from_numpy, matches, nulls, to_ints
from forven_core.markets.bars import Floats, Ints
from forven_core.markets.reader import aliases, dates, limits
from forven_core.markets.reader.numbers import blanks, read_numbers
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.table import Table
from forven_core.markets.reader.times import looks_like_time, read_times, to_seconds
from forven_core.markets.validation import FIX_OR_DROP, NO_TIME, NOT_A_NUMBER, NOT_A_TIME, Mask, sort_out

_FAULTS_LISTED = 10


@dataclass
class Tally:
    """What an import left out or assumed."""

    dropped_rows: int = 0
    repeated_rows: int = 0
    empty_rows: int = 0
    faults: list[str] = field(default_factory=list)
    """The first few reasons for dropping a row."""
    notes: list[str] = field(default_factory=list)

    def note(self, text: str | None) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def drop(self, count: int, faults: Sequence[str], options: Options, advice: str = FIX_OR_DROP) -> None:
        if count and not options.drop_bad_rows:
            raise DataError(f"{faults[0]}. {advice}")
        self.dropped_rows += count
        self.faults += faults[: _FAULTS_LISTED - len(self.faults)]

    def add(self, other: "Tally", options: Options) -> None:
        self.drop(other.dropped_rows, other.faults, options)
        self.repeated_rows += other.repeated_rows
        self.empty_rows += other.empty_rows
        for text in other.notes:
            self.note(text)


def time_columns(table: Table) -> list[int]:
    """The column of times, then that of the time of day if it is apart."""
    known_at = table.find(aliases.KNOWN_AT)
    moment, day, clock = (table.find(each) for each in (aliases.MOMENT, aliases.DATE, aliases.CLOCK))

    def holds(at: int, test: Callable[[str], object]) -> bool:
        cells = table.cells(at)
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    def is_clock(at: int) -> bool:
        return holds(at, lambda cell: dates.time_of_day(cell) is not None and (":" in cell or at == clock))

    def runs_like_time(at: int) -> bool:
        """A large volume looks like a Unix time, but does not rise or fall steadily."""
        cells = table.cells(at)
        if not any(map(looks_like_time, cells[:5] + cells[-5:])):  # so that a wide table is soon searched
            return False
        rising = sum(earlier < later for earlier, later in pairwise(cells))
        falling = sum(earlier > later for earlier, later in pairwise(cells))
        is_steady = min(rising, falling) <= len(cells) // 20 and table.keys[at] not in aliases.VOLUME
        return holds(at, dates.starts_with_date) or (is_steady and holds(at, looks_like_time))

    end = table.find(aliases.END) if "close_time" in table.given else None
    named = [at for at in (end, moment, clock, day) if at is not None]
    unnamed = (at for at in range(len(table.names)) if at != known_at and runs_like_time(at))
    first = next((at for at in named if not is_clock(at) or named == [at]), None)
    if first is None and (first := next(unnamed, None)) is None:
        raise table.lacks("timestamp", "Name a column of dates or Unix times with --columns timestamp=NAME.")
    beside = [first + 1] if first + 1 < len(table.names) and not table.names[first + 1] else []
    has_clock = holds(first, lambda cell: re.search(r":(?!00)\d\d|[ T](?!00)\d\d?:|^\d{9}", cell))
    clocks = (at for at in (*named, *beside) if at != first and not has_clock and is_clock(at))
    return [first, *list(clocks)[:1]]


def numeric_columns(table: Table) -> list[int]:
    """The columns, other than times, that hold numbers or nothing in the sample."""
    times = time_columns(table)
    return [
        at
        for at, name in enumerate(table.names)
        if at not in times
        and table.keys[at] not in (*aliases.MOMENT, *aliases.DATE, *aliases.KNOWN_AT, *aliases.SCHEDULED)
        and (name or not any(table.names))
        and 2 * sum(bool(re.match(r"\W{0,3}\d", cell)) for cell in table.cells(at)) >= len(table.cells(at))
    ]


class Rows:
    """Reads a table's times, the columns `numeric` as numbers, and the columns `other` as they are."""

    def __init__(
        self,
        table: Table,
        options: Options,
        tally: Tally,
        numeric: Sequence[int],
        other: Sequence[int | None] = (),
    ) -> None:
        self.table, self._options, self.tally = table, options, tally
        self.positions: Ints | None = None  # among the table's rows, if these are only some
        self._skipped = table.skipped
        self._remarks: Mask | None = None
        self._times = time_columns(table)
        self.time_heading = table.names[self._times[0]]
        if options.timezone is None:
            heading, cells = " ".join(table.names[at] for at in self._times), table.cells(self._times[-1])
            options = replace(options, timezone=dates.heading_zone(table.label, heading, "".join(cells[:1])))
        wanted = list(dict.fromkeys(at for at in (*self._times, *numeric, *other) if at is not None))
        self.columns: dict[int, pa.Array] = dict(zip(wanted, table.read(wanted), strict=True))
        day, *clock = (self.columns[at] for at in self._times)
        if not len(day):
            self.drop({})
            raise DataError(f"{table.label} has no usable rows. Check its separators.")
        with ThreadPoolExecutor(1) as beside:  # Arrow lets go of the interpreter, so the two overlap.
            times = beside.submit(read_times, table.label, day, options, *clock)
            read = read_numbers(table.label, [self.columns[at] for at in numeric], options.decimal)
        self.micros = times.result()
        self.time = to_seconds(self.micros)
        self.numbers: dict[int, Floats] = dict(zip(numeric, read, strict=True))
        tally.note(table.note)

    def take(self, positions: Ints | None, columns: Sequence[int | None], *, alone: bool) -> "Rows":
        """One market's rows and columns. Its bad rows go into its own tally, and raise nothing.

        A row that could not be split into cells belongs to a market only if that is `alone` in the table.
        """
        own, chosen = copy(self), slice(None) if positions is None else positions
        own.tally, own._options, own.positions = (
            Tally(),
            replace(self._options, drop_bad_rows=True),
            positions,
        )
        own._skipped, own._remarks = self._skipped if alone else {}, self.remarks()[chosen]
        own.time, own.micros = self.time[chosen], self.micros[chosen]
        own.columns = {at: self.columns[at] for at in (*self._times, *columns) if at is not None}
        if positions is not None:
            indices = from_numpy(positions, pa.int64())
            own.columns = {at: column.take(indices) for at, column in own.columns.items()}
        own.numbers = {at: self.numbers[at][chosen] for at in own.columns if at in self.numbers}
        return own

    def number(self, row: int) -> int:
        return self.table.row_number(row if self.positions is None else int(self.positions[row]))

    def figures(self, column: int) -> Floats:
        """The numbers in any column that was read. An `other` one that is ambiguous has none, and refuses nothing."""
        if column not in self.numbers:
            self.numbers[column] = np.full(len(self.time), np.nan)
            with suppress(DataError):
                (self.numbers[column],) = read_numbers("", [self.columns[column]], self._options.decimal)
        return self.numbers[column]

    def blank(self, column: int) -> Mask:
        return blanks(self.columns[column], self.numbers[column])

    def written(self, column: int, row: int) -> str | None:
        cell: str | None = as_text(self.columns[column][row : row + 1])[0].as_py()
        return cell

    def written_time(self, row: int) -> str | None:
        return " ".join(filter(None, (self.written(at, row) for at in self._times))) or None

    def words(self, column: int) -> tuple[list[str], Ints]:
        """The column's distinct texts, and each row's index among them."""
        encoded = pc.utf8_trim_whitespace(as_text(self.columns[column])).dictionary_encode("encode")
        return [word or "" for word in encoded.dictionary.to_pylist()], to_ints(
            encoded.indices.cast(pa.int64())
        )

    def by_symbol(self, column: int | None) -> dict[str, Ints | None]:
        """The positions of each symbol's rows, or None for all. Remarks belong to no symbol."""
        if column is None:
            return {"": None}
        words, codes = self.words(column)
        if len(words) == 1:
            return {words[0]: None}
        rows = np.flatnonzero(~self.remarks())
        codes = np.unique(words, return_inverse=True)[1][codes[rows]]  # A null and a blank are one.
        order = np.argsort(codes, kind="stable")
        groups = np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1) if len(rows) else []
        limits.check_count(self.table.label, len(groups), limits.MAX_MARKETS, "markets")
        return {
            (self.written(column, each[0]) or "").strip(): each
            for each in sorted(groups, key=lambda each: each[0])
        }

    def unreadable(self, row: int, columns: Sequence[int]) -> str | None:
        """What is wrong with the row's time, or with the first of these numbers that is not one."""
        if self.time[row] == NO_TIME:
            return _complaint("timestamp", self.written_time(row), NOT_A_TIME)
        for at in columns:
            if not np.isfinite(self.numbers[at][row]):
                return _complaint(self.table.names[at][:40] or "value", self.written(at, row), NOT_A_NUMBER)
        return None

    def keep(self, sound: Mask, fault: Callable[[int], str | None], empty: Mask | None = None) -> Mask:
        """The sound rows. Any other raises or is dropped, unless it is a remark or is dated but `empty`."""
        timed = self.time != NO_TIME if len(sound) else sound
        sound = sound & timed
        bad = ~sound
        if bad.any():
            bad &= ~self.remarks()
            if empty is not None:
                self.tally.empty_rows += int((bad & timed & empty).sum())
                bad &= ~(timed & empty)
        first = np.flatnonzero(bad)[:_FAULTS_LISTED].tolist()
        self.drop({self.number(at): fault(at) or "" for at in first}, int(bad.sum()))
        return sound

    def drop(self, faults: dict[int, str], count: int = 0) -> None:
        """`count` rows, the first with these faults, and those that could not be split into cells."""
        unsplit = {number: text for number, text in self._skipped.items() if text}
        faults, count = unsplit | faults, count + len(unsplit)
        listed = [f"{self.table.label} row {at}: {faults[at]}" for at in sorted(faults)[:_FAULTS_LISTED]]
        self.tally.drop(count, listed, self._options)

    def remarks(self) -> Mask:
        """Blank rows, a header said again, and totals below the table."""
        if self._remarks is None:
            timed = self.time != NO_TIME
            self._remarks = ~timed if timed.all() else self._find_remarks(timed)
        return self._remarks

    def _find_remarks(self, timed: Mask) -> Mask:
        times = self.columns[self._times[0]]
        wordy = ~timed & ~matches(as_text(times), r"\d")
        remarks = wordy.copy()
        for numbers in self.numbers.values():
            remarks &= np.isnan(numbers)
        if timed.any():
            below = len(timed) - int(timed[::-1].argmax())
            totals = below + np.flatnonzero((wordy & ~nulls(times) & ~remarks)[below:])
            remarks[totals] = True
            if len(totals):
                row = self.table.row_number(int(totals[0]))
                self.tally.note(f"{self.table.label} row {row} has no time, and was taken for a total.")
        return remarks


def _complaint(column: str, written: str | None, complaint: str) -> str:
    return (
        f"{column} is missing"
        if written is None
        else f"{column} {complaint.format(written=repr(written[:40]))}"
    )


@dataclass
class KeptRows:
    """The rows kept from one table. `kept` marks them among its `positions`, or else among all."""

    table: Table
    kept: Mask
    time: Ints
    values: list[Floats]
    time_heading: str
    first_time: str  # as written
    positions: Ints | None = None

    @classmethod
    def of(cls, rows: Rows, kept: Mask, values: Sequence[Floats]) -> "KeptRows":
        chosen = slice(None) if kept.all() else kept
        written = rows.time_heading, rows.written_time(int(kept.argmax())) or ""
        return cls(
            rows.table, kept, rows.time[chosen], [each[chosen] for each in values], *written, rows.positions
        )

    def number(self, row: int) -> int:
        """The source's own number for one of these rows."""
        among = np.flatnonzero(self.kept) if self.positions is None else self.positions[self.kept]
        return self.table.row_number(int(among[row]))


def joined(parts: Sequence[KeptRows]) -> tuple[Ints, list[Floats]]:
    if len(parts) == 1:
        return parts[0].time, parts[0].values
    columns = zip(*(part.values for part in parts), strict=True)
    return np.concatenate([part.time for part in parts]), [np.concatenate(each) for each in columns]


def in_order(
    parts: Sequence[KeptRows], options: Options, tally: Tally, advice: str = FIX_OR_DROP
) -> tuple[Ints, list[Floats]]:
    """Oldest first, with each time once."""
    time, values = joined(parts)
    if (np.diff(time) > 0).all():
        return time, values
    kept, disputes = sort_out(time, values)

    def fault(pair: Ints) -> str:
        (first_label, first), (label, second) = (place_of(parts, int(each)) for each in pair)
        where = "" if first_label == label else f"{first_label} "
        return f"{label} row {second}: {iso(time[pair[0]])} is also in {where}row {first}, with other values"

    disputed = int(np.isin(time, time[disputes[:, 0]]).sum())
    tally.drop(disputed, list(map(fault, disputes[:_FAULTS_LISTED])), options, advice)
    tally.repeated_rows += len(time) - len(kept) - disputed
    return time[kept], [each[kept] for each in values]


def place_of(parts: Sequence[KeptRows], position: int) -> tuple[str, int]:
    for part in parts:
        if position < len(part.time):
            break
        position -= len(part.time)
    return part.table.label, part.number(position)
