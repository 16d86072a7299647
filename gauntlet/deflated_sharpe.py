"""Gate 1: is the sealed result too good to be the luckiest of the looks taken?"""

import math

import numpy as np

from forven_core.evidence import Check
from forven_core.markets.bars import Floats
from forven_core.strategies.result import Backtest
from gauntlet.checks import decided, gate
from gauntlet.statistics import Sample, deflated_sharpe, haircut
from gauntlet.subject import Holdout

_VOLATILITY_DAYS = 21


def run_deflated_sharpe(holdout: Holdout) -> Check:
    """Skill must pass as it is, and without what is left in it of the sealed period's drift."""
    backtest, most = holdout.backtest, holdout.thresholds.max_p_value
    skill = backtest.skill_returns
    sample, steady = Sample.of(skill), Sample.of(without_drift(skill, holdout.history.benchmark))
    p_value = max(
        1 - deflated_sharpe(each, holdout.looks, 1 / each.independent_periods) for each in (sample, steady)
    )
    root = math.sqrt(backtest.days_per_year)
    error = math.sqrt(sample.spread / sample.periods) * root
    reason = f"Sealed skill Sharpe is {backtest.skill_sharpe:.2f} ± {1.96 * error:.2f}"
    if steady.sharpe * root < backtest.skill_sharpe - 0.05:
        reason += f", and {steady.sharpe * root:.2f} without what it gained from the drift of those years"
    reason += (
        f". At look {holdout.looks}, luck alone does as well with probability {p_value:.2g}, "
        f"and a certificate needs under {most:g}."
    )
    figures = {
        "skill_sharpe": backtest.skill_sharpe,
        "without_drift": steady.sharpe * root,
        "standard_error": error,
        "looks": holdout.looks,
        "days": sample.periods,
        "independent_days": sample.independent_periods,
    }
    return gate("deflated_sharpe", [decided("p_value", p_value, most, p_value < most, reason, **figures)])


def without_drift(skill: Floats, market: Floats) -> Floats:
    """Less the market's return times the skill returns' own beta to it.

    Skill takes off the exposure of earlier years, so a rule that holds ever more keeps some drift. Each day is weighed
    against the volatility around it, since drift is earned on calm days as much as on wild ones.
    """
    window = np.ones(min(_VOLATILITY_DAYS, len(market)))
    variance = np.convolve(market**2, window, "same")
    weighted = np.divide(market, variance, out=np.zeros_like(market), where=variance > 0)
    return skill - market * float(weighted @ skill) / (float(weighted @ market) or 1.0)


def with_search_deflation(
    check: Check, open_backtest: Backtest, trials: int, annual_variance: float
) -> Check:
    """Adds two corrections of the open result for all of a search's trials. They inform, and decide nothing."""
    sample, days = Sample.of(open_backtest.skill_returns), open_backtest.days_per_year
    p_value = 1 - deflated_sharpe(sample, trials, annual_variance / days)
    cut = haircut(sample, trials).sharpe * math.sqrt(days)
    note = (
        f"For comparison, on open bars the Harvey-Liu haircut for {trials:,} trials takes its skill Sharpe from "
        f"{open_backtest.skill_sharpe:.2f} to {cut:.2f}. The textbook deflation, which is far harsher since it puts "
        f"every difference between those trials down to luck, gives p = {p_value:.2g}."
    )
    figures = {"trials": trials, "all_trials_p_value": p_value, "haircut_sharpe": cut}
    return check.model_copy(update={"reason": f"{check.reason} {note}", "metrics": check.metrics | figures})
