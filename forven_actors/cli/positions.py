"""`forven positions`."""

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
    emit(found, as_json, lambda: _write_csv(found) if as_csv else _show(found))


def _write_csv(found: "NextPositions") -> None:
    from forven_actors.report import tables
    from forven_core.text import printable

    print(tables.positions_csv(found), end="")
    for warning in found.warnings:
        print(printable(warning), file=sys.stderr)


def _show(found: "NextPositions") -> None:
    from forven_actors.cli.views import paragraph, show_table
    from forven_actors.report import tables

    if (table := tables.positions(found)).rows:
        show_table(table)
    else:
        paragraph(f"{table.title}: hold nothing.", "bold")
    for warning in found.warnings:
        paragraph(warning, "yellow")
