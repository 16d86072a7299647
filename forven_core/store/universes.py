"""Which markets make up each universe.

A universe has a row in `markets` that sums up its members and names no file, so that strategies, seals and looks
treat it as any market. It and its members carry one `ledger` number.
"""

import json
from collections.abc import Collection, Sequence

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.timeframe import timeframe_label
from forven_core.store.database import Database
from forven_core.store.market_info import is_universe, market_row
from forven_core.store.sqlite import sqlite3

MAX_MEMBERS = 5_000
_BARS_TO_END, _CLOSURE_SECONDS = 5, 4 * DAY_SECONDS

_MEMBERS = "markets JOIN members ON members.market = markets.name WHERE universe = ?1"
_SUM_UP = f"""
    UPDATE markets SET
    (bar_seconds, generated, volume_in_ticks, funding_events, bar_count, first_time, last_time, dropped_rows,
     repeated_rows, member_count, quality) = (
        SELECT min(bar_seconds), max(generated), max(volume_in_ticks), sum(funding_events), sum(bar_count),
            min(first_time), max(last_time), sum(dropped_rows), sum(repeated_rows), count(*),
            json_object(
                'gaps', sum(quality ->> 'gaps'), 'jumps', sum(quality ->> 'jumps'),
                'spliced_jumps', sum(quality ->> 'spliced_jumps'),
                'funding_coverage', avg(quality ->> 'funding_coverage'))
        FROM {_MEMBERS}),
    first_bar = (SELECT first_bar FROM {_MEMBERS} ORDER BY first_time, name LIMIT 1),
    instrument = (SELECT instrument FROM {_MEMBERS} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1),
    days_per_year = (SELECT max(days_per_year) FROM {_MEMBERS})
    WHERE name = ?1
"""


def member_rows(database: Database, names: Sequence[str]) -> list[sqlite3.Row]:
    """These markets, each once, with a universe's members in its place in order of name."""
    found: dict[str, sqlite3.Row] = {}
    with database.snapshot():
        for name in names:
            row = market_row(database, name)
            sql = f"SELECT markets.* FROM {_MEMBERS} ORDER BY name"
            for each in database.rows(sql, name) if is_universe(row) else [row]:
                found.setdefault(each["name"], each)
    return list(found.values())


def own_costs(database: Database, names: Sequence[str]) -> dict[str, float]:
    """The `cost_bps` of each of these markets or their members that has one, in place of fee and slippage."""
    costs = {row["name"]: json.loads(row["terms"]).get("cost_bps") for row in member_rows(database, names)}
    return {name: cost for name, cost in costs.items() if cost is not None}


def universes_of(database: Database, markets: Collection[str]) -> list[str]:
    sql = "SELECT DISTINCT universe FROM members WHERE market IN (SELECT value FROM json_each(?)) ORDER BY 1"
    return [name for (name,) in database.rows(sql, json.dumps(list(markets)))]


def enrol(database: Database, universe: str, markets: Collection[str], now: float) -> None:
    """Adds these stored markets to the universe, which is made if it is new. `sum_up` must follow."""
    row = database.row("SELECT * FROM markets WHERE name = ?", universe)
    if row is None:
        ledger = 1 + database.value("SELECT max(ledger) FROM markets")
        database.insert("markets", name=universe, ledger=ledger)
    elif not is_universe(row):
        raise DataError(f"{universe} is a single market. Give the universe another name.")
    added_at = None if row is None else int(now)
    database.write_many(
        "INSERT OR IGNORE INTO members VALUES (?, ?, ?)", [(universe, name, added_at) for name in markets]
    )


def sum_up(database: Database, universe: str, own_seal: int | None) -> None:
    """Brings its row up to date with its members. None keeps its own seal."""
    lengths = database.rows(f"SELECT min(name), bar_seconds, count(*) FROM {_MEMBERS} GROUP BY 2", universe)
    if len(lengths) > 1:
        found = " and ".join(
            f"{name} has {timeframe_label(seconds)} bars" for name, seconds, _ in lengths[:2]
        )
        raise DataError(f"{found}. A universe has one timeframe, so keep them apart.")
    if (count := lengths[0][2]) > MAX_MEMBERS:
        raise DataError(
            f"{universe} would have {count:,} members, and the most is {MAX_MEMBERS:,}. Leave some out."
        )
    database.write(_SUM_UP, universe)
    row = market_row(database, universe)
    slack = _BARS_TO_END * row["bar_seconds"] + _CLOSURE_SECONDS * (row["days_per_year"] < 365)
    ended = database.value(
        f"SELECT count(*) FROM {_MEMBERS} AND last_time <= ?2", universe, row["last_time"] - slack
    )
    database.write(
        "UPDATE markets SET own_seal = coalesce(?, own_seal), quality = json_set(quality, '$.ended_count', ?) "
        "WHERE name = ?",
        own_seal,
        ended,
        universe,
    )
