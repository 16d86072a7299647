"""The one reader of times. They come back in microseconds since 1970 UTC, or as NO_TIME if unreadable."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.arrow import as_text, from_numpy, matches, nulls, to_ints
from forven_core.markets.bars import Floats, Ints
from forven_core.markets.reader import dates
from forven_core.markets.reader.numbers import plain_numbers, read_numbers
from forven_core.markets.reader.options import Options
from forven_core.markets.validation import NO_TIME, Mask

MICROS = 10**6
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# 1973 to 2100: narrow enough that a count falls inside it in one unit only.
_FIRST_COUNT, _LAST_TIME = 10**8, 4_102_444_800
_FIRST_TIME = -5_364_662_400  # 1800
_SERIAL_OF_1970, _FIRST_SERIAL, _LAST_SERIAL = 25_569, 10_000, 73_051  # spreadsheet days, 1927 to 2100
_MAX_DISTINCT_PARTS = 200_000
_PARTS = (
    r"^(?P<day>[^:]*?)(?:[T ,_]+(?P<clock>\d\d?:\d\d(?::\d\d)?|\d{6}|\d\d-[AP]M)"
    r"(?P<fraction>[.,]\d+)?(?P<rest>\D.*)?)?$"
)
_COMPACT = r"^((?:19|20)\d\d[01]\d[0-3]\d)([0-2]\d)([0-5]\d)(\d\d)?(?:\.0)?$"


def read_times(label: str, column: pa.Array, options: Options, clock: pa.Array | None = None) -> Ints:
    """`clock` is the time of day, where that has a column of its own."""
    micros, local = _read(label, column, options)
    if clock is not None:
        of_day = _times_of_day(pc.utf8_trim_whitespace(as_text(clock)))
        micros = np.where((micros == NO_TIME) | (of_day == NO_TIME), NO_TIME, micros + of_day * MICROS)
    known = (micros >= _FIRST_TIME * MICROS) & (micros < _LAST_TIME * MICROS)
    micros = np.where(known, micros, NO_TIME)
    if options.timezone:
        micros[local & known] = _from_zone(micros[local & known], options.timezone)
    return micros


def read_time(text: str) -> int:
    """One time that a person typed, in seconds."""
    micros = NO_TIME
    with suppress(DataError):  # whose advice is about a file, and flags that only an import has
        (micros,) = read_times("", pa.array([text.encode(errors="replace")], pa.large_string()), Options())
    if micros == NO_TIME:
        raise DataError(f"{text[:40]!r} is not a date. Give one such as 2024-01-31.")
    return int(micros // MICROS)


def to_seconds(micros: Ints) -> Ints:
    """To the nearest, because spreadsheets hold 01:00 as a hair before it."""
    return np.where(micros == NO_TIME, NO_TIME, (micros + MICROS // 2) // MICROS)


def wall_clock(seconds: Ints, zone: str | None) -> Ints:
    """What the zone's clocks showed, in seconds since their 1970."""
    return to_ints(pc.local_timestamp(from_numpy(seconds, pa.timestamp("s", zone)))) if zone else seconds


def looks_like_time(cell: str) -> bool:
    count = re.fullmatch(r"[1-9]\d{8,18}(\.0*)?|1([,.\s]\d{3}){3,6}|1\.\d+[eE]\+?(09?|9|12|15|18)", cell)
    return bool(count or dates.starts_with_date(cell))


def _read(label: str, column: pa.Array, options: Options) -> tuple[Ints, Mask]:
    """The times as written, and which of them name no zone."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        ticks = _TICKS_PER_SECOND[column.type.unit]
        values = to_ints(column)
        micros = values // 1000 if ticks > MICROS else values * (MICROS // ticks)
        unknown = nulls(column) | (np.abs(values // ticks) > -_FIRST_TIME)
        return np.where(unknown, NO_TIME, micros), np.full(len(column), column.type.tz is None)

    if (counts := plain_numbers(column)) is not None:
        if not matches(as_text(column[:1]), rf"{_COMPACT}|^\d{{8}}(\.0)?$").any():
            _refuse_rounded(label, column)
            return _from_counts(counts)
        column = column if pa.types.is_large_string(column.type) else column.cast(pa.int64(), safe=False)
        text = pc.replace_substring_regex(as_text(column), _COMPACT, r"\1 \2:\3:\4")
        return _from_text(label, pc.replace_substring_regex(text, r":$|\.0$", ""), options)

    text = as_text(column)
    for kind in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # A cast that fails is slow for every cell.
            return _read(label, text.cast(kind), options)
    return _from_text(label, text, options)


def _times_of_day(cells: pa.Array) -> Ints:
    """Bare digits are HH, HHMM or HHMMSS, less any leading zeros, so the longest tells which."""
    longest = pc.max(pc.binary_length(cells)).as_py() or 0
    left_out = "0000" if longest <= 2 else "00" if longest <= 4 else ""
    return _each_distinct(cells, lambda cell: dates.time_of_day(cell + left_out if cell.isdigit() else cell))


def _from_counts(counts: Floats) -> tuple[Ints, Mask]:
    micros = np.full(len(counts), NO_TIME)
    for ticks in _TICKS_PER_SECOND.values():
        fits = (counts >= _FIRST_COUNT * ticks) & (counts < float(_LAST_TIME * ticks))
        micros[fits] = np.rint(counts[fits] * (MICROS / ticks))
    # Among Unix times, a number this small is a damaged one.
    serial = (counts >= _FIRST_SERIAL) & (counts < _LAST_SERIAL) & (micros == NO_TIME).all()
    micros[serial] = np.rint((counts[serial] - _SERIAL_OF_1970) * DAY_SECONDS) * MICROS
    return micros, serial


def _refuse_rounded(label: str, column: pa.Array) -> None:
    if pa.types.is_large_string(column.type) and len(column):
        rounded = matches(column[:100], r"^\d([.,]\d{1,5})?E\+\d\d$")
        if rounded.all():
            raise DataError(
                f"{label} has times such as {column[0].as_py()!r}, which a spreadsheet has rounded. "
                "Import the original file, or format that column as a number before saving."
            )


def _from_text(label: str, text: pa.Array, options: Options) -> tuple[Ints, Mask]:
    text = pc.utf8_trim_whitespace(text)
    parts = pc.extract_regex(text, _PARTS).flatten()
    day_cells, clock_cells, fraction_cells, rest_cells = parts
    day_first = options.day_first
    if day_first is None:
        day_first = dates.is_day_first(
            label, pc.unique(day_cells)[:_MAX_DISTINCT_PARTS].drop_null().to_pylist()
        )
    day = _each_distinct(day_cells, lambda cell: dates.day_start(cell, day_first))
    clock = _each_distinct(clock_cells, lambda cell: dates.time_of_day(cell) if cell else 0)
    offset = _each_distinct(rest_cells, dates.zone_offset)
    half = _each_distinct(rest_cells, dates.half_of_day)
    known = (day != NO_TIME) & (clock != NO_TIME) & (offset != NO_TIME)
    clock = np.where(half == NO_TIME, clock, clock % (DAY_SECONDS // 2) + half)
    local = offset == dates.NO_ZONE
    micros = (day + clock - np.where(local, 0, offset)) * MICROS
    if pc.any(pc.binary_length(fraction_cells).cast(pa.bool_())).as_py():
        digits = pc.utf8_rpad(pc.utf8_slice_codeunits(fraction_cells, 1, 7), 6, "0")
        micros += to_ints(digits.cast(pa.int64()))
    micros[~known] = NO_TIME
    rests = pc.unique(rest_cells)[:_MAX_DISTINCT_PARTS].drop_null().to_pylist()
    for zone in sorted({zone for rest in rests if (zone := dates.named_zone(rest))}):
        if "/" in zone:
            named = known & matches(rest_cells, rf"{re.escape(zone)}]?$")
            micros[named], local[named] = _from_zone(micros[named], zone), False
        elif not options.timezone:
            raise DataError(
                f"{label} has times in {zone}, which can mean several zones. {dates.NAME_THE_ZONE}"
            )

    rest = np.flatnonzero(~known & ~nulls(text))
    if len(rest):
        cells = text.take(rest)
        _refuse_rounded(label, cells)
        counted, serial = _from_counts(read_numbers(label, [cells], options.decimal)[0])
        counted[serial & known.any()] = NO_TIME
        micros[rest], local[rest] = counted, serial
    return micros, local


def _each_distinct(cells: pa.Array, read: Callable[[str], int | None]) -> Ints:
    """A million stamps have few distinct dates and times of day, so Python can afford to read those."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    values = np.full(len(encoded.dictionary), NO_TIME)
    for at, cell in enumerate(encoded.dictionary[:_MAX_DISTINCT_PARTS].to_pylist()):
        if cell is not None and (value := read(cell)) is not None:
            values[at] = value
    return values[to_ints(encoded.indices.cast(pa.int64()))]


def _from_zone(local: Ints, zone: str) -> Ints:
    """An hour that the clocks repeat is told by the order of the rows. One that they skip is no time."""
    stamps = from_numpy(local, pa.timestamp("us"))
    try:
        early, late = (
            to_ints(pc.assume_timezone(stamps, zone, ambiguous=end, nonexistent=end))
            for end in ("earliest", "latest")
        )
    except pa.ArrowInvalid:
        raise DataError(
            f"{zone[:60]!r} is not a time zone. Give a name such as America/New_York, or +02:00."
        ) from None
    micros = np.where(late - early == 1, NO_TIME, early)
    repeated = np.flatnonzero(late - early > 1)
    if len(repeated) and local[0] > local[-1]:
        repeated = repeated[::-1]
    second_pass, before = False, None
    for at in repeated:
        same_night = before is not None and abs(local[at] - before) < DAY_SECONDS * MICROS
        second_pass = bool(same_night and (second_pass or local[at] <= before))
        micros[at], before = (late if second_pass else early)[at], local[at]
    return micros
