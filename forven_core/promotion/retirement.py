"""When a forward record ends trading: an edge that has decayed, or an agent that was not promoted in time."""

import math
from typing import TYPE_CHECKING

from forven_core.config.research import ResearchConfig
from forven_core.store import ForwardRecord

if TYPE_CHECKING:
    from forven_core.markets.bars import Floats

ODDS = 40
_DEEPER = 1.5  # than its worst drawdown on open bars
SLOW_TRADER_GRACE = 3
TOO_FEW_TRADES = "Too few trades"


def needs_review(forward: ForwardRecord, settings: ResearchConfig) -> bool:
    """Whether its drawdown could be past its ceiling."""
    return abs(forward.max_drawdown) > settings.retire_drawdown


def drawdown_reason(forward: ForwardRecord, open_drawdown: float, settings: ResearchConfig) -> str | None:
    """Why it should retire, or None."""
    ceiling = max(settings.retire_drawdown, min(_DEEPER * open_drawdown, (1 + open_drawdown) / 2))
    if abs(forward.max_drawdown) > ceiling:
        return (
            f"Its forward drawdown of {abs(forward.max_drawdown):.0%} is over its ceiling of {ceiling:.0%}."
        )
    return None


def decay_reason(skill_returns: "Floats", sharpe: float, days_per_year: float) -> str | None:
    """Why these daily returns show that an edge of this Sharpe ratio has gone, or None. It may be asked daily.

    It is Wald's sequential test of no edge against that one. It starts again whenever the evidence favours the edge
    (Page 1954), so that good years do not hide a later death.
    """
    if not (size := math.sqrt(skill_returns @ skill_returns / max(len(skill_returns), 1))):
        return None
    daily = sharpe / math.sqrt(days_per_year)
    log_odds = (daily * (daily / 2 - skill_returns[::-1] / size)).cumsum()  # over the last day, two days, ...
    if log_odds.max() <= math.log(ODDS):
        return None
    return (
        f"Over its last {log_odds.argmax() + 1:,} days, no edge is more than {ODDS} times as likely as "
        f"its certified Sharpe of {sharpe:.2f}."
    )


def age_cull_reason(
    age_days: float,
    trades: int,
    promoted: bool,
    *,
    min_trades: int,
    age_cull_days: float = 30.0,
    results: str = "trades",
) -> str | None:
    """Why an agent's time is up, or None. One still short of `min_trades` gets three times as long."""
    if promoted or age_days <= age_cull_days:
        return None
    if trades >= min_trades:
        return f"Not promoted after {age_days:.0f} days and {trades} {results}; the limit is {age_cull_days:g} days."
    if age_days > SLOW_TRADER_GRACE * age_cull_days:
        return (
            f"{TOO_FEW_TRADES} after {age_days:.0f} days: {trades} of the {min_trades} that promotion needs."
        )
    return None
