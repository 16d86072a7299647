"""The order of the checks. All that can be decided on open bars is decided before a look is spent."""

from dataclasses import replace

from forven_core.evidence import Check, first_fault
from forven_core.strategies.language import Strategy
from gauntlet import readiness
from gauntlet.bootstrap import run_bootstrap_robustness
from gauntlet.checks import undecided
from gauntlet.cpcv import run_cpcv_pbo
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.misdated_members import misdated_members
from gauntlet.screen import quick_screen
from gauntlet.spread import smoothed_prices, spread_cost
from gauntlet.stress import bearable_size
from gauntlet.structural import capacity, hypothesis, run_structural_validation
from gauntlet.subject import Holdout, Subject
from gauntlet.walk_forward import run_walk_forward

MIN_SEALED_TRADES = 30
GATES = (
    run_deflated_sharpe,
    run_walk_forward,
    run_cpcv_pbo,
    run_bootstrap_robustness,
    run_structural_validation,
)


def prepare(subject: Subject, tune: bool) -> tuple[Strategy, list[Check]]:
    """Every check on open bars: the quick screen, the readiness steps, and the gates' parts that need no look.

    With `tune`, the best parameters are applied, and a smaller size if its own is too risky. That new version is
    the one checked, and is returned.
    """
    sweep = readiness.timeframe_sweep(subject)
    best, optimised = readiness.optimise(subject)
    if tune and best != subject.strategy:
        subject = replace(subject, strategy=best)
    if tune and first_fault(subject.stress):
        subject = replace(
            subject, strategy=bearable_size(subject.strategy, subject.history, subject.thresholds)
        )
    return subject.strategy, [
        *quick_screen(subject),
        sweep,
        optimised,
        readiness.confirmation(subject),
        readiness.monte_carlo(subject),
        readiness.parameter_jitter(subject),
        costs := readiness.cost_stress(subject),
        spread_cost(subject, costs.value or 0.0),
        readiness.regime_split(subject),
        *smoothed_prices(subject, costs.value or 0.0),
        *misdated_members(subject),
        *subject.stress,
        hypothesis(subject),
        capacity(subject),
    ]


def run_gates(holdout: Holdout) -> list[Check]:
    """All five gates. They are one look between them, so none is skipped when another fails."""
    trades, years = len(holdout.backtest.trades), holdout.history.years
    if trades >= MIN_SEALED_TRADES:
        return [run(holdout) for run in GATES]
    wait = (
        f" At that pace it needs {(MIN_SEALED_TRADES / trades - 1) * years * 365:,.0f} more days."
        if trades
        else ""
    )
    reason = f"It made {trades} trades on sealed bars, and a verdict needs {MIN_SEALED_TRADES}.{wait}"
    return [undecided("sealed_trades", reason, trades, MIN_SEALED_TRADES).model_copy(update={"sealed": True})]
