"""The bid-ask spread that the bars show, and whether an edge survives paying it.

Prices that bounce between bid and ask look like a reversal, which nobody can trade. Two estimates are used,
each at its lower 95% confidence bound:

- EDGE (Ardia, Guidotti and Kroencke 2024), from opens, highs, lows and closes. It sees nothing where each open
  is a copy of the close before it.
- Roll's (1984), from closes alone, for just that case. It takes any true reversal for spread, and so runs several
  times too high. A rule is therefore charged only what it gained in the bar after its fills, where a bounce would be.

Smoothed prices have the opposite fault: they trail the market, which looks like momentum.
"""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs
from forven_core.evidence import Check
from forven_core.markets.bars import Floats, Market
from forven_core.strategies.history import legs
from gauntlet.checks import decided, undecided
from gauntlet.fills import MemberFills
from gauntlet.subject import Subject

_BLOCKS = 20
_STANDARD_ERRORS = 1.729  # Student's t at 95%, for that many blocks
_FEWEST_BARS = 10 * _BLOCKS
_DAILY_BIAS = (
    0.15  # of a bar's volatility. EDGE reads a half spread of about 0.1 into the most liquid daily bars.
)
_MEMBERS_MEASURED = 40
_MOST_CARRY_OVER = 0.15  # Averaging a random walk within each bar gives 0.25 (Working 1960).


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
            f"Spread failed: t{reason[1:]} If you know this market's slippage, give it with --slippage-bps. "
            f"The default, {costs.slippage_bps:g}, stands for not knowing, so give any other value."
        )
    return decided("spread", break_even_bps, least, passed, reason, half_spread_bps=half_bps)


def smoothed_prices(subject: Subject, break_even_bps: float) -> list[Check]:
    """A hold, if the edge rests on the bar after its fills in a market where each bar foretells the next."""
    markets, fills = subject.history.markets, subject.fills
    smoothed = [
        (carried, leg.name, fills.shares[member] * abs(_markout(leg, market, own)))
        for member, market in enumerate(markets)
        for leg in legs([market], subject.strategy.hedge)
        if (carried := carry_over(leg)) > _MOST_CARRY_OVER and len((own := fills.of(member)).bar)
    ]
    left_bps = break_even_bps - 1e4 * sum(gain for *_, gain in smoothed)
    least = subject.thresholds.min_cost_cover * fills.cost_bps
    if not left_bps <= least < break_even_bps:
        return []
    carried, name, _ = max(smoothed)
    reason = (
        f"On hold for smoothed prices: each bar of {name} foretells the next with a correlation of at least "
        f"{carried:.2f}, and the limit is {_MOST_CARRY_OVER}. Without the bar after each fill the rule breaks even at "
        f"{left_bps:.1f} bps a side, and {least:.1f} bps are needed. Heikin-Ashi bars, averages and stale quotes "
        "cannot be traded. Import traded prices with --replace."
    )
    return [undecided("smoothed_prices", reason, carried, _MOST_CARRY_OVER)]


def carry_over(market: Market) -> float:
    """The lower bound of the correlation between one bar's move from its open and the next one's."""
    moves = np.log(market.bars.close / market.bars.open)
    if len(moves) < _FEWEST_BARS:
        return 0.0
    blocks = [each - each.mean() for each in np.array_split(moves, _BLOCKS)]
    return _lower_bound(np.array([each[1:] @ each[:-1] / (each @ each or 1) for each in blocks]))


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
    if not (bounce := half_bounce(leg)):
        return half_spread(leg)
    # A rule can pick the widest bounces, such as stray prints, so it may gain all of the move that it fades.
    before, after = (_markout(leg, market, fills, bar) for bar in (-1, 0))
    return max(half_spread(leg), min(abs(after), max(2 * bounce, abs(before) * (before * after < 0))))


def _markout(leg: Market, market: Market, fills: MemberFills, later: int = 0) -> float:
    """The mean move of `leg` in the fills' favour, over the first whole bar after each, or so many bars later."""
    bars, values = leg.bars, fills.units * market.bars.close[fills.bar]
    time = market.bars.timestamp[fills.bar] + ~fills.at_open
    after = np.clip(np.searchsorted(bars.timestamp, time) + later, 0, len(bars) - 1)
    return float(values @ (bars.close[after] / bars.open[after] - 1) / np.abs(values).sum())


def _lower_root(squares: Floats) -> float:
    """From an estimate of the square in each block."""
    return float(np.sqrt(max(_lower_bound(squares), 0.0)))


def _lower_bound(estimates: Floats) -> float:
    return float(estimates.mean() - _STANDARD_ERRORS * estimates.std(ddof=1) / np.sqrt(len(estimates)))
