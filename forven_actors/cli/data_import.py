"""`forven data import`: markets, series and calendars from files."""

import shlex
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forven_actors.cli import data_views
from forven_actors.cli.options import (
    Columns,
    Dated,
    DayFirst,
    DecimalMark,
    DropBadRows,
    Encoding,
    InstrumentKind,
    Jumps,
    Select,
    Timeframe,
    Timezone,
)
from forven_actors.cli.output import Json, emit
from forven_actors.report.wording import count, date
from forven_core.clock import iso

if TYPE_CHECKING:
    from forven_actors.operations.importing import ImportedMarket, ImportedSeries
    from forven_core.store import Store

MembersFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Each symbol's group, cost_bps, rolls_per_year, multiplier and borrow_bps."
    ),
]


class BinaryOutcome(StrEnum):
    YES = "yes"
    NO = "no"


def _text(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


def import_data(
    files: Annotated[
        list[Path],
        typer.Argument(help="CSV, JSON, Parquet, Feather or Excel; a gzip, zip or folder of them."),
    ],
    name: Annotated[str, typer.Option(help="The market, universe or series to create or extend.")],
    instrument: InstrumentKind = None,
    funding: Annotated[
        list[Path] | None, _text("--funding", "FILE", "A perpetual's funding rates. May be repeated.")
    ] = None,
    members: MembersFile = None,
    outcome: Annotated[BinaryOutcome | None, typer.Option(help="How a binary market resolved.")] = None,
    timeframe: Timeframe = None,
    dated: Dated = None,
    series: Annotated[bool, typer.Option("--series", help="The file is an outside series.")] = False,
    events: Annotated[bool, typer.Option("--events", help="The file is a calendar of events.")] = False,
    lag: Annotated[str | None, _text("--lag", "SPAN", "How long after its stamp a row was known.")] = None,
    notice: Annotated[str | None, _text("--notice", "SPAN", "How long before, an event was known.")] = None,
    sum_by: Annotated[str | None, _text("--sum", "SPAN", "Add up a series' rows by period.")] = None,
    select: Select = None,
    columns: Columns = None,
    timezone: Timezone = None,
    day_first: DayFirst = None,
    decimal: DecimalMark = None,
    encoding: Encoding = None,
    drop_bad_rows: DropBadRows = False,
    jumps: Jumps = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Put these bars in place of the stored ones.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Store bars as a market or a universe and seal the last 35% of them, or store a series or a calendar."""
    from forven_actors.operations.importing import ImportedSeries, import_files
    from forven_core.store import Store

    with Store() as store:
        imported = import_files(
            store,
            files,
            name,
            instrument=instrument,
            funding=funding,
            members=members,
            outcome=outcome,
            timeframe=timeframe,
            series=series,
            events=events,
            lag=lag,
            notice=notice,
            sum_by=sum_by,
            drop_bad_rows=drop_bad_rows,
            timezone=timezone,
            day_first=day_first,
            decimal=decimal,
            encoding=encoding,
            select=select,
            columns=columns,
            dated=dated,
            jumps=jumps,
            replace=replace,
        )
        lines = (
            _series_lines(imported)
            if isinstance(imported, ImportedSeries)
            else _market_lines(store, imported)
        )
    emit(imported, as_json, lambda: data_views.say([*lines, *data_views.left_out(imported)]))


def _series_lines(info: "ImportedSeries") -> list[str]:
    return [
        f"{info.name}: {info.rows:,} {info.kind}{_new(info.added_rows, info.rows)}, "
        f"{date(info.first_time)} to {date(info.last_time)}."
    ]


def _market_lines(store: "Store", info: "ImportedMarket") -> list[str]:
    gaps = count(info.gaps, "gap")
    details = [
        *data_views.members(info),
        *(data_views.jumps(info) if info.jumps else ()),
        *data_views.funding(info),
        *data_views.seal(info),
        *_ledger_advice(store, info),
    ]
    headline = f"{data_views.headline(info)}{_new(info.added_rows, info.rows)}, with {gaps}."
    return [headline, *data_views.indented(details)]


def _ledger_advice(store: "Store", info: "ImportedMarket") -> Iterator[str]:
    moved, is_new = info.seals_moved_from, info.added_rows == info.rows
    for other, was in moved.items():
        yield f"The seal of {other} moved earlier, from {iso(was)}."
    if moved and is_new and not info.seal_fixed and info.seal_set_by == info.name:
        yield f"To undo that, run `forven data remove {shlex.quote(info.name)}` before any search or look."
    for each in store.markets.list([name for name in moved if name != info.name]):
        yield from data_views.way_to_open(each)


def _new(added: int, rows: int) -> str:
    return "" if added == rows else f" ({added:,} new)"
