"""`forven imprint`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.options import CostOptions, ReadingOptions
from forven_actors.cli.output import console
from forven_actors.cli.workspace import Call

if TYPE_CHECKING:
    from swarm.imprint import StoredImprint

_CLOSE_AGREEMENT = 0.7


def register(app: typer.Typer) -> None:
    app.command()(imprint)


def imprint(
    call: Call,
    costs: CostOptions,
    reading: ReadingOptions,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An exchange's export of your fills.")],
    market: Annotated[str, typer.Option(metavar="NAME", help="The imported market that they were made in.")],
    symbol: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Which to learn from, if the file holds several.")
    ] = None,
) -> None:
    """Learn a readable rule from your own trades, and store it."""
    from forven_actors.operations.agents import LearnImprint

    request = LearnImprint(fills=file, market=market, symbol=symbol, reading=vars(reading), **vars(costs))
    call.show(request, _show)


def _show(learned: "StoredImprint") -> None:
    from forven_actors.cli.views import heading, new_table, paragraph, show_rule
    from forven_actors.report.wording import count, date, percent, ratio

    heading(f"{learned.market}, imprint {learned.id} from {count(learned.fills, 'fill')}", learned.generated)
    show_rule(learned.source)
    fits = learned.fitted, learned.later
    table = new_table("", "Fitted on", "Later, not fitted on")
    table.add_row("From", *(date(fit.start) for fit in fits))
    table.add_row("Your trades", *(f"{fit.trades:,}" for fit in fits))
    table.add_row("The rule's trades", *(f"{fit.rule_trades:,}" for fit in fits))
    table.add_row("Your entries that it made", *(percent(fit.recall, signed=False) for fit in fits))
    table.add_row("Its entries that you made", *(percent(fit.precision, signed=False) for fit in fits))
    table.add_row("Agreement of positions (0 to 1)", *(ratio(fit.agreement) for fit in fits))
    console.print(table)
    if learned.later.agreement < _CLOSE_AGREEMENT:
        paragraph("The fit is loose: this rule explains only a part of your trading.", "yellow")
    if learned.fills_outside:
        paragraph(f"Left out: {count(learned.fills_outside, 'fill')} outside the market's bars.", "yellow")
    paragraph(
        "This measures likeness to you, not profit. Only bars after "
        f"{date(learned.seen_until)} can count as sealed evidence for the rule."
    )
    paragraph(f"Next: forven backtest {learned.id}", "dim")
