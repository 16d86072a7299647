"""Option chains, from tables with a row for each option and time."""

from typing import Any

import numpy as np
import pyarrow as pa

from forven_core.clock import DAY_SECONDS, iso
from forven_core.errors import DataError
from forven_core.markets.bars import Ints
from forven_core.markets.reader import aliases
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import KeptRows, Rows, Tally, joined, place_of
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import Table
from forven_core.markets.reader.times import read_times, to_seconds, wall_clock
from forven_core.markets.validation import NO_TIME
from forven_core.options.chain import END_OF_DAY, Chain, starts_run

_ROLES = ("expiry", "right", "strike", "underlying_price", "bid", "ask")
_RIGHTS = {"c": 1, "call": 1, "calls": 1, "ce": 1, "p": -1, "put": -1, "puts": -1, "pe": -1}


def read_chain(source: Source, **given: Any) -> tuple[Chain, Tally]:
    """An option with no ask, or with a bid above it, has no quote. A blank bid is 0."""
    options, tally = Options(**given), Tally()
    underlyings: set[str] = set()
    parts = each_table(source, options, lambda table: _part(table, options, tally, underlyings))
    if options.select is not None and options.select not in underlyings:
        raise DataError(f"There are no options on {options.select[:40]!r}. Check --select.")
    if options.select is None and len(underlyings) > 1:
        raise DataError(
            f"These are options on {len(underlyings):,} underlyings. Choose one, as in --select "
            f"{min(underlyings)[:40]!r}."
        )
    time, (expiry, right, strike, underlying, bid, ask) = joined(parts)
    order = np.lexsort((ask, bid, right, strike, expiry, time))
    keys = [each[order] for each in (time, expiry, strike, right)]
    is_first, is_new = starts_run(*keys), starts_run(*keys, bid[order], ask[order])
    option = is_first.cumsum()
    disputed = np.isin(option, option[is_new & ~is_first])
    faults = [
        "{} row {}: ".format(*place_of(parts, at))
        + f"the same option has another quote at {iso(time[at])}, as when two series share an expiry"
        for at in order[is_new & ~is_first][:10].tolist()
    ]
    tally.drop(int(disputed.sum()), faults, options)
    tally.repeated_rows += int((~is_first & ~disputed).sum())
    if not len(kept := order[is_first & ~disputed]):
        raise DataError(f"{parts[0].table.label} has no usable quotes. Give at least one.")
    columns = time, expiry.astype(np.int64), strike, underlying, right > 0, bid, ask
    return Chain.of_options(*(each[kept] for each in columns)), tally  # type: ignore[arg-type]


def _part(table: Table, options: Options, tally: Tally, underlyings: set[str]) -> KeptRows:
    def column(role: str) -> int:
        if (found := table.find(aliases.ROLES[role])) is None:
            raise table.lacks(role, f"Give a row for each option, or name it with --columns {role}=NAME.")
        return found

    if "timestamp" not in table.given and (quoted := table.find(aliases.QUOTE_TIME)) is not None:
        table.keys = ["" if key in (*aliases.MOMENT, *aliases.DATE) else key for key in table.keys]
        table.keys[quoted] = "timestamp"
    dated, (expiry_at, right_at, *numeric) = column("timestamp"), map(column, _ROLES)
    symbol = table.find(("symbol",) if "symbol" in table.given else aliases.UNDERLYING)
    rows = Rows(table, options, tally, numeric, [dated, expiry_at, right_at, symbol])
    # Read after the quotes' dates, which may be all that tells 01/06/2017 from the first of June.
    written = [
        rows.columns[at] for at in (dated, expiry_at) if rows.columns[at].type == rows.columns[expiry_at].type
    ]
    dates = pa.concat_arrays(written) if _has_dates(rows.time, options) else written[-1]
    expiry = to_seconds(read_times(table.label, dates, options))[-len(rows.time) :]
    rows.time, expiry = (_ends_of_days(each, options) for each in (rows.time, expiry))
    words, codes = rows.words(right_at)
    right = np.array([_RIGHTS.get(word.casefold(), 0) for word in words], float)[codes]
    strike, underlying, bid, ask = (rows.numbers[at] for at in numeric)
    bid, ask = (np.where(rows.blank(at), 0, each) for at, each in zip(numeric[2:], (bid, ask), strict=True))
    checks = {
        "the expiry is not a date": expiry != NO_TIME,
        "it is neither a call nor a put": right != 0,
        "the strike is not a number above zero": np.isfinite(strike) & (strike > 0),
        "the underlying's price is not a number above zero": np.isfinite(underlying) & (underlying > 0),
        "the bid or the ask is not a number from zero up": np.isfinite(bid + ask)
        & (np.minimum(bid, ask) >= 0),
    }

    def fault(row: int) -> str:
        return rows.unreadable(row, []) or next(text for text, sound in checks.items() if not sound[row])

    kept = rows.keep(np.all(list(checks.values()), axis=0), fault)
    if symbol is not None:
        words, codes = rows.words(symbol)
        underlyings.update(words[each] for each in np.unique(codes[kept]))
        kept &= np.array([options.select in (None, word) for word in words])[codes]
    quoted_now = (ask > 0) & (bid <= ask) & (expiry // DAY_SECONDS >= rows.time // DAY_SECONDS)
    tally.empty_rows += int((kept & ~quoted_now).sum())
    return KeptRows.of(rows, kept & quoted_now, [expiry.astype(float), right, strike, underlying, bid, ask])


def _has_dates(times: Ints, options: Options) -> bool:
    return not (wall_clock(times[times != NO_TIME], options.timezone) % DAY_SECONDS).any()


def _ends_of_days(times: Ints, options: Options) -> Ints:
    """A column of dates alone stands for each day's end."""
    if _has_dates(times, options):
        times = times.copy()
        times[times != NO_TIME] = wall_clock(times[times != NO_TIME], options.timezone) + END_OF_DAY
    return times
