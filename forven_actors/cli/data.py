"""`forven data`: bring price histories into the workspace, and see what it holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.output import Json, console, emit
from forven_core.clock import iso

if TYPE_CHECKING:
    from forven_core.store import MarketInfo

app = typer.Typer(help="Import and list markets.", no_args_is_help=True)


@app.command("import")
def import_market(
    file: Annotated[
        Path, typer.Argument(help="CSV, gzipped CSV or Parquet: timestamp, open, high, low, close, volume.")
    ],
    name: Annotated[str, typer.Option(help="The market to create or extend.")],
    drop_bad_rows: Annotated[
        bool, typer.Option("--drop-bad-rows", help="Leave out impossible rows instead of stopping.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Store a file's bars as a market, and seal the last 35% of them."""
    from forven_core.markets.reader import read_source
    from forven_core.store import Store
    from forven_core.store.names import check_name

    check_name(name)
    reading = read_source(file, name, drop_bad_rows=drop_bad_rows)
    with Store() as store:
        before = {each.name: each for each in store.markets.list()}
        info = store.markets.add(reading.market)
    added = info.rows - (before[name].rows if name in before else 0)
    moved = {
        other: iso(before[other].sealed_from)
        for other in [name, *info.shares_ledger_with]
        if other in before and info.sealed_from < before[other].sealed_from
    }

    def show() -> None:
        for line in _describe_import(info, added, reading.dropped_rows, moved):
            console.print(line, soft_wrap=True)

    changes = {"added_rows": added, "dropped_rows": reading.dropped_rows, "seals_moved_from": moved}
    emit(info.model_dump(mode="json") | changes, as_json, show)


@app.command("list")
def list_markets(as_json: Json = False) -> None:
    """List the markets, with their seals and the looks taken."""
    from forven_core.store import Store

    with Store() as store:
        markets = store.markets.list()
    emit({"markets": [each.model_dump(mode="json") for each in markets]}, as_json, lambda: _show(markets))


@app.command("remove")
def remove_market(name: Annotated[str, typer.Argument(help="The market.")], as_json: Json = False) -> None:
    """Undo the import of a market that nothing has used yet."""
    from forven_core.store import Store

    with Store() as store:
        store.markets.remove(name)
    emit({"removed": name}, as_json, lambda: console.print(f"Removed {name}."))


def _describe_import(info: "MarketInfo", added: int, dropped: int, moved: dict[str, str]) -> Iterator[str]:
    new = "" if added == info.rows else f" ({added:,} new)"
    yield (
        f"{info.name}: {info.rows:,} bars of {info.timeframe}{new}, {_day(info.first.timestamp)} to "
        f"{_day(info.last_time)}, with {_counted(info.gaps, 'gap')}."
    )
    if dropped:
        yield f"Dropped {_counted(dropped, 'bad row')}."
    yield f"Sealed from {iso(info.sealed_from)}: searches see the first {info.open_share:.0%} of it."
    if info.shares_ledger_with:
        others = ", ".join(info.shares_ledger_with)
        yield f"It moves with {others}, so they share their looks and the seal of {info.seal_set_by}."
    for other, was in moved.items():
        yield f"The seal of {other} moved earlier, from {was}."
    if moved and not info.seal_fixed and added == info.rows and info.seal_set_by == info.name:
        yield f"To undo that, run `forven data remove {info.name}` before the next search or look."


def _show(markets: list["MarketInfo"]) -> None:
    from rich.table import Table

    if not markets:
        console.print("No markets yet. Add one with `forven data import FILE --name NAME`.")
        return
    table = Table(box=None, pad_edge=False)
    table.add_column("Market", overflow="fold")
    for heading in ("Bar", "Rows", "From", "To", "Gaps", "Sealed from", "Looks"):
        table.add_column(heading, justify="right", no_wrap=True)
    for each in markets:
        table.add_row(
            each.name + (" (generated)" if each.generated else ""),
            each.timeframe,
            f"{each.rows:,}",
            _day(each.first.timestamp),
            _day(each.last_time),
            f"{each.gaps:,}",
            _day(each.sealed_from) + ("*" if each.seal_fixed else " "),
            str(each.looks),
        )
    console.print(table)
    if any(each.seal_fixed for each in markets):
        console.print("* Fixed by a search or a look.")
    for each in markets:
        if each.shares_ledger_with and each.seal_set_by == each.name:
            console.print(f"Sharing the seal and looks of {each.name}: {', '.join(each.shares_ledger_with)}.")


def _day(time: int) -> str:
    return iso(time)[:10]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
