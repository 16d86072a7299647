"""`forven positions`."""

import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.options import ConfigFile, StrategyText
from forven_actors.cli.output import Json, emit
from forven_actors.cli.workspace import local_hive

if TYPE_CHECKING:
    from forven_actors.operations.positions import NextPositions


def positions(
    strategy: StrategyText,
    capital: Annotated[float, typer.Option(metavar="AMOUNT", help="The account's equity.")],
    markets: Annotated[
        list[str] | None, typer.Option("--market", metavar="NAME", help="Default: a stored strategy's own.")
    ] = None,
    holdings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of market and quantity, to get orders.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the positions as CSV.")] = False,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Say what a strategy holds from the next open."""
    from forven_actors.operations.positions import GetPositions

    held = None
    if holdings:
        from forven_core.markets.reader.holdings import read_holdings

        held = read_holdings(holdings)
    with local_hive(config) as hive:
        found = hive.run(GetPositions(strategy=strategy, markets=markets, capital=capital, holdings=held))
    emit(found, as_json, lambda: _write_csv(found) if as_csv else _show(found, held is not None))


def _write_csv(found: "NextPositions") -> None:
    from forven_actors.operations.positions import NextPosition
    from forven_core.text import as_cell, printable

    writer = csv.DictWriter(
        sys.stdout, list(NextPosition.model_fields), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(dict(each) | {"market": as_cell(each.market)} for each in found.positions)
    for warning in found.warnings:
        print(printable(warning), file=sys.stderr)


def _show(found: "NextPositions", with_orders: bool) -> None:
    from forven_actors.cli.views import paragraph, show_table
    from forven_actors.report.tables import TextTable
    from forven_core.clock import iso

    names = ["weight", "notional", "quantity", "price", "stop", "target", *["held", "order"] * with_orders]
    shown = [name for name in names if any(getattr(each, name) is not None for each in found.positions)]

    def cell(name: str, value: float | None) -> str:
        return (
            "" if value is None else format(value, {"weight": "+.1%", "notional": "+,.0f"}.get(name, ",.6g"))
        )

    rows = [(each.market, *(cell(name, getattr(each, name)) for name in shown)) for each in found.positions]
    title = f"From the open after the bar of {iso(found.as_of)}, with {found.capital:,.0f} of equity"
    if rows:
        show_table(TextTable(title, ("Market", *map(str.capitalize, shown)), rows))
    else:
        paragraph(f"{title}: hold nothing.", "bold")
    for warning in found.warnings:
        paragraph(warning, "yellow")
