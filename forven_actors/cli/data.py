"""`forven data`: bring histories into the workspace, and see what it holds."""

import shlex
import sys
from collections.abc import Iterator
from enum import StrEnum
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from forven_actors.cli import data_views
from forven_actors.cli.options import (
    BarReadingOptions,
    Columns,
    Commands,
    Dated,
    DayFirst,
    DecimalMark,
    Encoding,
    InstrumentKind,
    ReadingOptions,
    Timezone,
)
from forven_actors.cli.output import Json, console, emit
from forven_actors.cli.workspace import Call, local_hive, run
from forven_core.clock import iso

if TYPE_CHECKING:
    from forven_actors.operations.importing import ImportedMarket, ImportedMarkets
    from forven_core.store import Store


MembersFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Each symbol's group, cost_bps, rolls_per_year, multiplier and borrow_bps."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the result, and change nothing.")]
ByMember = Annotated[
    bool, typer.Option("--by-member", help="Each event counts only for the market in its symbol column.")
]
app = Commands(help="Import, list and check markets and series.", no_args_is_help=True)


class BinaryOutcome(StrEnum):
    YES = "yes"
    NO = "no"


def _text(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


@app.command("import")
def import_data(
    reading: BarReadingOptions,
    files: Annotated[
        list[Path],
        typer.Argument(help="CSV, JSON, Parquet, Feather or Excel; a gzip, zip or folder of them."),
    ],
    name: Annotated[str, typer.Option(help="The market, universe or series to create or extend.")],
    funding: Annotated[
        list[Path] | None, _text("--funding", "FILE", "A perpetual's funding rates. May be repeated.")
    ] = None,
    members: MembersFile = None,
    outcome: Annotated[BinaryOutcome | None, typer.Option(help="How a binary market resolved.")] = None,
    series: Annotated[bool, typer.Option("--series", help="The file is an outside series.")] = False,
    events: Annotated[bool, typer.Option("--events", help="The file is a calendar of events.")] = False,
    lag: Annotated[str | None, _text("--lag", "SPAN", "How long after its stamp a row was known.")] = None,
    notice: Annotated[str | None, _text("--notice", "SPAN", "How long before, an event was known.")] = None,
    sum_by: Annotated[str | None, _text("--sum", "SPAN", "Add up a series' rows by period.")] = None,
    by_member: ByMember = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Put these bars in place of the stored ones.")
    ] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Store bars as a market or a universe and seal the last 35% of them, or store a series or a calendar."""
    from forven_actors.operations.importing import ImportedSeries, import_files
    from forven_core.store import Store

    options: dict[str, Any] = {
        "funding": funding,
        "members": members,
        "outcome": outcome,
        "replace": replace,
        "by_member": by_member,
        **vars(reading),
    }
    options |= {"series": series, "events": events, "lag": lag, "notice": notice, "sum_by": sum_by}
    with Store() as store:
        can_ask = sys.stdin.isatty() and not as_json
        imported = import_files(store, files, name, dry_run=dry_run, spare_seals=can_ask, **options)
        if isinstance(imported, ImportedSeries):
            lines = data_views.series_lines(imported)
        elif dry_run:
            lines = [*data_views.market_lines(imported), *imported.warnings]
        else:
            if imported.first_rows:
                data_views.say(imported.warnings)
                typer.confirm("Import it all the same?", abort=True)
                imported = cast("ImportedMarkets", import_files(store, files, name, **options))
            lines = [
                *data_views.market_lines(imported),
                *data_views.indented(_ledger_advice(store, imported)),
            ]
    lines += [*data_views.left_out(imported), *data_views.dry_run_lines(imported)]
    emit(imported, as_json, lambda: data_views.say(lines))


@app.command("news")
def news(
    reading: ReadingOptions,
    call: Call,
    name: Annotated[str, typer.Option(help="The calendar or series to create or extend.")],
    files: Annotated[
        list[Path] | None, typer.Argument(help="Tables of headlines. Default: the feeds.")
    ] = None,
    keywords: Annotated[
        list[str] | None, _text("--keyword", "TEXT", "A word or phrase. May be repeated.")
    ] = None,
    feeds: Annotated[
        list[str] | None, _text("--feed", "URL", "RSS or Atom. Default: the setting research.news_feeds.")
    ] = None,
    period: Annotated[
        str | None, _text("--count", "SPAN", "Make a series of how many there were in each.")
    ] = None,
    by_member: ByMember = False,
) -> None:
    """Store the headlines that hold a keyword as a calendar, or as a count, each known from its publication."""
    from forven_actors.operations.news import ImportNews

    request = ImportNews(
        name=name,
        keywords=keywords or [],
        count=period,
        by_member=by_member,
        source=files or None,
        feeds=feeds or [],
        reading=vars(reading),
    )
    call.show(
        request, lambda info: data_views.say([*data_views.series_lines(info), *data_views.left_out(info)])
    )


def _ledger_advice(store: "Store", info: "ImportedMarket") -> Iterator[str]:
    moved, is_new = info.seals_moved_from, info.added_rows == info.rows
    for other, was in moved.items():
        yield f"The seal of {other} moved earlier, from {iso(was)}."
    if moved and is_new and not info.seal_fixed and info.seal_set_by == info.name:
        yield f"To undo that, run `forven data remove {shlex.quote(info.name)}` before any search or look."
    for each in store.markets.list([name for name in moved if name != info.name]):
        yield from data_views.way_to_open(each)


@app.command("list")
def list_data(as_json: Json = False) -> None:
    """List the markets and universes, with their seals and the looks taken, and the series."""
    from forven_core.store import Store

    with Store() as store:
        markets, series = store.markets.list(), store.series.list()
    emit({"markets": markets, "series": series}, as_json, lambda: data_views.show_list(markets, series))


@app.command("check")
def check(
    name: Annotated[
        str | None, typer.Argument(help="A market, a universe or a file. By default, all.")
    ] = None,
    instrument: InstrumentKind = None,
    dated: Dated = None,
    columns: Columns = None,
    timezone: Timezone = None,
    day_first: DayFirst = None,
    decimal: DecimalMark = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Report holes, bad rows, jumps, funding, the seal, the looks, and the smallest Sharpe that could be certified."""
    from forven_actors.operations.inspecting import check_file, check_market
    from forven_core.store import Store

    with Store() as store:
        names = store.markets.names()
        if name is not None and name not in names and Path(name).exists():
            found = check_file(
                Path(name),
                instrument=instrument,
                dated=dated,
                columns=columns,
                timezone=timezone,
                day_first=day_first,
                decimal=decimal,
                encoding=encoding,
            )
            return emit(found, as_json, lambda: data_views.say(data_views.file_report(found)))
        chosen = (
            [each.name for each in store.markets.list() if not each.imported_in] if name is None else [name]
        )
        markets = [check_market(store, each) for each in chosen]

    def show() -> None:
        data_views.say(line for market in markets for line in data_views.stored_report(market))
        if not markets:
            console.print(data_views.NO_MARKETS)

    emit({"markets": markets}, as_json, show)


@app.command("book")
def book(
    call: Call,
    name: Annotated[str, typer.Argument(help="A market that follows an exchange.")],
    levels: Annotated[int, typer.Option(metavar="N", help="On each side.")] = 10,
) -> None:
    """Show the levels of a market's order book."""
    from forven_actors.cli.output import columns
    from forven_actors.operations.data import GetOrderBook

    call.show(
        GetOrderBook(name=name, levels=levels),
        lambda found: columns(
            ["Quantity", "Bid", "Ask", "Quantity"],
            (
                [f"{each:,.10g}" if each else "" for each in (*reversed(bid), *ask)]
                for bid, ask in zip_longest(found.bids, found.asks, fillvalue=(0, 0))
            ),
        ),
    )


@app.command("group")
def group(
    markets: Annotated[list[str], typer.Argument(help="Stored markets or universes.")],
    name: Annotated[str, typer.Option(help="The universe to create or add to.")],
    members: MembersFile = None,
    as_json: Json = False,
) -> None:
    """Make a universe of stored markets. They keep their names, and share its seal and its looks."""
    from forven_actors.operations.importing import group_markets
    from forven_core.store import Store

    notes: list[str] = []
    with Store() as store:
        info = group_markets(store, name, markets, members, notes.append)
    lines = [*data_views.group_lines(info), *notes]
    emit(info.model_dump(mode="json") | {"notes": notes}, as_json, lambda: data_views.say(lines))


@app.command("reseal")
def reseal(
    name: Annotated[str, typer.Argument(help="The market or universe.")],
    since: Annotated[
        str | None,
        typer.Option("--from", metavar="DATE", help="Seal from here. Looks that reach it still count."),
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Move a seal later, past the bars that have been looked at. It cannot be moved back."""
    from forven_actors.operations.data import Reseal

    resealed = run(Reseal(name=name, since=since, dry_run=dry_run), None)
    emit(resealed, as_json, lambda: data_views.show_reseal(resealed))


@app.command("remove")
def remove(
    name: Annotated[str, typer.Argument(help="The market, universe or series.")],
    series: Annotated[bool, typer.Option("--series", help="The series, if a market has its name.")] = False,
    as_json: Json = False,
) -> None:
    """Undo the import of a market or a series that nothing has used yet."""
    from forven_actors.operations.data import RemoveMarket, RemoveSeries

    with local_hive(None) as hive:
        series = series or (name in hive.store.series.names() and name not in hive.store.markets.names())
        removed = hive.run(RemoveSeries(name=name) if series else RemoveMarket(name=name))
    emit(removed, as_json, lambda: console.print(f"Removed {name}."))
