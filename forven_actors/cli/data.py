"""`forven data`: bring histories into the workspace, and see what it holds."""

from pathlib import Path
from typing import Annotated

import typer

from forven_actors.cli import data_import, data_views
from forven_actors.cli.options import (
    Columns,
    Dated,
    DayFirst,
    DecimalMark,
    Encoding,
    InstrumentKind,
    Timezone,
)
from forven_actors.cli.output import Json, console, emit
from forven_actors.cli.workspace import local_hive, run

app = typer.Typer(help="Import, list and check markets and series.", no_args_is_help=True)
app.command("import")(data_import.import_data)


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


@app.command("group")
def group(
    markets: Annotated[list[str], typer.Argument(help="Stored markets or universes.")],
    name: Annotated[str, typer.Option(help="The universe to create or add to.")],
    members: data_import.MembersFile = None,
    as_json: Json = False,
) -> None:
    """Make a universe of stored markets. They keep their names, and share its seal and its looks."""
    from forven_actors.operations.importing import group_markets
    from forven_core.store import Store

    notes: list[str] = []
    with Store() as store:
        info = group_markets(store, name, markets, members, notes.append)
    details = data_views.indented([*data_views.members(info), *data_views.seal(info)])
    lines = [f"{data_views.headline(info)}.", *details, *notes]
    emit(info.model_dump(mode="json") | {"notes": notes}, as_json, lambda: data_views.say(lines))


@app.command("reseal")
def reseal(
    name: Annotated[str, typer.Argument(help="The market or universe.")],
    since: Annotated[
        str | None,
        typer.Option("--from", metavar="DATE", help="Seal from here. Looks that reach it still count."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the result, and change nothing.")] = False,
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
