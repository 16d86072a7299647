"""How likely a strategy's ordinary drawdowns are to reach the kill switch."""

from collections.abc import Sequence
from itertools import pairwise

from forven_core.store import Store, StrategyRecord
from forven_core.store.roster import Roster

_LEAST_DAYS, _PATHS, _BLOCK_DAYS = 10, 2000, 5


def kill_switch_odds(store: Store, strategy: StrategyRecord, limit: float) -> float | None:
    """Within a year, in an account that holds nothing else. None if its agent has too few days to tell from."""
    from forven_core.store.books import Books  # which loads NumPy

    agents = (each for each in Roster(store).agents() if each.strategy_id == strategy.id)
    agent = next((each for each in agents if not (each.by_hand or each.kept_on_paper)), None)
    growth = [1.0, *(mark.growth for mark in Books(store).marks(agent.id))] if agent else []
    if len(growth) <= _LEAST_DAYS or min(growth) <= 0:
        return None
    returns = [after / before - 1 for before, after in pairwise(growth)]
    year = max(each.days_per_year for each in store.markets.list(strategy.markets))
    return drawdown_odds(returns, store.evidence.certified_sharpe(strategy.id) or 0.0, year, limit)


def drawdown_odds(returns: Sequence[float], sharpe: float, days_per_year: float, limit: float) -> float:
    """The share of years that fall by `limit` from a peak, drawn in blocks from these days.

    A short record's own mean says little, so the days are moved to have this Sharpe ratio.
    """
    import numpy as np

    days = np.array(returns)
    days += sharpe * days.std() / days_per_year**0.5 - days.mean()
    starts = np.random.default_rng(0).integers(
        len(days), size=(_PATHS, round(days_per_year / _BLOCK_DAYS), 1)
    )
    drawn = days[(starts + np.arange(_BLOCK_DAYS)).reshape(_PATHS, -1) % len(days)]
    equity = np.cumprod(1 + drawn, axis=1)
    lowest = (equity / np.maximum.accumulate(np.maximum(equity, 1), axis=1)).min(axis=1)
    return float(np.mean(lowest <= 1 - limit))
