"""Gate 1: is the sealed result too good to be the luckiest of the looks taken?"""

import math

from forven_core.evidence import Check
from forven_core.strategies.result import Backtest
from gauntlet.checks import decided, gate
from gauntlet.statistics import Sample, deflated_sharpe, haircut
from gauntlet.subject import Holdout


def run_deflated_sharpe(holdout: Holdout) -> Check:
    backtest, most = holdout.backtest, holdout.thresholds.max_p_value
    sample = Sample.of(backtest.skill_returns)
    p_value = 1 - deflated_sharpe(sample, holdout.looks, 1 / sample.periods)
    error = math.sqrt(sample.spread / sample.periods * backtest.days_per_year)
    reason = (
        f"Sealed skill Sharpe is {backtest.skill_sharpe:.2f} ± {1.96 * error:.2f}. At look {holdout.looks}, "
        f"luck alone does as well with probability {p_value:.2g}, and a certificate needs under {most:g}."
    )
    figures = {
        "skill_sharpe": backtest.skill_sharpe,
        "standard_error": error,
        "looks": holdout.looks,
        "days": sample.periods,
    }
    return gate("deflated_sharpe", [decided("p_value", p_value, most, p_value < most, reason, **figures)])


def with_search_deflation(
    check: Check, open_backtest: Backtest, trials: int, annual_variance: float
) -> Check:
    """Adds two corrections of the open result for all of a search's trials. They inform, and decide nothing."""
    sample, days = Sample.of(open_backtest.skill_returns), open_backtest.days_per_year
    p_value = 1 - deflated_sharpe(sample, trials, annual_variance / days)
    cut = haircut(sample, trials).sharpe * math.sqrt(days)
    note = (
        f"For comparison, on open bars that probability is {p_value:.2g} once all {trials:,} trials are counted, "
        f"and the Harvey-Liu haircut takes its skill Sharpe there from {open_backtest.skill_sharpe:.2f} to {cut:.2f}."
    )
    figures = {"trials": trials, "all_trials_p_value": p_value, "haircut_sharpe": cut}
    return check.model_copy(update={"reason": f"{check.reason} {note}", "metrics": check.metrics | figures})
