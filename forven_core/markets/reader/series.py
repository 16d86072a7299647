"""Outside series, calendars and funding, each row with the time at which it became known."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.arrow import nulls
from forven_core.markets.bars import Floats, Ints, Series, bar_closes, bar_opens
from forven_core.markets.calendars import member_key
from forven_core.markets.reader import aliases, limits
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import KeptRows, Rows, Tally, in_order, joined, numeric_columns
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import Table, parse_columns
from forven_core.markets.reader.times import read_times, to_seconds, wall_clock
from forven_core.markets.schedule import infer_bar_seconds
from forven_core.markets.timeframe import timeframe_label
from forven_core.markets.validation import NO_TIME

_UNSTATED = -np.inf  # in place of a known_at that the file does not give
_WORKING_DAYS_TO_PUBLISH = 2  # the next one, or the one after a holiday
_SAME_TIME = (
    "Fix the row, or pass --drop-bad-rows. To add such rows up, pass --sum with a timeframe. "
    "To take one symbol of several, pass --select."
)


@dataclass(frozen=True)
class SeriesReading:
    series: Series
    tally: Tally
    symbols: Collection[str] = ()  # of a calendar by member


def read_series(
    source: Source,
    *,
    lag_seconds: int | None = None,
    sum_seconds: int | None = None,
    earlier: Ints | None = None,
    **given: Any,
) -> SeriesReading:
    """Values, each known `lag_seconds` after its stamp, or by default when it safely would have been.

    `sum_seconds` adds the rows up by period. `earlier` is the stamps already stored, which tell the schedule
    of a source that is too short to.
    """
    options, tally = Options(**given), Tally()
    headings: set[str] = set()

    def read(table: Table) -> KeptRows:
        is_symbol = (
            table.find(aliases.MARKET) is not None and aliases.key(options.select or "") not in table.keys
        )
        symbol = options.select if is_symbol else None
        column = _value_column(table, replace(options, select=None) if is_symbol else options, tally)
        headings.add(table.keys[column])
        return _part(table, options, tally, column, symbol)[0]

    parts = _parts(source, options, read)
    if sum_seconds:
        time, value, stated = _summed(parts, sum_seconds)
        known_at = np.maximum(bar_closes(time, sum_seconds), bar_closes(time, lag_seconds or 0))
        tally.note(f"Each value is the sum of {timeframe_label(sum_seconds)}, known once that has passed.")
        return SeriesReading(_series(time, np.maximum(known_at, stated), value), tally)

    time, (value, stated) = in_order(parts, options, tally, _SAME_TIME)
    if lag_seconds is not None:
        known_at = np.maximum(bar_closes(time, lag_seconds), stated)
    elif headings <= set(aliases.FUNDING):
        known_at = np.maximum(time, stated)
        tally.note("Each rate counts as known when it is settled.")
    else:
        safe, when = _safely_known(time, time if earlier is None else np.union1d(time, earlier))
        known_at = np.where(stated == _UNSTATED, safe, np.maximum(time, stated))
        if (stated == _UNSTATED).any():
            tally.note(f"Each value counts as known {when}. If you know better, import it with --lag.")
    return SeriesReading(_series(time, known_at, value), tally)


def read_events(
    source: Source,
    *,
    notice_seconds: int | None = None,
    lag_seconds: int | None = None,
    by_member: bool = False,
    **given: Any,
) -> SeriesReading:
    """A calendar, whose values are 1 or, `by_member`, the `member_key` of each row's symbol.

    A list of past dates cannot show which were surprises, so by default none is known until it has happened.
    A column of announcement times overrules that, as does `notice_seconds` for rows not marked unscheduled.
    """
    options, tally = Options(**given), Tally()
    by_symbol: dict[str, list[KeptRows]] = defaultdict(list)

    def read(table: Table) -> KeptRows:
        if (symbol := table.find(aliases.MARKET) if by_member else None) is None and by_member:
            raise table.lacks("symbol", "Name it with --columns symbol=NAME.")
        part, rows = _part(table, options, tally, None, beside=symbol)
        for name, positions in rows.by_symbol(symbol).items():
            own = np.isin(np.flatnonzero(part.kept), positions) if positions is not None else slice(None)
            numbers, values = np.flatnonzero(part.kept)[own], [each[own] for each in part.values]
            by_symbol[name.casefold()].append(
                replace(
                    part,
                    kept=np.ones(len(numbers), bool),
                    time=part.time[own],
                    values=values,
                    positions=numbers,
                )
            )
        return part

    _parts(source, options, read)
    each = [in_order(parts, options, tally) for parts in by_symbol.values()]
    time, (scheduled, stated) = np.concatenate([own[0] for own in each]), np.hstack([own[1] for own in each])
    keys = np.repeat(
        [member_key(name) if by_member else 1.0 for name in by_symbol], [len(own[0]) for own in each]
    )
    known_at = (over_by(time, options) if lag_seconds is None else bar_closes(time, lag_seconds)).astype(
        float
    )
    if notice_seconds is not None:
        known_at[scheduled == 1] = time[scheduled == 1] - notice_seconds
        if scheduled.all() and (stated == _UNSTATED).all():
            tally.note(
                "Every event now counts as foreseen. If any was a surprise, rules will know of it too soon: "
                "mark it 'no' in a column called scheduled."
            )
    elif (stated == _UNSTATED).any():
        tally.note(
            "An event counts as known only once it is over, since some may have been surprises. To let rules "
            "count down to one, import it with --notice, or with a known_at column."
        )
    return SeriesReading(
        _series(time, np.where(stated == _UNSTATED, known_at, stated), keys), tally, set(by_symbol)
    )


def read_funding(source: Source, **given: Any) -> Series:
    """Each settlement's rate, as a fraction of the position's value. `select` takes one symbol of several."""
    options = Options(**given)
    by_symbol = funding_by_symbol(source, options)
    if len(by_symbol) > 1 and options.select not in by_symbol:
        raise DataError(
            f"The funding is of several markets. Choose one, as in --select {next(iter(by_symbol))[:40]!r}."
        )
    return funding_of(by_symbol.get(options.select or "") or next(iter(by_symbol.values())), options, Tally())


def funding_by_symbol(source: Source, options: Options) -> dict[str, list[tuple[KeptRows, Tally]]]:
    """`options.columns` may be meant for the file of prices, so those that a table lacks are passed over."""
    columns, found = parse_columns(options.columns), defaultdict(list)

    def read(table: Table) -> None:
        table.assign({role: name for role, name in columns.items() if name and name in table.names})
        column, symbol = table.find((*aliases.FUNDING, "rate")), table.find(aliases.MARKET)
        if column is None and len(numeric := numeric_columns(table)) == 1:
            column = numeric[0]
        if column is None:
            raise table.lacks("funding_rate", "Say which it is with --columns funding_rate=NAME.")
        rows = Rows(table, options, Tally(), [column], [symbol])
        for name, positions in rows.by_symbol(symbol).items():
            own = rows.take(positions, [column], alone=True)
            found[name].append((settlements(own, column), own.tally))

    each_table(source, replace(options, columns=None), read)
    if not any(len(part.time) for own in found.values() for part, _ in own):
        raise DataError("The funding has no usable rows. Give the time and the rate of each settlement.")
    return dict(found)


def settlements(rows: Rows, column: int) -> KeptRows:
    rate, table = rows.figures(column), rows.table
    kept = rows.keep(np.isfinite(rate), lambda row: rows.unreadable(row, [column]), rows.blank(column))
    in_percent = "%" in table.names[column] and not any("%" in cell for cell in table.cells(column))
    part = KeptRows.of(rows, kept, [rate / 100 if in_percent else rate])
    part.time = part.time // 60 * 60  # Exchanges stamp a settlement a moment late.
    return part


def funding_of(parts: Sequence[tuple[KeptRows, Tally]], options: Options, tally: Tally) -> Series:
    for _, own in parts:
        tally.drop(own.dropped_rows, own.faults, options)
    time, (rate,) = in_order([part for part, _ in parts], options, tally)
    return _series(time, time, rate)


def _parts(source: Source, options: Options, read: Callable[[Table], KeptRows]) -> list[KeptRows]:
    parts = each_table(source, options, read)
    if not any(len(part.time) for part in parts):
        raise DataError(f"{parts[0].table.label} has no usable rows. Give at least one.")
    return parts


def _value_column(table: Table, options: Options, tally: Tally) -> int:
    if options.select is not None:
        exact = (at for at, name in enumerate(table.names) if name == options.select)
        if (column := next(exact, None)) is None and (
            column := table.find([aliases.key(options.select)])
        ) is None:
            raise table.lacks(options.select[:40], "Give --select one of those.")
        return column
    if "value" in table.given and (column := table.find(["value"])) is not None:
        return column
    columns = [at for at in numeric_columns(table) if table.cells(at)] or numeric_columns(table)
    if not columns:
        raise table.lacks("value", "Name it with --columns value=NAME. For a list of dates, pass --events.")
    column = table.find(
        (*aliases.FUNDING, "value", "close"), columns[:1] if len(set(table.symbols)) > 2 else None
    )
    column = columns[0] if column is None else column
    if len(columns) > 1:
        tally.note(
            f"Read the column {table.names[column][:40] or column + 1!r}. Choose another with --select."
        )
    return column


def _part(
    table: Table,
    options: Options,
    tally: Tally,
    column: int | None,
    symbol: str | None = None,
    beside: int | None = None,
) -> tuple[KeptRows, Rows]:
    """Each row's value and stated known_at. A calendar has no `column`, and its value says "scheduled"."""
    known, scheduled = table.find(aliases.KNOWN_AT), table.find(aliases.SCHEDULED)
    numeric = [] if column is None else [column]
    of_symbols = None if symbol is None else table.find(aliases.MARKET)
    rows = Rows(table, options, tally, numeric, [known, scheduled, of_symbols, beside])
    if symbol is not None:
        if symbol not in (groups := rows.by_symbol(of_symbols)):
            raise table.lacks(
                symbol[:40],
                f"Give --select one of those, or a symbol such as {min(groups, default='')[:40]!r}.",
            )
        rows = rows.take(groups[symbol], [column, known, scheduled], alone=True)
    value = np.ones(len(rows.time)) if column is None else rows.numbers[column]
    if column is None and scheduled is not None:
        words, codes = rows.words(scheduled)
        value = np.array([word.casefold() in ("1", "yes", "y", "true") for word in words], float)[codes]
    stated, sound = np.full(len(value), _UNSTATED), np.isfinite(value)
    if known is not None:
        times = to_seconds(read_times(table.label, rows.columns[known], options))
        given = times != NO_TIME
        stated[given] = over_by(times[given], options)
        sound &= given | nulls(rows.columns[known])

    def fault(row: int) -> str:
        return rows.unreadable(row, numeric) or "the time at which it was known cannot be read"

    kept = rows.keep(sound, fault, None if column is None else rows.blank(column))
    if symbol is not None:
        tally.add(rows.tally, options)
    return KeptRows.of(rows, kept, [value, stated]), rows


def over_by(time: Ints, options: Options) -> Ints:
    """A date alone does not say when in the day, so it stands for the day's end."""
    is_date = (time % DAY_SECONDS == 0) | (wall_clock(time, options.timezone) % DAY_SECONDS == 0)
    return np.where(is_date, time + DAY_SECONDS, time)


def _safely_known(time: Ints, schedule: Ints) -> tuple[Ints, str]:
    """A stamp may be the start of the period that its value sums up, and publication comes later still."""
    step = infer_bar_seconds(schedule) if len(schedule) > 1 else DAY_SECONDS
    if step > DAY_SECONDS:
        return bar_closes(
            time, 2 * step
        ), f"{timeframe_label(2 * step)} after its stamp, a period after its own ends"
    days = ((schedule + DAY_SECONDS // 2) // DAY_SECONDS).astype("datetime64[D]")
    if step < DAY_SECONDS or np.is_busday(days).mean() < 0.95:
        return time + step, f"{timeframe_label(step)} after its stamp, when its period ends"
    days = days[np.searchsorted(schedule, time)]
    wait = (np.busday_offset(days, _WORKING_DAYS_TO_PUBLISH, roll="forward") - days).astype(np.int64) + 1
    return time + wait * DAY_SECONDS, "at the end of the second working day after its own"


def _summed(parts: list[KeptRows], seconds: int) -> tuple[Ints, Floats, Floats]:
    """A period with no rows sums to zero."""
    time, (value, stated) = joined(parts)
    opens = bar_opens(time, seconds)
    periods = (opens - opens.min() + seconds // 2) // seconds
    limits.check_rows(f"{parts[0].table.label}, summed by {timeframe_label(seconds)},", int(periods.max()))
    sums = np.bincount(periods, value).astype(float)
    latest = np.full(len(sums), _UNSTATED)
    np.maximum.at(latest, periods, stated)
    middles = opens.min() + np.arange(len(sums)) * seconds + seconds // 2
    return bar_opens(middles, seconds), sums, latest


def _series(time: Ints, known_at: Ints | Floats, value: Floats) -> Series:
    order = np.argsort(known_at, kind="stable")
    return Series(time[order], known_at[order].astype(np.int64), value[order])
