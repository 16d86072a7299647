"""The quick screen: cheap reasons to drop a candidate, from one backtest on open bars."""

import numpy as np

from forven_core.evidence import Check
from gauntlet.history import Record

MIN_TRADES = 30
MAX_PLAUSIBLE_SHARPE = 15.0
_LUCKY_DAYS_SHARE = 0.005


def quick_screen(record: Record) -> list[Check]:
    trades = _trades(record)
    return [trades, _plausible(record), _overfit(record)] if trades.passed else [trades]


def _trades(record: Record) -> Check:
    enough = record.trades >= MIN_TRADES
    reason = f"It made {record.trades:,} trades on open bars" + (
        "." if enough else ", too few to measure an edge."
    )
    return Check(
        name="enough_trades", value=record.trades, threshold=MIN_TRADES, passed=enough, reason=reason
    )


def _plausible(record: Record) -> Check:
    ratio = record.annual(record.returns)
    plausible = ratio < MAX_PLAUSIBLE_SHARPE
    reason = f"A Sharpe of {ratio:.2f} " + (
        "is within what markets allow."
        if plausible
        else "points to bad prices or missing costs, not to an edge."
    )
    return Check(
        name="plausible", value=ratio, threshold=MAX_PLAUSIBLE_SHARPE, passed=plausible, reason=reason
    )


def _overfit(record: Record) -> Check:
    """A fitted rule's result tends to rest on one stretch of history, or on a handful of days."""
    halves = [record.annual(half) for half in np.array_split(record.skill, 2)]
    lucky = max(1, round(_LUCKY_DAYS_SHARE * len(record.skill)))
    trimmed = record.annual(np.sort(record.skill)[:-lucky])
    weakest = min(*halves, trimmed)
    figures = (
        f"{halves[0]:.2f} and {halves[1]:.2f} in the two halves of the open bars, "
        f"and {trimmed:.2f} without its best {lucky} days"
    )
    return Check(
        name="not_overfit",
        value=weakest,
        threshold=0,
        passed=weakest > 0,
        reason=f"Skill Sharpe is {figures}"
        + ("." if weakest > 0 else ", so any result rests on too little."),
        metrics={"first_half": halves[0], "second_half": halves[1], "without_best_days": trimmed},
    )
