"""The order of the checks. All that can be decided on open bars is decided before a look is spent."""

from dataclasses import replace

from forven_core.evidence import Check, first_fault
from forven_core.strategies.language import Strategy
from gauntlet import readiness
from gauntlet.bootstrap import run_bootstrap_robustness
from gauntlet.checks import undecided
from gauntlet.cpcv import run_cpcv_pbo
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.late_inputs import late_inputs, sealed_late_inputs
from gauntlet.misdated_members import misdated_members
from gauntlet.screen import Observations, quick_screen
from gauntlet.spread import smoothed_prices, spread_cost
from gauntlet.stress import bearable_size
from gauntlet.structural import capacity, hypothesis, run_structural_validation
from gauntlet.subject import Holdout, Subject
from gauntlet.walk_forward import run_walk_forward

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
        *readiness.stale_opens(subject),
        readiness.regime_split(subject),
        *smoothed_prices(subject, costs.value or 0.0),
        *misdated_members(subject),
        *late_inputs(subject),
        *subject.stress,
        hypothesis(subject),
        capacity(subject),
    ]


def tradable(subject: Subject) -> list[Check]:
    """A profit from a bouncing, stale or misdated price lasts into the future as well, and still cannot be had."""
    break_even = readiness.cost_stress(subject).value or 0.0
    return [
        spread_cost(subject, break_even),
        *readiness.stale_opens(subject),
        *smoothed_prices(subject, break_even),
        *misdated_members(subject),
    ]


def run_gates(holdout: Holdout) -> list[Check]:
    """All five gates. They are one look between them, so none is skipped when another fails."""
    found, needed, in_words = Observations.of(holdout.backtest)
    if found >= needed:
        return [*(run(holdout) for run in GATES), *sealed_late_inputs(holdout)]
    reason = f"It {in_words} on sealed bars, and a verdict needs {needed}."
    if found:
        reason += (
            f" At that pace it needs {(needed / found - 1) * holdout.history.years * 365:,.0f} more days."
        )
    return [undecided("sealed_trades", reason, found, needed).model_copy(update={"sealed": True})]
