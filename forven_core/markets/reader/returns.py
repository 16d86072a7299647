"""Track records from elsewhere: columns of returns or of equity, each made into simple returns by day or longer."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError, did_you_mean
from forven_core.markets.bars import Floats, Ints
from forven_core.markets.reader import aliases, limits
from forven_core.markets.reader.numbers import BLANK
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import KeptRows, Rows, Tally, in_order, time_columns
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import Table
from forven_core.markets.schedule import all_dates, infer_bar_seconds, infer_days_per_year

RecordKind = Literal["returns", "percent", "log", "equity"]
KINDS = {
    "returns": "returns (0.01 is 1%)",
    "percent": "returns in percent",
    "log": "log returns",
    "equity": "equity",
}
MAX_VARIANTS = 10_000
MAX_VALUES = 100_000_000

_BENCHMARKS = ("benchmark", "benchmarkreturn", "benchmarkreturns", "bench", "buyandhold", "buyhold")
_PRICES = (*aliases.ADJUSTED, "close", "price")
# What a backtest's frame holds beside its result.
_ROW_NUMBERS = ("index", "unnamed0")
_BESIDES = {
    *(*_PRICES, *_ROW_NUMBERS, "open", "high", "low", "volume", "position", "positions", "signal", "weight"),
    *("exposure", "leverage", "cash", "drawdown", "turnover", "fee", "fees", "cost", "costs", "trades"),
}
_IS_BLANK, _IS_NUMBER = re.compile(BLANK).match, re.compile(r"\W{0,5}(\d|inf)").match
_FURTHEST_EAST_SECONDS = 13 * 3600
_MOST_VOLATILE = 2.0  # a year. Above it, fractions are likelier to be percent.
_SAY_WHICH = "Pass --kind returns (0.01 is 1%), percent, log or equity."
_ONE_A_COLUMN = "Give each variant a column of its own, and each time one row."


@dataclass(frozen=True)
class TrackRecords:
    names: list[str]
    times: Ints  # the start of each period's UTC date
    returns: Floats  # shaped (names, times), and NaN where one has none
    bar_seconds: int  # a day at least
    periods_per_year: float


class _Columns(NamedTuple):
    label: str
    names: list[str]
    times: Ints
    returns: Floats


def read_returns(
    source: Source,
    tally: Tally,
    kind: RecordKind | None = None,
    benchmark: str | None = None,
    prices: bool = False,
    **given: Any,
) -> tuple[TrackRecords, TrackRecords | None]:
    """Every variant, and the column called `benchmark` if there is one. Each of several files adds its own.

    With `prices`, a file of bars gives its closes. What was assumed is noted in `tally`.
    """
    options, held = Options(**given), list[_Columns]()

    def read(table: Table) -> _Columns:
        variants, compared = _chosen(table, options.select, benchmark, prices, tally)
        times, values = _values(table, [*variants, *compared], options, tally)
        if compared:
            held.append(_simple(table, compared, times, values[-1:], kind, tally, beside=True))
        return _simple(table, variants, times, values[: len(variants)], kind, tally)

    parts = each_table(_with_plain_headings(source), options, read)
    return _records(parts, tally), _records(held[:1], tally) if held else None


def read_benchmark(source: Source, tally: Tally, **given: Any) -> TrackRecords:
    """One column of returns or prices, or the closes of a file of bars."""
    found, _ = read_returns(source, tally, prices=True, **given)
    if len(found.names) > 1:
        raise DataError(f"The benchmark has {len(found.names):,} columns of figures. Give one.")
    files = source if isinstance(source, list) else [source]
    return replace(found, names=[PurePath(files[0]).name]) if isinstance(files[0], str | PurePath) else found


def _with_plain_headings(source: Any) -> Any:
    """A frame's columns may be numbers, or tuples of parameters."""
    if not hasattr(source, "iloc"):
        return source
    frame = source.to_frame("returns" if source.name is None else source.name) if source.ndim == 1 else source
    names = [", ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in frame.columns]
    return frame.set_axis(names, axis=1)


def _chosen(
    table: Table, select: str | None, benchmark: str | None, prices: bool, tally: Tally
) -> tuple[list[int], list[int]]:
    """The columns of the variants, and that of the benchmark if it is among them."""
    times, keys = time_columns(table), table.keys
    found = [at for at in range(len(keys)) if at not in times and _holds_numbers(table, at)]

    def called(name: str) -> list[int]:
        names = [table.names[at] for at in found]
        for spelled in (str, str.casefold):
            if spelled(name) in (spellings := list(map(spelled, names))):
                return [found[spellings.index(spelled(name))]]
        raise table.lacks(name[:40], did_you_mean(name[:40], names).lstrip() or "Give one of those.")

    compared = called(benchmark) if benchmark else [at for at in found if keys[at] in _BENCHMARKS][:1]
    if select is not None:
        return (variants := called(select)), [] if compared == variants else compared
    if compared == found and not benchmark:
        return found, []
    variants = [at for at in found if at not in compared]
    if besides := [at for at in variants if keys[at] in _BESIDES]:
        closes = [at for key in _PRICES for at in besides if keys[at] == key][:1]
        results = [at for at in variants if at not in besides]
        variants = closes if closes and (prices or len(found) == 1) else results
        if len(variants) != 1 and any(keys[at] not in _ROW_NUMBERS for at in besides):
            raise DataError(
                f"{table.label} has columns such as {table.names[besides[0]][:40]!r}, which are no variants of a "
                "strategy. Name the one that holds its returns or equity with --select NAME."
            )
    if not variants:
        raise DataError(f"{table.label} has no column of returns or equity beside its dates. Add one.")
    limits.check_count(table.label, len(variants), MAX_VARIANTS, "variants")
    others = [
        name for at, name in enumerate(table.names) if name and at not in {*times, *variants, *compared}
    ]
    if others and not prices:
        tally.note(f"Left out of {table.label}: {', '.join(repr(name[:40]) for name in others[:8])}.")
    return variants, compared


def _holds_numbers(table: Table, at: int) -> bool:
    """A column with no heading, in a table that has some, only numbers the rows."""
    if (not table.names[at] and any(table.names)) or table.keys[at] in aliases.TIMES:
        return False
    cells = list(islice((row[at] for row in table.sample if row[at] and not _IS_BLANK(row[at])), 7))
    return 2 * sum(bool(_IS_NUMBER(cell)) for cell in cells) >= len(cells)


def _values(table: Table, columns: list[int], options: Options, tally: Tally) -> tuple[Ints, Floats]:
    """Oldest first. A blank is NaN, and any other cell that is no number makes its row a bad one."""
    rows = Rows(table, options, tally, columns)
    limits.check_count(table.label, len(rows.time) * len(columns), MAX_VALUES, "values")
    faults = {at: ~np.isfinite(rows.numbers[at]) & ~rows.blank(at) for at in columns}
    sound = ~np.any(list(faults.values()), axis=0)
    kept = rows.keep(sound, lambda row: rows.unreadable(row, [at for at in columns if faults[at][row]]))
    part = KeptRows.of(rows, kept, [rows.numbers[at] for at in columns])
    times, values = in_order([part], options, tally, _ONE_A_COLUMN)
    if len(times) < 3:
        raise DataError(f"{table.label} has {len(times)} usable rows. Give a longer record.")
    at_midnight = re.search(r"[ T]00:00", part.first_time) or (
        options.timezone and ":" not in part.first_time
    )
    if at_midnight and infer_bar_seconds(times) >= DAY_SECONDS:
        times = (
            times + _FURTHEST_EAST_SECONDS
        )  # A day in Tokyo keeps its date, though it starts the day before in UTC.
    return times, np.array(values)


def _simple(
    table: Table,
    columns: list[int],
    times: Ints,
    values: Floats,
    kind: RecordKind | None,
    tally: Tally,
    beside: bool = False,
) -> _Columns:
    """As simple returns, compounded over each UTC day. A benchmark `beside` the variants may be of another kind."""
    names = [table.names[at] or f"column {at + 1}" for at in columns]
    label = f"the benchmark {names[0][:40]!r}" if beside else table.label.replace("The frame", "the frame")
    if beside and kind and (kind == "equity") != bool(np.nanmin(values, initial=1) >= 0):
        kind = None
    pick = itemgetter(*columns)
    with_signs = any("%" in "".join(pick(row)) for row in table.sample)  # which are read as fractions
    kind = kind or _kind(label, names, times, values, with_signs)
    kind = "returns" if kind == "percent" and with_signs else kind
    tally.note(f"Read {label} as {KINDS[kind]}.")
    floor = {"returns": -1, "percent": -100, "log": -np.inf, "equity": 0}[kind]
    if (values < floor).any():
        column, row = np.argwhere(values < floor)[0]
        raise DataError(
            f"{table.label} has {values[column, row]:g} under {names[column][:40]!r} on "
            f"{times[row].astype('datetime64[s]').astype('datetime64[D]')}, which as {KINDS[kind]} is a loss of more "
            f"than everything. Fix it, or say what it is. {_SAY_WHICH}"
        )
    with np.errstate(all="ignore"):
        if kind == "equity":
            times, values = times[1:], _changes(values)
        elif kind != "returns":
            values = values / 100 if kind == "percent" else np.expm1(values)
        days, firsts = np.unique(times // DAY_SECONDS * DAY_SECONDS, return_index=True)
        if len(days) < len(times):
            known = np.logical_or.reduceat(~np.isnan(values), firsts, axis=1)
            growth = np.multiply.reduceat(np.where(np.isnan(values), 1, 1 + values), firsts, axis=1)
            values = np.where(known, growth - 1, np.nan)
            tally.note("Bars shorter than a day are compounded over each UTC day.")
    if (values > 1e6).any():
        raise DataError(f"As {KINDS[kind]}, {label} grows over a millionfold at a step. {_SAY_WHICH}")
    return _Columns(table.label, names, days, values)


def _changes(equity: Floats) -> Floats:
    """Each from the last value known. There are none from an equity of 0."""
    before = equity
    if (missing := np.isnan(equity)).any():
        latest = np.maximum.accumulate(np.where(missing, 0, np.arange(equity.shape[1])), axis=1)
        before = np.take_along_axis(equity, latest, axis=1)
    return np.where(before[:, :-1] > 0, equity[:, 1:] / before[:, :-1] - 1, np.nan)


def _kind(label: str, names: list[str], times: Ints, values: Floats, with_signs: bool) -> RecordKind:
    """Only what leaves no doubt. Each column must look like the others."""
    per_year = len(times) * 365.25 * DAY_SECONDS / (times[-1] - times[0])
    looks: dict[str, str] = {}
    for name, column in zip(names, values, strict=True):
        known = column[~np.isnan(column)]
        if len(known) > 2 and known.min() < known.max():
            looks.setdefault(_look(known), name[:40])
    if not looks:
        raise DataError(f"The values of {label} never change. Give returns or equity that do.")
    if "returns" in looks:  # A variant that hardly trades may have no loss.
        looks.pop("gains", None)
    if "running" in looks:
        raise DataError(
            f"In {label}, {looks['running']!r} looks like a running total of profit or of returns. Add the starting "
            "capital, or 1, to make it equity. If it is each period's own return, pass --kind returns or percent."
        )
    if len(looks) > 1:
        first, second, *_ = looks.values()
        raise DataError(
            f"In {label}, {first!r} and {second!r} look like different kinds of figure. "
            f"Name one with --select NAME. If they are of one kind, say which. {_SAY_WHICH}"
        )
    if "equity" in looks:
        return "equity"
    if "returns" in looks:
        if with_signs:
            return "returns"
        if all("%" in name or "percent" in name.casefold() for name in names):
            return "percent"
        if all(re.search(r"log[\W_]?ret", name, re.IGNORECASE) for name in names):
            return "log"
        volatility = (
            1.25 * float(np.nanmean(np.abs(values))) * per_year**0.5
        )  # which one wild cell hardly moves
        if volatility <= _MOST_VOLATILE:
            return "returns"
        if volatility <= 100 * _MOST_VOLATILE and -100 <= np.nanmin(values) < -1:
            return "percent"
    raise DataError(
        f"It is unclear what {label} holds: its values run from {np.nanmin(values):g} to {np.nanmax(values):g}. "
        f"{_SAY_WHICH} Divide profits in money by the capital first."
    )


def _look(values: Floats) -> str:
    """Equity is never negative and stays near its last value. Returns have both signs, and forget their last."""
    steps = np.diff(values)
    jumpiness = float(steps @ steps) / len(steps) / float(values.var())  # 2 for independent values
    if values.max() <= 10 and values.min() >= -10 and not (values[:100] % 1).any() and not (values % 1).any():
        return "positions"
    if values.min() < 0:
        return "running" if len(values) >= 30 and jumpiness < 0.15 else "returns"
    is_level = values[0] >= 0.5 and np.abs(steps).mean() < 0.2 * values.mean()
    if is_level and (len(values) < 30 or jumpiness < 1.2):
        return "equity"
    return "gains" if np.median(values) < 0.2 else "other"


def _records(parts: list[_Columns], tally: Tally) -> TrackRecords:
    """Side by side, on the dates for which any has a return."""
    times, returns = parts[0].times, parts[0].returns
    if len(parts) > 1:
        times = all_dates(part.times for part in parts)
        count = sum(len(part.names) for part in parts)
        limits.check_count("The import", count * len(times), MAX_VALUES, "values")
        returns, row = np.full((count, len(times)), np.nan), 0
        for part in parts:
            returns[row : row + len(part.names), np.searchsorted(times, part.times)] = part.returns
            row += len(part.names)
    if not (dated := ~np.isnan(returns).all(axis=0)).all():
        times, returns = times[dated], returns[:, dated]
    if len(times) < 3:
        raise DataError(f"The record has returns for {len(times)} days. Give a longer one.")
    step = max(infer_bar_seconds(times), DAY_SECONDS)
    if len(parts) > 1 and any(len(p.times) > 2 and infer_bar_seconds(p.times) > 1.5 * step for p in parts):
        raise DataError(
            "The files have bars of different lengths. Give each by the day, or each by the month."
        )
    usual = infer_days_per_year(times, step)
    counted = (len(times) - 1) * 365.25 * DAY_SECONDS / float(times[-1] - times[0])
    if len(times) >= 30 and abs(counted / usual - 1) > 0.1:
        tally.note(
            f"The dates are irregular, so a year is taken as the {counted:.0f} rows that it has on average."
        )
        usual = counted
    return TrackRecords(_names(parts), times, returns, step, usual)


def _names(parts: list[_Columns]) -> list[str]:
    """Headings, which among several files follow the file's name. Those that repeat are numbered."""
    names = [
        f"{PurePath(part.label).name}: " * (len(parts) > 1) + name for part in parts for name in part.names
    ]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} (variant {at + 1})" for at, name in enumerate(names)]
