"""`forven weights`: positions that were worked out elsewhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.options import Capital, Commands, CostOptions, PresetName, ReadingOptions, Unseal
from forven_actors.cli.workspace import Call
from forven_core.clock import iso

if TYPE_CHECKING:
    from forven_actors.operations.weights import CheckedWeights, PushReceipt
    from gauntlet.trials import TrialReport

app = Commands(help="Check a file of weights, or push a model's to a forward trial.", no_args_is_help=True)
_Markets = Annotated[list[str], typer.Option("--market", metavar="NAME", help="A market or a universe.")]
_Name = Annotated[str, typer.Argument(metavar="NAME", help="The model's.")]


@app.command()
def check(
    call: Call,
    costs: CostOptions,
    reading: ReadingOptions,
    file: Annotated[Path, typer.Argument(help="Dates and weights, long or wide.")],
    markets: _Markets,
    trained_until: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last date that the model saw.")
    ] = None,
    max_leverage: Annotated[
        float, typer.Option(metavar="TIMES", help="A row that holds more is taken for a mistake.")
    ] = 10,
    unseal: Unseal = False,
    preset: PresetName = None,
    capital: Capital = None,
) -> None:
    """Backtest and check a file of weights. A row is decided at its bar's close, and traded at the next open."""
    from forven_actors.operations.weights import CheckWeights

    request = CheckWeights(
        weights=file,
        markets=markets,
        trained_until=trained_until,
        max_leverage=max_leverage,
        unseal=unseal,
        preset=preset,
        capital=capital,
        reading=vars(reading),
        **vars(costs),
    )
    call.show(request, _show_checked)


@app.command()
def register(
    call: Call,
    costs: CostOptions,
    name: _Name,
    markets: _Markets,
    hypothesis: Annotated[str, typer.Option(metavar="TEXT", help="Why the model should work.")],
    max_leverage: Annotated[
        float, typer.Option(metavar="TIMES", help="The most that a push may hold, long plus short.")
    ] = 1,
    stale_after: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="How long a push lasts, such as 10d. Default: five bars."),
    ] = None,
    preset: PresetName = None,
    capital: Capital = None,
) -> None:
    """Start a forward trial of the weights that a model will push."""
    from forven_actors.operations.weights import RegisterModel

    request = RegisterModel(
        name=name,
        markets=markets,
        hypothesis=hypothesis,
        max_leverage=max_leverage,
        stale_after=stale_after,
        preset=preset,
        capital=capital,
        **vars(costs),
    )
    call.show(request, lambda trial: _show_registered(name, trial))


@app.command()
def push(
    call: Call,
    name: _Name,
    weights: Annotated[
        list[str], typer.Argument(metavar="MARKET=WEIGHT...", help="A market that is left out is at 0.")
    ],
) -> None:
    """Record a model's whole portfolio, to be held from the open after the next close."""
    from forven_actors.operations.weights import PushWeights

    given = {market: weight for market, _, weight in (each.rpartition("=") for each in weights)}
    if "" in given or len(given) < len(weights):
        raise typer.BadParameter("Give each market once, with its weight, as in SPY=0.5")
    call.show(PushWeights(name=name, weights=given), _show_pushed)


def _show_checked(found: "CheckedWeights") -> None:
    from forven_actors.cli.views import VERDICT_STYLES, paragraph, show_checks, show_table
    from forven_actors.report import wording
    from forven_actors.report.tables import TextTable
    from forven_actors.report.wording import percent, ratio

    paragraph(
        f"{wording.count(found.rows, 'date')} of weights on {', '.join(found.markets)}", "bold", gap=False
    )
    paragraph(
        f"Each is decided at its bar's close, and traded at the next open, after {wording.costs(found.costs)}.",
        "dim",
        gap=False,
    )
    columns = [
        {
            "From": iso(each.first_time)[:10],
            "To": iso(each.last_time)[:10],
            "Total return": percent(each.total_return),
            "Yearly return (CAGR)": percent(each.cagr),
            "Volatility (annual)": percent(each.volatility, signed=False),
            "Max drawdown": percent(each.max_drawdown, signed=False),
            "Turnover (times equity, a year)": f"{each.turnover:,.1f}",
            "Sharpe (annual)": ratio(each.sharpe),
            "Skill Sharpe": ratio(each.skill_sharpe),
            "One bar late: total return": percent(each.late_total_return),
            "One bar late: Sharpe": ratio(each.late_sharpe),
            "One bar late: skill Sharpe": ratio(each.late_skill_sharpe),
        }
        for each in found.periods
    ]
    rows = [(name, *(each[name] for each in columns)) for name in columns[0]]
    show_table(TextTable("", ("", *(each.period.capitalize() for each in found.periods)), rows))
    paragraph(f"Checks, on {found.checked} bars", "bold")
    show_checks(found.checks)
    paragraph(found.verdict.capitalize(), f"bold {VERDICT_STYLES[found.verdict]}")
    paragraph(found.reason, gap=False)
    for warning in [*found.warnings, *[f"This was look {found.look} at the sealed bars."] * bool(found.look)]:
        paragraph(warning, "yellow")


def _show_registered(name: str, trial: "TrialReport") -> None:
    from forven_actors.cli.output import say

    say(f"{name} has the forward trial {trial.id}. Days count from {iso(trial.since)[:10]}.")
    say(f"Next: push its weights before each bar closes, and see the evidence with forven trials {trial.id}")


def _show_pushed(push: "PushReceipt") -> None:
    from forven_actors.cli.output import say

    say(f"Recorded at {iso(push.stamp)}. It is read at the next close, and traded at the open after that.")
    if not push.trial_id:
        say(f"The trial of {push.name} is archived, so this counts towards no certificate.")
