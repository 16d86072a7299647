"""The bid-ask spread that the bars show, and whether an edge survives paying it.

Prices that bounce between bid and ask look like a reversal, which nobody can trade. Two estimates are used,
each at its lower 95% confidence bound:

- EDGE (Ardia, Guidotti and Kroencke 2024), from opens, highs, lows and closes. It sees nothing where each open
  is a copy of the close before it.
- Roll's (1984), from closes alone, for just that case. It takes any true reversal for spread, and so runs several
  times too high. A rule is therefore charged only what it gained in the bar after its fills, where a bounce would be.
"""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs
from forven_core.evidence import Check
from forven_core.markets.bars import Floats, Market
from forven_core.strategies.history import legs
from gauntlet.checks import decided
from gauntlet.fills import MemberFills
from gauntlet.subject import Subject

_BLOCKS = 20
_STANDARD_ERRORS = 1.729  # Student's t at 95%, for that many blocks
_FEWEST_BARS = 10 * _BLOCKS
_DAILY_BIAS = (
    0.15  # of a bar's volatility. EDGE reads a half spread of about 0.1 into the most liquid daily bars.
)
_MEMBERS_MEASURED = 40


def spread_cost(subject: Subject, break_even_bps: float) -> Check:
    """`break_even_bps` is the cost a side that would leave the strategy no profit."""
    markets, costs, fills = subject.history.markets, subject.history.costs, subject.fills
    if costs.slippage_bps != Costs().slippage_bps:
        reason = f"The slippage was given as {costs.slippage_bps:g} bps, so no spread is estimated."
        return decided("spread", break_even_bps, 0, True, reason)
    shares = fills.shares * [market.terms.cost_bps is None for market in markets]
    if not shares.any():
        return decided(
            "spread", break_even_bps, 0, True, "Each member's cost was given, so no spread is estimated."
        )
    # Evenly spaced through the value traded, so that each member counts as much as it is traded.
    points = (np.arange(_MEMBERS_MEASURED) + 0.5) / _MEMBERS_MEASURED * shares.sum()
    members, counts = np.unique(np.searchsorted(np.cumsum(shares), points), return_counts=True)
    halves = [
        max(
            _half_spread_paid(leg, markets[each], fills.of(each))
            for leg in legs([markets[each]], subject.strategy.hedge)
        )
        for each in members
    ]
    half_bps = 1e4 * float(np.average(halves, weights=counts))
    if half_bps <= costs.slippage_bps:
        reason = f"The bars show no spread beyond the {costs.slippage_bps:g} bps of slippage that it pays."
        return decided("spread", break_even_bps, 0, True, reason, half_spread_bps=half_bps)
    least = subject.thresholds.min_cost_cover * (
        fills.cost_bps + float(shares.sum()) * (half_bps - costs.slippage_bps)
    )
    passed = break_even_bps > least
    reason = (
        f"The bars show a bid-ask spread that costs it {half_bps:.1f} bps a side. "
        f"It breaks even at {break_even_bps:.1f} bps a side, and with that spread {least:.1f} bps are needed."
    )
    if not passed:
        reason = (
            f"Spread failed: t{reason[1:]} If you know this market's slippage, give it with --slippage-bps."
        )
    return decided("spread", break_even_bps, least, passed, reason, half_spread_bps=half_bps)


def half_spread(market: Market) -> float:
    """EDGE's lower bound, as a fraction of the price."""
    from bidask import edge

    bars = market.bars
    blocks = np.array_split(np.array([bars.open, bars.high, bars.low, bars.close]), _BLOCKS, axis=1)
    halves = np.nan_to_num([edge(*block, sign=True) for block in blocks]) / 2
    bias = _DAILY_BIAS * np.diff(np.log(bars.close)).std() * (market.bar_seconds >= DAY_SECONDS)
    return _lower_root(halves * np.abs(halves) - bias**2)


def half_bounce(market: Market) -> float:
    """Roll's lower bound, as a fraction of the price. It is 0 where opens do not repeat closes."""
    bars = market.bars
    moves = np.diff(np.log(bars.close))
    moves -= moves.mean()
    half = _lower_root(np.array([each.mean() for each in np.array_split(-moves[1:] * moves[:-1], _BLOCKS)]))
    return half if np.median(np.abs(np.log(bars.open[1:] / bars.close[:-1]))) < half else 0.0


def _half_spread_paid(leg: Market, market: Market, fills: MemberFills) -> float:
    """`leg` is the market of these fills, or its hedge."""
    if len(leg.bars) < _FEWEST_BARS or not len(fills.bar):
        return 0.0
    # A rule can pick the widest bounces, so it may gain up to twice the usual one.
    bounce = half_bounce(leg)
    return max(half_spread(leg), bounce and min(2 * bounce, abs(_markout(leg, market, fills))))


def _markout(leg: Market, market: Market, fills: MemberFills) -> float:
    """The mean move of `leg` in the fills' favour, over the first whole bar after each."""
    bars, values = leg.bars, fills.units * market.bars.close[fills.bar]
    time = market.bars.timestamp[fills.bar] + ~fills.at_open
    after = np.minimum(np.searchsorted(bars.timestamp, time), len(bars) - 1)
    return float(values @ (bars.close[after] / bars.open[after] - 1) / np.abs(values).sum())


def _lower_root(squares: Floats) -> float:
    """From an estimate of the square in each block."""
    bound = squares.mean() - _STANDARD_ERRORS * squares.std(ddof=1) / np.sqrt(len(squares))
    return float(np.sqrt(max(bound, 0.0)))
