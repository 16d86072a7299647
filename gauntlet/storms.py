"""The strategy re-run through worse weather than its open bars had."""

from functools import partial

import numpy as np

from forven_core.markets.resampled import scaled_volatility, with_gap
from forven_core.strategies.language import Strategy
from gauntlet.history import History, Record

CRASH = 0.2
_PLACEMENTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # of the way through the bars on which it holds a position


class Storms:
    """Its drawdowns at twice the volatility, and with a gap against it. `record` is its run on `history`."""

    def __init__(self, strategy: Strategy, history: History, record: Record) -> None:
        self.stormy = history.altered(partial(scaled_volatility, factor=2)).run(strategy).drawdown
        crashes = (_crashed(history, record, share) for share in _PLACEMENTS)
        self.crashed = float(np.median([each.run(strategy).drawdown for each in crashes]))


def _crashed(history: History, record: Record, share: float) -> History:
    """Each market gaps just after a close at which the strategy holds a position in it."""
    markets = []
    for market, backtest in zip(history.markets, record.backtests, strict=True):
        held = backtest.exposure[:-1]
        if len(bars := np.flatnonzero(held)):  # a strategy that is never in at a close meets no gap
            bar = int(bars[int(share * len(bars))])
            market = with_gap(market, bar + 1, -CRASH * np.sign(held[bar]))
        markets.append(market)
    return History(markets, history.costs)
