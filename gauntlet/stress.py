"""Whether a strategy's drawdown is bearable: on the open bars, at twice the volatility, and in a crash."""

import math
from functools import partial

import numpy as np

from forven_core.evidence import Check, first_fault
from forven_core.markets.resampled import scaled_volatility, with_gap
from forven_core.strategies.language import Strategy
from gauntlet.checks import decided
from gauntlet.history import History, Record
from gauntlet.presets import Thresholds

CRASH = 0.2
_CRASHES = 5
_SIZES = (0.8, 0.65, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05)  # as shares of the strategy's own
_HEADROOM = 0.7  # of the drawdown limit, since later bars usually bring a deeper one


def stress(strategy: Strategy, history: History, record: Record, limits: Thresholds) -> list[Check]:
    """`record` is its run on `history`."""
    normal = normal_drawdown(record, limits)
    most = 1 - (1 - normal) ** limits.max_stress_ratio

    own, bearable = record.drawdown, limits.max_drawdown
    doubled = history.altered(partial(scaled_volatility, factor=2)).run(strategy).drawdown
    crashed = np.median([_crashed(history, record, part).run(strategy).drawdown for part in range(_CRASHES)])
    basis = f": twice the {normal:.1%} that is normal for its risk, compounded"
    return [
        _within("drawdown", own, bearable, "On open bars"),
        _within("doubled_volatility", doubled, most, "At twice the volatility", basis),
        _within(
            "crash", float(crashed), most, f"With a {CRASH:.0%} gap against its largest positions", basis
        ),
    ]


def _within(name: str, drawdown: float, limit: float, scenario: str, basis: str = "") -> Check:
    reason = f"{scenario} its drawdown is {drawdown:.1%}, and the limit is {limit:.1%}{basis}."
    if drawdown >= limit:
        reason += " Give it a smaller `size`, or let `forven gauntlet --tune` choose one."
    return decided(name, drawdown, limit, drawdown < limit, reason)


def normal_drawdown(record: Record, limits: Thresholds) -> float:
    """The drawdown to expect from returns as volatile as its own, but with no edge.

    Its own drawdown shrinks as its edge grows, and so would set the best rules the hardest test. A walk with no
    drift falls by sqrt(pi / 2) deviations of its whole length, on average. The floor is what a crash costs a
    position with no leverage, and the cap stops leverage from raising its own limit.
    """
    fall = math.sqrt(math.pi / 2 * len(record.returns)) * float(record.returns.std())
    return min(max(-math.expm1(-fall), CRASH), limits.max_drawdown)


def bearable_size(strategy: Strategy, history: History, limits: Thresholds) -> Strategy:
    """The largest smaller size that passes every stress with room to spare; the strategy itself if none does."""
    for share in _SIZES:
        smaller = strategy.scaled(share)
        record = history.run(smaller)
        if record.drawdown < _HEADROOM * limits.max_drawdown and not first_fault(
            stress(smaller, history, record, limits)
        ):
            return smaller
    return strategy


def _crashed(history: History, record: Record, part: int) -> History:
    """Each market gaps against the largest position in this part of the closes at which one is held."""
    markets = []
    for market, backtest in zip(history.markets, record.backtests, strict=True):
        held = backtest.exposure[:-1]
        if len(bars := np.flatnonzero(held)):  # a strategy that is never in at a close meets no gap
            parts = np.array_split(bars, min(_CRASHES, len(bars)))
            bars = parts[part % len(parts)]
            bar = int(bars[np.abs(held[bars]).argmax()])
            market = with_gap(market, bar + 1, -CRASH * np.sign(held[bar]))
        markets.append(market)
    return History(markets, history.costs)
