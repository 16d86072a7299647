"""`forven backtest`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from forven_actors.cli.options import (
    BarReadingOptions,
    CostOptions,
    OptionGroup,
    StrategyText,
    Unseal,
    settings,
)
from forven_actors.cli.output import emit
from forven_actors.cli.workspace import Call
from forven_core.errors import ForvenError


class RunOptions(OptionGroup):
    markets: Annotated[
        list[str] | None,
        typer.Option("--market", metavar="NAME", help="A market or a universe. Several are one account."),
    ] = None
    start: Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first date to trade.")] = (
        None
    )
    end: Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last date to trade.")] = None
    report: Annotated[bool, typer.Option("--report", help="Also write an HTML page with its charts.")] = False


def assignments(given: list[str] | None) -> dict[str, str]:
    """The values of `--set`, by name."""
    found: dict[str, str] = {}
    for each in given or ():
        name, _, value = map(str.strip, each.partition("="))
        if not name or not value:
            raise ForvenError(f"--set is {each[:60]!r}. Write it as NAME=VALUE.")
        if name in found:
            raise ForvenError(f"--set gives {name} twice. Give it once.")
        found[name] = value
    return found


def backtest(
    call: Call,
    costs: CostOptions,
    reading: BarReadingOptions,
    options: RunOptions,
    strategy: StrategyText,
    parameters: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a parameter. May be repeated."),
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of bars, with no seal.")] = None,
    unseal: Unseal = False,
) -> None:
    """Run one strategy over a market's history."""
    from forven_actors.cli.views import show_backtest
    from forven_actors.operations.backtesting import RunBacktest
    from forven_actors.operations.settings import overlaid
    from forven_core.store import Store

    request = RunBacktest(
        strategy=strategy,
        market=options.markets,
        data=data,
        unseal=unseal,
        start=options.start,
        end=options.end,
        parameters=assignments(parameters),
        reading=vars(reading),
        **vars(costs),
    )
    chosen = overlaid(settings(call.config), request.settings())
    with Store(chosen.home) if chosen.home or options.report else nullcontext() as store:
        run = request.run_in(store, chosen)
    page = None
    if store and options.report:
        from forven_actors.report.page import template, write_page

        page = write_page(store.home, "backtest", template("backtest.html"), run=run)
    emit(run.lazy_document() | {"report": page}, call.as_json, lambda: show_backtest(run, page))
