"""What an agent deposits, from the bars it has just seen, its position and the trades it has closed."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Market
from pheromone.channels import HALF_LIFE_HOURS, PheromoneChannel

_USUAL_BARS = 480
_RECENT_BARS = 24
_HORIZON_BARS = 4
_TRADE_AMOUNT = 0.5  # for a trade that won or lost one ordinary day's move; twice that at most


def scents(
    market: Market,
    new_bars: int,
    exposure: float,
    trade_returns: Iterable[float] = (),
    half_life_hours: Mapping[PheromoneChannel, float] = HALF_LIFE_HOURS,
) -> dict[PheromoneChannel, float]:
    """Amounts to deposit after the last `new_bars` of `market`, before weighting by fitness and reputation.

    `exposure` is the position's signed value over equity, and `trade_returns` the net returns of the trades
    just closed. A standing condition is a level from 0 to 1, and its amount replaces what evaporated during
    those bars, so the field settles at that level whether agents report hourly or weekly.
    """
    closes, volumes = market.bars.close[-_USUAL_BARS - 1 :], market.bars.volume[-_USUAL_BARS - 1 :]
    logs = np.log(np.maximum(closes, 1e-9))  # a binary market can close at zero
    moves = logs[1:] - logs[:-1]
    usual = _typical(moves)
    levels = {
        PheromoneChannel.Bullish: exposure,
        PheromoneChannel.Bearish: -exposure,
        PheromoneChannel.Crowding: abs(exposure),
    }
    if len(moves) >= 2 * _RECENT_BARS and usual:
        persistence = _persistence(moves)
        levels[PheromoneChannel.Volatility] = _typical(moves[-_RECENT_BARS:]) / usual - 1
        levels[PheromoneChannel.RegimeTrend] = persistence
        levels[PheromoneChannel.RegimeMR] = -persistence
        if volume := float(volumes.sum()) / len(volumes):
            levels[PheromoneChannel.Liquidity] = (
                float(volumes[-_RECENT_BARS:].sum()) / _RECENT_BARS / volume / 2
            )
    hours = new_bars * market.bar_seconds / 3600
    amounts = {
        channel: min(level, 1.0) * (1 - 0.5 ** (hours / half_life_hours[channel]))
        for channel, level in levels.items()
        if level > 0
    }
    day_move = usual * math.sqrt(DAY_SECONDS / market.bar_seconds) or 0.01
    for net_return in trade_returns:
        channel = PheromoneChannel.Opportunity if net_return > 0 else PheromoneChannel.Toxicity
        amounts[channel] = amounts.get(channel, 0.0) + _TRADE_AMOUNT * min(abs(net_return) / day_move, 2.0)
    return {channel: float(amount) for channel, amount in amounts.items() if amount > 0}


def _typical(moves: Floats) -> float:
    return math.sqrt(moves @ moves / len(moves)) if len(moves) else 0.0


def _persistence(moves: Floats) -> float:
    """Signed: the variance ratio's distance from 1, beyond one standard error of a random walk's, over three."""
    q = _HORIZON_BARS
    ratio = (_typical(np.convolve(moves, np.ones(q), "valid")) / _typical(moves)) ** 2 / q
    errors = (ratio - 1) / math.sqrt(2 * (2 * q - 1) * (q - 1) / (3 * q * len(moves)))
    return math.copysign(max(abs(errors) - 1, 0) / 3, errors)
