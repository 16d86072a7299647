"""`forven data`: bring histories into the workspace, and see what it holds."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forven_actors.cli import data_import, data_views
from forven_actors.cli.output import Json, console, emit

app = typer.Typer(help="Import, list and check markets and series.", no_args_is_help=True)
app.command("import")(data_import.import_data)


@app.command("list")
def list_data(as_json: Json = False) -> None:
    """List the markets, with their seals and the looks taken, and the series."""
    from forven_core.store import Store

    with Store() as store:
        markets, series = store.markets.list(), store.series.list()
    emit({"markets": markets, "series": series}, as_json, lambda: data_views.show_list(markets, series))


@app.command("check")
def check(
    name: Annotated[str | None, typer.Argument(help="A market or a file. By default, every market.")] = None,
    as_json: Json = False,
) -> None:
    """Report holes, bad rows, jumps, funding, the seal and the looks."""
    from forven_core.store import Store

    with Store() as store:
        names = store.markets.names()
        if name is not None and name not in names and Path(name).exists():
            _check_file(Path(name), as_json)
            return
        reports = [
            (store.markets.info(each), store.markets.quality(each), store.looks.list(each))
            for each in (names if name is None else [name])
        ]
        for info, _, _ in reports:
            store.markets.load(info.name)  # which verifies the checksums of its files
    documents = [
        {**info.model_dump(mode="json"), **dict(quality), "look_history": looks}
        for info, quality, looks in reports
    ]

    def show() -> None:
        data_views.say(line for report in reports for line in data_views.stored_report(*report))
        if not reports:
            console.print(data_views.NO_MARKETS)

    emit({"markets": documents}, as_json, show)


@app.command("reseal")
def reseal(
    name: Annotated[str, typer.Argument(help="The market.")],
    since: Annotated[
        str | None,
        typer.Option("--from", metavar="DATE", help="Seal from here. Looks that reach it still count."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the result, and change nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Move a seal later, past the bars that have been looked at. It cannot be moved back."""
    from forven_core.clock import iso
    from forven_core.markets.reader.times import read_time
    from forven_core.store import Store

    with Store() as store:
        before = store.markets.info(name)
        ledger = store.markets.reseal(name, None if since is None else read_time(since), dry_run=dry_run)
    documents = [
        {**each.model_dump(mode="json"), "sealed_years": each.sealed_years, "power": data_views.power(each)}
        for each in ledger
    ]
    document = documents[0] | {"was_sealed_from": iso(before.sealed_from), "dry_run": dry_run}
    emit(document | {"markets": documents}, as_json, lambda: data_views.show_reseal(before, ledger, dry_run))


@app.command("remove")
def remove(
    name: Annotated[str, typer.Argument(help="The market or series.")],
    series: Annotated[bool, typer.Option("--series", help="The series, if a market has its name.")] = False,
    as_json: Json = False,
) -> None:
    """Undo the import of a market or a series that nothing has used yet."""
    from forven_core.store import Store

    with Store() as store:
        if series or (name in store.series.names() and name not in store.markets.names()):
            store.series.remove(name)
        else:
            store.markets.remove(name)
    emit({"removed": name}, as_json, lambda: console.print(f"Removed {name}."))


def _check_file(path: Path, as_json: bool) -> None:
    from forven_core.clock import iso
    from forven_core.markets.reader import read_source
    from forven_core.markets.timeframe import timeframe_label
    from forven_core.store.quality import Quality

    reading = read_source(path, path.name, drop_bad_rows=True)
    documents: list[dict[str, Any]] = []
    lines = []
    for market in reading.markets:
        times, quality = market.bars.timestamp, Quality.of(market)
        facts = {"name": market.name, "rows": len(times), "timeframe": timeframe_label(market.bar_seconds)}
        documents.append({**facts, "first_time": iso(times[0]), "last_time": iso(times[-1]), **dict(quality)})
        lines.append(data_views.span(market.name, len(times), market.bar_seconds, times[0], times[-1]) + ".")
        lines += data_views.indented([*data_views.holes(quality), *data_views.jumps(quality)])
    lines += [*data_views.left_out(reading.tally), *data_views.indented(reading.tally.faults)]
    emit({"markets": documents, **vars(reading.tally)}, as_json, lambda: data_views.say(lines))
