"""Whether a strategy's drawdown is bearable: on the open bars, at twice the volatility, and in a crash."""

from functools import partial

import numpy as np

from forven_core.evidence import Check
from forven_core.markets.resampled import scaled_volatility, with_gap
from forven_core.strategies.language import Strategy
from gauntlet.checks import decided
from gauntlet.history import History, Record
from gauntlet.presets import Thresholds

CRASH = 0.2
_PLACEMENTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # of the way through the bars on which it holds a position


def stress(strategy: Strategy, history: History, record: Record, limits: Thresholds) -> list[Check]:
    """`record` is its run on `history`."""
    normal = record.drawdown
    doubled = history.altered(partial(scaled_volatility, factor=2)).run(strategy).drawdown
    crashed = float(
        np.median([_crashed(history, record, share).run(strategy).drawdown for share in _PLACEMENTS])
    )
    most = limits.max_stress_ratio * normal

    def against_normal(name: str, drawdown: float, scenario: str) -> Check:
        reason = f"{scenario} its drawdown is {drawdown:.1%}, against {normal:.1%} normally."
        return decided(name, drawdown, most, drawdown < most, reason)

    return [
        decided(
            "drawdown",
            normal,
            limits.max_drawdown,
            normal < limits.max_drawdown,
            f"Its deepest drawdown on open bars is {normal:.1%}.",
        ),
        against_normal("doubled_volatility", doubled, "At twice the volatility"),
        against_normal("crash", crashed, f"With a {CRASH:.0%} gap against an open position"),
    ]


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
