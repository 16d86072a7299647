"""Which markets move together, and which move first. Only bars that have closed by `now` are read."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Market
from forven_core.markets.likeness import daily_closes
from swarm.signals.correlation import by_day, correlations

_MIN_RETURNS, _WINDOW, _MAX_LAG = 100, 2000, 3  # in steps
_FALSE_RATE = 0.01


class LeadLag(NamedTuple):
    """The follower tends to repeat `slope` of the leader's move, `lag` steps later."""

    leader: str
    follower: str
    lag: int
    step_seconds: int  # the longer of the two markets' bars
    slope: float
    p_value: float  # multiplied by the number of pairs and lags tried


def lead_lag_graph(markets: Iterable[Market], now: float) -> list[LeadLag]:
    """The strongest significant lag of each ordered pair, over the latest steps, surest first.

    A Granger regression: the follower's own past is held fixed, so markets that merely move together and
    trend do not pass. `_FALSE_RATE` bounds the chance of any false lead in the graph (Bonferroni).
    """
    leads, tried = [], 0
    for pair in combinations(markets, 2):
        coarse = max(pair, key=lambda market: market.bar_seconds)
        step = coarse.bar_seconds
        if not (closed := coarse.bars.count_before(int(now) - step + 1)):
            continue
        end = int(coarse.bars.timestamp[closed - 1]) + step
        moves = [aligned_returns(market, end, step, _WINDOW) for market in pair]
        for first, second in ((0, 1), (1, 0)):
            fits = _regression(moves[first], moves[second], _MAX_LAG)
            tried += len(fits)
            if fits:
                p_value, lag, slope = min(fits)
                leads.append(LeadLag(pair[first].name, pair[second].name, lag, step, slope, p_value))
    leads = [lead._replace(p_value=min(lead.p_value * tried, 1.0)) for lead in leads]
    return sorted((lead for lead in leads if lead.p_value < _FALSE_RATE), key=lambda lead: lead.p_value)


def aligned_returns(market: Market, end: int, step: int, count: int) -> Floats:
    """Log returns over the `count` steps up to `end`; NaN where no bar closes exactly at either edge."""
    if not len(market.bars):
        return np.full(count, np.nan)
    opens = end - step * np.arange(count, -1, -1) - market.bar_seconds
    rows = np.minimum(np.searchsorted(market.bars.timestamp, opens), len(market.bars) - 1)
    closes = market.bars.close[rows]
    return np.diff(np.log(np.where((market.bars.timestamp[rows] == opens) & (closes > 0), closes, np.nan)))


def daily_moves(market: Market, now: float, days: int) -> tuple[Floats, Floats]:
    """Stamps and log returns of the UTC days that had ended by `now`, going back at most `days`."""
    today = int(now // DAY_SECONDS) * DAY_SECONDS
    first = market.bars.count_before(today - (days + 1) * DAY_SECONDS)
    bars = market.bars[first : market.count_closed(today)]
    if not len(bars):
        return np.empty(0), np.empty(0)
    numbers, closes = daily_closes(Market(market.name, bars, market.bar_seconds))
    return numbers[1:] * DAY_SECONDS, np.diff(np.log(np.maximum(closes, 1e-9)))


def market_correlations(
    markets: Iterable[Market], now: float, days: int = 90
) -> dict[tuple[str, str], float]:
    """Of daily returns, for each pair with enough days in common: what `PheromoneField.link` takes."""
    moves = {market.name: daily_moves(market, now, days) for market in markets}
    table = correlations(by_day(list(moves.values()), now, days + 1))
    return {
        (first, second): float(table[row, column])
        for (row, first), (column, second) in combinations(enumerate(moves), 2)
        if np.isfinite(table[row, column])
    }


def _regression(leader: Floats, follower: Floats, max_lag: int) -> list[tuple[float, int, float]]:
    """The p-value, lag and slope of each of the leader's lags. Errors are HC3, since volatility clusters."""
    lagged = [moves[max_lag - lag : -lag] for moves in (leader, follower) for lag in range(1, max_lag + 1)]
    table = np.column_stack([*lagged, follower[max_lag:]])
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < _MIN_RETURNS:
        return []
    bound = 5 * np.abs(table).mean(axis=0)  # so that one crash cannot make a lead
    table = np.clip(table, -bound, bound)
    inputs, target = np.column_stack([table[:, :-1], np.ones(len(table))]), table[:, -1]
    solver = np.linalg.pinv(inputs.T @ inputs, rcond=1e-13, hermitian=True) @ inputs.T
    slopes = solver @ target
    leverage = np.einsum("ij,ji->i", inputs, solver)
    errors = np.sqrt(solver**2 @ ((target - inputs @ slopes) / np.maximum(1 - leverage, 1e-9)) ** 2)
    scores = np.abs(slopes) / np.maximum(errors, 1e-12)
    return [(math.erfc(scores[at] / math.sqrt(2)), at + 1, float(slopes[at])) for at in range(max_lag)]
