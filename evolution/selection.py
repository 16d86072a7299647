"""NSGA-II survival (Deb et al. 2002), with pymoo's sorting and crowding called on arrays."""

import numpy as np
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from forven_core.markets.bars import Floats, Ints
from forven_core.strategies.backtester import Scores

_SORTING = NonDominatedSorting()


def objectives(scores: Scores, bits: Floats) -> Floats:
    """Rows to minimise: skill Sharpe negated, drawdown, and the length of the description."""
    return np.column_stack([-scores["skill_sharpe"], scores["daily_drawdown"], bits])


def survivors(points: Floats, count: int, *, first_front_only: bool = False) -> Ints:
    """Up to `count` row numbers: whole fronts, best first, then the least crowded of the front that overflows."""
    chosen = [np.empty(0, np.int64)]
    for front in _SORTING.do(points, n_stop_if_ranked=1 if first_front_only else count):
        if len(front) > count:
            front = front[np.argsort(-calc_crowding_distance(points[front]), kind="stable")[:count]]
        chosen.append(front)
        count -= len(front)
    return np.concatenate(chosen)
