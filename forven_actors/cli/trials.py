"""`forven trial` and `forven trials`."""

from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.options import Capital, CostOptions, PresetName, StrategyText
from forven_actors.cli.workspace import Call
from forven_core.clock import iso

if TYPE_CHECKING:
    from gauntlet.trials import TrialReport, TrialReports


def trial(
    call: Call,
    costs: CostOptions,
    strategy: StrategyText,
    markets: Annotated[
        list[str] | None,
        typer.Option("--market", metavar="NAME", help="May be repeated. Default: a stored strategy's own."),
    ] = None,
    preset: PresetName = None,
    capital: Capital = None,
) -> None:
    """Start a forward trial: judge a frozen strategy on the bars to come."""
    from forven_actors.operations.trials import StartTrial

    request = StartTrial(strategy=strategy, markets=markets, preset=preset, capital=capital, **vars(costs))
    call.show(request, _show_trial)


def trials(
    call: Call,
    strategy_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show one trial in full.")] = None,
) -> None:
    """Record forward trials' new days, and show their evidence so far."""
    from forven_actors.operations.trials import UpdateTrials

    call.show(
        UpdateTrials(strategy_id=strategy_id),
        (lambda found: _show_trial(found.trials[0])) if strategy_id else _show_trials,
    )


def _show_trials(found: "TrialReports") -> None:
    from forven_actors.cli.output import columns, say

    columns(
        ["Trial", "Of", "Markets", "Status", "Days", "Skill Sharpe", "Odds", "Needed"],
        (
            [
                *(each.id, each.parent_id or "", " ".join(each.markets), each.status, f"{each.days:,}"),
                *(f"{each.skill_sharpe:.2f}", f"{each.odds:.3g}", f"{each.odds_needed:,.0f}"),
            ]
            for each in found.trials
        ),
    )
    say(
        "For one in full, with its likely wait: forven trials ID"
        if found.trials
        else "There are no forward trials. To start one: forven trial STRATEGY"
    )


def _show_trial(trial: "TrialReport") -> None:
    from forven_actors.cli.output import say

    say(f"Forward trial {trial.id}, of {trial.parent_id} on {', '.join(trial.markets)}: {trial.status}.")
    recorded = (
        f"{trial.days:,} are recorded, to {iso(trial.last_day)[:10]}: skill Sharpe {trial.skill_sharpe:.2f}"
        if trial.last_day
        else "None is recorded yet"
    )
    say(f"Days count from {iso(trial.since)[:10]}. {recorded}.")
    if trial.reason:
        say(trial.reason)
    if trial.status != "running":
        say(f"Next: forven why {trial.id}")
        return
    say(
        f"The odds of an edge are {trial.odds:.3g} to 1. It needs a year, and odds of {trial.odds_needed:,.0f}. "
        f"That bar rises with the trials on this ledger, which number {trial.trials:,}."
    )
    past = f"Its skill Sharpe on open bars is {trial.open_skill_sharpe:.2f}; expect less. "
    say(f"{past if trial.open_skill_sharpe else ''}The likely wait:")
    for each in trial.waits:
        years = "over 50" if each.years is None else f"{each.years:.1f}"
        say(f"  {years} more years at a true Sharpe of {each.true_sharpe:g}")
    if trial.obstacles:
        say(
            f"It cannot be certified as it is. {' '.join(trial.obstacles)} Mend that, and start another trial."
        )
    say(f"Next: keep its bars up to date, and run forven trials {trial.id}")
