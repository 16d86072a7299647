"""Whether a strategy's drawdown is bearable: on the open bars, at twice the volatility, and in a crash."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from forven_core.evidence import Check, first_fault
from forven_core.markets.bars import Floats
from forven_core.markets.panel import UNLISTED
from forven_core.markets.resampled import scaled_volatility, with_gap
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import Backtest
from gauntlet.checks import decided
from gauntlet.presets import Thresholds

CRASH = 0.2
_CRASHES = 5
_WORST_GAP = 0.9
_FEWEST_BARS = 20  # for a volatility
_SIZES = (0.8, 0.65, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05)  # as shares of the strategy's own
_HEADROOM = 0.7  # of the drawdown limit, since later bars usually bring a deeper one


def stress(strategy: Strategy, history: History, backtest: Backtest, limits: Thresholds) -> list[Check]:
    """`backtest` is its run on `history`."""
    normal = normal_drawdown(backtest, limits)
    most = 1 - (1 - normal) ** limits.max_stress_ratio

    own, bearable = backtest.max_drawdown, limits.max_drawdown
    doubled = history.altered(partial(scaled_volatility, factor=2)).run(strategy).max_drawdown
    crashed = np.median([each.run(strategy).max_drawdown for each in crashes(history, backtest)])
    basis = f": twice the {normal:.1%} that is normal for its risk, compounded"
    scale = "target_volatility" if strategy.holds_weights else "size"
    advice = (
        " Make the weights smaller."
        if strategy.pushed
        else f" Give it a smaller `{scale}`, or let `forven gauntlet --tune` choose one."
    )

    def within(name: str, drawdown: float, limit: float, scenario: str, basis: str = "") -> Check:
        reason = f"{scenario} its drawdown is {drawdown:.1%}, and the limit is {limit:.1%}{basis}."
        if drawdown >= limit:
            reason += advice
        return decided(name, drawdown, limit, drawdown < limit, reason)

    crash = (
        "its largest positions"
        if len(history.markets) == 1
        else "it in a typical member, and in all at once,"
    )
    return [
        within("drawdown", own, bearable, "On open bars"),
        within("doubled_volatility", doubled, most, "At twice the volatility", basis),
        within("crash", float(crashed), most, f"With a {CRASH:.0%} gap against {crash}", basis),
    ]


def normal_drawdown(backtest: Backtest, limits: Thresholds) -> float:
    """The drawdown to expect from returns as volatile as its own, but with no edge.

    Its own drawdown shrinks as its edge grows, and so would set the best rules the hardest test. A walk with no
    drift falls by sqrt(pi / 2) deviations of its whole length, on average. The floor is what a crash costs a
    position with no leverage, and the cap stops leverage from raising its own limit.
    """
    fall = math.sqrt(math.pi / 2 * len(backtest.daily_returns)) * float(backtest.daily_returns.std())
    return min(max(-math.expm1(-fall), CRASH), limits.max_drawdown)


def bearable_size(strategy: Strategy, history: History, limits: Thresholds) -> Strategy:
    """The largest smaller size that passes every stress with room to spare; the strategy itself if none does."""
    for share in _SIZES:
        smaller = strategy.scaled(share)
        backtest = history.run(smaller)
        if backtest.max_drawdown < _HEADROOM * limits.max_drawdown and not first_fault(
            stress(smaller, history, backtest, limits)
        ):
            return smaller
    return strategy


def crashes(history: History, backtest: Backtest) -> Iterator[History]:
    """Histories with one crash each, placed at the greatest exposure in each part of the closes with a position.

    All members gap together, against the account: a typical one by `CRASH`, and the others in proportion to their
    volatility over the year before.
    """
    panel, sizes = history.tables.panel, _relative_volatility(history)[-len(backtest.equity) :]
    held = np.einsum("ij,ij->i", backtest.holdings.weights, sizes)[:-1]
    rows = np.flatnonzero(held)
    if not len(rows):  # A strategy that is never in at a close meets no gap.
        yield history
        return
    for part in np.array_split(rows, min(_CRASHES, len(rows))):
        row = part[np.abs(held[part]).argmax()]
        moves = -np.sign(held[row]) * np.minimum(CRASH * sizes[row], _WORST_GAP)
        nexts = (int(np.searchsorted(own, row + len(panel) - len(sizes), "right")) for own in panel.rows)
        markets = [
            with_gap(market, bar, float(move)) if move and bar < len(market.bars) else market
            for market, bar, move in zip(history.markets, nexts, moves, strict=True)
        ]
        yield History(markets, history.costs, history.since)


def _relative_volatility(history: History) -> Floats:
    """Shaped (rows, members): over the median member's. It is 1 until it is known, and 0 for one that is not listed."""
    panel = history.tables.panel
    listed = panel.status != UNLISTED
    year = max(1, round(len(panel) / panel.years.sum()))
    squares, counts = (
        np.cumsum(each, axis=0, dtype=np.float64) for each in (history.tables.returns**2, listed)
    )
    for sums in (squares, counts):
        sums[year:] = sums[year:] - sums[:-year]
    known = listed & (squares > 0) & (counts >= min(_FEWEST_BARS, year))
    variance = np.divide(squares, counts, out=np.full_like(squares, np.inf), where=known)
    middle = np.maximum(known.sum(axis=1, keepdims=True) - 1, 0) // 2
    typical = np.take_along_axis(np.sort(variance, axis=1), middle, axis=1)
    relative: Floats = np.divide(variance, typical, out=listed.astype(np.float64), where=known)
    return np.sqrt(relative)
