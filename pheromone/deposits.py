"""What an agent deposits, from the bars it has just seen, its position and the trades it has closed."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Market
from pheromone.channels import HALF_LIFE_HOURS, PheromoneChannel

_USUAL_BARS = 480
_RECENT_BARS = 24
_HORIZON_BARS = 4
_TRADE_AMOUNT = 0.5  # for a trade that won or lost one ordinary day's move; twice that at most


class Conditions(NamedTuple):
    """A market's own conditions, which are the same for every agent in it."""

    levels: dict[PheromoneChannel, float]
    day_move: float  # the size of an ordinary day's
    bar_seconds: int


def conditions(market: Market) -> Conditions:
    """As of its last bar."""
    closes, volumes = market.bars.close[-_USUAL_BARS - 1 :], market.bars.volume[-_USUAL_BARS - 1 :]
    logs = np.log(np.maximum(closes, 1e-9))  # a binary market can close at zero
    moves = logs[1:] - logs[:-1]
    usual, levels = _typical(moves), {}
    if len(moves) >= 2 * _RECENT_BARS and usual:
        persistence = _persistence(moves)
        levels[PheromoneChannel.Volatility] = _typical(moves[-_RECENT_BARS:]) / usual - 1
        levels[PheromoneChannel.RegimeTrend] = persistence
        levels[PheromoneChannel.RegimeMR] = -persistence
        if volume := float(volumes.mean()):
            levels[PheromoneChannel.Liquidity] = float(volumes[-_RECENT_BARS:].mean()) / volume / 2
    return Conditions(levels, usual * math.sqrt(DAY_SECONDS / market.bar_seconds) or 0.01, market.bar_seconds)


def deposit_amounts(
    market: Conditions, new_bars: int, exposure: float, trade_returns: Iterable[float] = ()
) -> dict[PheromoneChannel, float]:
    """Amounts to deposit after `new_bars`, before weighting by fitness and reputation.

    `exposure` is the position's signed value over equity, and `trade_returns` the net returns of the trades
    just closed. A standing condition is a level from 0 to 1, and its amount replaces what evaporated during
    those bars, so the field settles at that level whether agents report hourly or weekly.
    """
    side = PheromoneChannel.Bullish if exposure > 0 else PheromoneChannel.Bearish
    levels = market.levels | dict.fromkeys((side, PheromoneChannel.Crowding), abs(exposure))
    hours = new_bars * market.bar_seconds / 3600
    amounts = {
        channel: min(level, 1.0) * (1 - 0.5 ** (hours / HALF_LIFE_HOURS[channel]))
        for channel, level in levels.items()
        if level > 0
    }
    for net_return in filter(None, trade_returns):
        channel = PheromoneChannel.Opportunity if net_return > 0 else PheromoneChannel.Toxicity
        size = min(abs(net_return) / market.day_move, 2.0)
        amounts[channel] = amounts.get(channel, 0.0) + _TRADE_AMOUNT * size
    return amounts


def _typical(moves: Floats) -> float:
    return math.sqrt(moves @ moves / len(moves)) if len(moves) else 0.0


def _persistence(moves: Floats) -> float:
    """Signed: the variance ratio's distance from 1, beyond one standard error of a random walk's, over three."""
    q = _HORIZON_BARS
    ratio = (_typical(np.convolve(moves, np.ones(q), "valid")) / _typical(moves)) ** 2 / q
    errors = (ratio - 1) / math.sqrt(2 * (2 * q - 1) * (q - 1) / (3 * q * len(moves)))
    return math.copysign(max(abs(errors) - 1, 0) / 3, errors)
