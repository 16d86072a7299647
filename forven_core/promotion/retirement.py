"""When a forward record ends trading: an edge that has decayed, or an agent that was not promoted in time."""

import math

from forven_core.config.research import ResearchConfig
from forven_core.store import ForwardRecord

MIN_DAYS, MIN_TRADES = 30, 20
ODDS = 20
_KEPT = 0.6  # of its Sharpe on open bars, which a sound strategy is expected to keep
_DEEPER = 1.5  # than its worst drawdown on open bars
SLOW_TRADER_GRACE = 3
TOO_FEW_TRADES = "Too few trades"


def needs_review(forward: ForwardRecord, settings: ResearchConfig) -> bool:
    """Whether it is past the floor or the ceiling at all."""
    return _below_floor(forward, settings) or abs(forward.max_drawdown) > settings.retire_drawdown


def decay_reason(
    forward: ForwardRecord, open_sharpe: float, open_drawdown: float, settings: ResearchConfig
) -> str | None:
    """Why it should retire, or None.

    The test of Sharpe is Wald's sequential one, of no edge against the expected edge. However often it is
    asked, it retires a strategy that has the expected edge at most one time in ODDS.
    """
    ceiling = max(settings.retire_drawdown, min(_DEEPER * open_drawdown, (1 + open_drawdown) / 2))
    if abs(forward.max_drawdown) > ceiling:
        return (
            f"Its forward drawdown of {abs(forward.max_drawdown):.0%} is over its ceiling of {ceiling:.0%}."
        )
    expected = max(1.0, _KEPT * open_sharpe)
    log_odds = forward.days / 365 * expected * (expected / 2 - forward.sharpe)
    if _below_floor(forward, settings) and log_odds > math.log(ODDS):
        return (
            f"Its forward Sharpe is {forward.sharpe:.2f} over {forward.days:.0f} days: "
            f"no edge is over {ODDS} times as likely as the {expected:.2f} expected."
        )
    return None


def _below_floor(forward: ForwardRecord, settings: ResearchConfig) -> bool:
    return (
        forward.days >= MIN_DAYS
        and forward.trades >= MIN_TRADES
        and forward.sharpe < settings.retire_below_sharpe
    )


def age_cull_reason(
    age_days: float, trades: int, promoted: bool, *, min_trades: int, age_cull_days: float = 30.0
) -> str | None:
    """Why an agent's time is up, or None. One still short of `min_trades` gets three times as long."""
    if promoted or age_days <= age_cull_days:
        return None
    if trades >= min_trades:
        return f"Not promoted after {age_days:.0f} days and {trades} trades; the limit is {age_cull_days:g} days."
    if age_days > SLOW_TRADER_GRACE * age_cull_days:
        return (
            f"{TOO_FEW_TRADES} after {age_days:.0f} days: {trades} of the {min_trades} that promotion needs."
        )
    return None
