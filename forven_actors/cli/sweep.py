"""`forven sweep` and `forven compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.backtest import RunOptions, assignments
from forven_actors.cli.options import CostOptions, StrategyText
from forven_actors.cli.workspace import Call

if TYPE_CHECKING:
    from forven_actors.operations.sweep_results import CompareResult, SweepResult


def sweep(
    call: Call,
    costs: CostOptions,
    options: RunOptions,
    strategy: StrategyText,
    grid: Annotated[
        list[str],
        typer.Option(
            "--set",
            "--grid",
            metavar="NAME=VALUES",
            help="A parameter's values, as 5,10,20 or FIRST:LAST:STEP. May be repeated.",
        ),
    ],
    unseal: Annotated[
        bool, typer.Option("--unseal", help="Run the best alone on the sealed bars. This counts as a look.")
    ] = False,
) -> None:
    """Backtest a grid of parameters, and see if the best beats luck."""
    from forven_actors.operations.sweeping import Sweep

    request = Sweep(strategy=strategy, grid=assignments(grid), unseal=unseal, **vars(options), **vars(costs))
    call.show(request, _show)


def compare(
    call: Call,
    costs: CostOptions,
    options: RunOptions,
    strategies: Annotated[
        list[str], typer.Argument(metavar="STRATEGY...", help="Files, stored ids or texts.")
    ],
    unseal: Annotated[
        bool, typer.Option("--unseal", help="Go on through the sealed bars. Each strategy counts as a look.")
    ] = False,
) -> None:
    """Backtest several strategies, and give their correlations."""
    from forven_actors.operations.sweeping import Compare

    call.show(Compare(strategies=strategies, unseal=unseal, **vars(options), **vars(costs)), _show)


def _show(result: "SweepResult | CompareResult") -> None:
    from forven_actors.cli.views import heading, paragraph, show_table
    from forven_actors.report import sweeps

    heading(sweeps.title(result), result.generated)
    for table in sweeps.text_tables(result):
        show_table(table)
    for finding in sweeps.findings(result):
        paragraph(finding)
    paragraph(f"Report: {result.report}" if result.report else "--report writes a page with its charts.")
