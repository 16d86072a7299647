"""A table of weights: long, with a symbol and a weight on each row, or wide, with a column for each market."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.bars import Floats, Ints
from forven_core.markets.panel import MAX_CELLS
from forven_core.markets.reader import aliases
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.periods import at_local_midnight, date_periods
from forven_core.markets.reader.rows import KeptRows, Rows, Tally, in_order, time_columns
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import Table
from forven_core.markets.validation import Mask

_WEIGHT = ("value", "weight", "weights", "targetweight", "position", "allocation", "exposure", "signal")
_ROW_NUMBERS = ("index", "unnamed0")
_ADVICE = "Give the columns date, symbol and weight, or a date and a column for each market."
_SHORTEST_DAY_SECONDS = 23 * 3600


class WeightTable(NamedTuple):
    """`weights` are shaped (times, members), oldest first. Each row is a whole portfolio."""

    times: Ints
    weights: Floats
    notes: list[str]


def read_weights(
    source: Source,
    members: Sequence[str],
    bar_seconds: int,
    named: Callable[[list[str]], list[str]],
    **given: Any,
) -> WeightTable:
    """`named` gives the member that each symbol means. A blank is 0, but blank dates at either end are left out."""
    options, tally, parts = Options(**given), Tally(), defaultdict[str, list[KeptRows]](list)
    for table_parts in each_table(source, options, lambda table: _parts(table, members, options, tally)):
        for member, part in zip(named(list(table_parts)), table_parts.values(), strict=True):
            parts[member] += [part] if len(part.time) else []
    every = [part for own in parts.values() for part in own]
    if not any(part.values[1].any() for part in every):
        raise DataError(f"There are no weights in the table. {_ADVICE}")
    _date(every, bar_seconds, options, tally)
    columns = {member: in_order(own, options, tally) for member, own in parts.items() if own}
    times = np.unique(np.concatenate([time for time, _ in columns.values()]))
    if len(times) * len(members) > MAX_CELLS:
        raise DataError(f"The table makes over {MAX_CELLS:,} weights. Use fewer dates, or fewer markets.")
    weights, filled = np.zeros((len(times), len(members))), np.zeros(len(times))
    for place, member in enumerate(members):
        if member in columns:
            time, (values, written) = columns[member]
            weights[rows := times.searchsorted(time), place] = values
            filled[rows] += written
    span = slice(int((filled > 0).argmax()), len(times) - int((filled > 0)[::-1].argmax()))
    if blank := np.count_nonzero(filled[span] == 0):
        tally.note(
            f"Dates with only blanks hold nothing: {blank:,}. To keep the weights before, delete those rows."
        )
    if tally.dropped_rows:
        tally.note(f"Bad weights were left out: {tally.dropped_rows:,}, such as {tally.faults[0]}.")
    return WeightTable(times[span], weights[span], tally.notes)


def _parts(table: Table, members: Sequence[str], options: Options, tally: Tally) -> dict[str, KeptRows]:
    """By symbol."""
    times, known = time_columns(table), {*members, *(each.partition("/")[2] for each in members)} - {""}
    rest = [at for at, key in enumerate(table.keys) if at not in times and key not in _ROW_NUMBERS]
    others = [at for at in rest if table.names[at] not in known or table.keys[at] in table.given]
    symbol, weight = table.find(aliases.MARKET, others), table.find(_WEIGHT, others)
    if symbol is None:  # `stack` leaves it with no heading
        symbol = next((at for at in others if table.cells(at) and known.issuperset(table.cells(at))), None)
    rest = [at for at in rest if at != symbol]
    rest = [at for at in rest if table.names[at]] or rest  # pandas writes its row numbers with no heading
    if symbol is not None or len(members) == 1:
        own = next((at for at in rest if table.names[at] in known and symbol is None), None)
        weight = next((at for at in (weight, own) if at is not None), rest[0] if len(rest) == 1 else None)
        if weight is None:
            raise table.lacks("weight", "Say which it is with --columns value=NAME.")
        if table.find(aliases.SIDE[:3], others) is not None:
            raise DataError(
                f"{table.label} has a column of sides. Remove it, and make short weights negative."
            )
        rows = Rows(table, options, tally, [weight], [symbol])
        whole, kept = _kept(rows, weight), {}
        for name, positions in rows.by_symbol(symbol).items():
            if not name and symbol is not None:
                row = rows.number(0 if positions is None else int(positions[0]))
                raise DataError(f"{table.label} row {row}: the symbol is missing. Fix the row.")
            taken = rows.take(positions, [weight], alone=False)
            kept[name or members[0]] = _part(taken, whole if positions is None else whole[positions], weight)
        return kept
    names = [table.names[at] for at in rest]
    if not all(names) or not names:
        raise table.lacks("symbol", _ADVICE)
    if len(set(names)) < len(names):
        raise DataError(
            f"{table.label} has two columns called {max(names, key=names.count)[:40]!r}. Keep one."
        )
    rows = Rows(table, options, tally, rest)
    return {name: _part(rows, _kept(rows, at), at) for name, at in zip(names, rest, strict=True)}


def _kept(rows: Rows, column: int) -> Mask:
    sound = np.isfinite(rows.numbers[column]) | rows.blank(column)
    return rows.keep(sound, lambda row: rows.unreadable(row, [column]))


def _part(rows: Rows, kept: Mask, column: int) -> KeptRows:
    """Each row's weight, and whether it was written."""
    table, weights = rows.table, rows.numbers[column]
    in_percent = "%" in table.names[column] and not any("%" in cell for cell in table.cells(column))
    return KeptRows.of(
        rows, kept, [np.nan_to_num(weights) / (100 if in_percent else 1), 1.0 * np.isfinite(weights)]
    )


def _date(parts: Sequence[KeptRows], bar_seconds: int, options: Options, tally: Tally) -> None:
    """Days are dated as those of prices are. On shorter bars, a date alone stands for the end of its day."""
    if bar_seconds >= DAY_SECONDS:
        date_periods(parts, DAY_SECONDS, options, Tally())
        return
    times = np.unique(np.concatenate([part.time for part in parts]))
    local = at_local_midnight(parts[0], options) and (np.diff(times) >= _SHORTEST_DAY_SECONDS).all()
    if local or not (times % DAY_SECONDS).any():
        for part in parts:
            part.time = part.time + DAY_SECONDS - 1
        tally.note("The rows have no time of day, so each is taken to be decided at the end of its day.")
