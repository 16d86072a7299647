"""Rules that are legal, and seldom what their author meant."""

from collections.abc import Sequence

import numpy as np

from forven_core.clock import iso
from forven_core.markets.bars import Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import SUSPICIOUS_RATIO
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.strategies.code import longest_lookback
from forven_core.strategies.inputs import longer_market
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import Backtest, Trades

_DISTANCES = ("stop_loss", "take_profit", "trailing_stop")
_NEAR = 0.01  # of the price


def likely_mistakes(
    strategy: Strategy, trades: Trades | None = None, market: Market | None = None
) -> list[str]:
    """A sentence or two for each. The trades give the price against which a fixed distance is judged."""
    return [*_endless(strategy), *_near(strategy, trades), *(_unfilled(strategy, market) if market else ())]


def held_through_jumps(markets: Sequence[Market], result: Backtest) -> list[str]:
    """Says so if it earned or lost a gap as large as a split's, and names the largest."""
    found = []
    for market, held in zip(markets, result.holdings.weights.T, strict=True):
        bars = market.bars
        gaps = np.abs(np.log((bars.close if market.closes_only else bars.open)[1:] / bars.close[:-1]))
        for row in np.flatnonzero(
            (gaps >= np.log(SUSPICIOUS_RATIO)) & (market.instrument is not Instrument.BINARY)
        ).tolist():
            before = int(np.searchsorted(result.timestamp, bars.timestamp[row + 1])) - 1
            if before >= 0 and held[before]:
                found.append((gaps[row], market, row + 1))
    if not found:
        return []
    gap, market, row = max(found, key=lambda each: each[0])
    return [
        f"It held through {len(found):,} very large gap{'s' * (len(found) > 1)} in price, taken as real. "
        f"The largest is {np.exp(gap):,.1f}-fold, in {market.name} on {iso(market.bars.timestamp[row])[:10]}. "
        "If that is a split, import adjusted prices."
    ]


def _unfilled(strategy: Strategy, market: Market) -> list[str]:
    programs = [(strategy.program, len(market.bars), "bars")]
    for each in strategy.inputs:
        if each.inner:
            longer = longer_market(market, timeframe_seconds(each.name))
            programs.append((each.inner.instructions, len(longer.bars), f"bars of {each.name}"))
    return sorted(
        {
            f"A {needed:,}-bar window never fills on {count:,} {unit}, so a condition that reads it is never true. "
            "Give more bars, or shorten the window."
            for program, count, unit in programs
            if (needed := longest_lookback(program)) > count
        }
    )


def _endless(strategy: Strategy) -> list[str]:
    return [
        f"Nothing closes a {side} position, so the first is held to the end. To hold only while the entry "
        f"is true, add the line `{side}_exit = not {side}_entry`."
        for side, other in (("long", "short"), ("short", "long"))
        if f"{side}_entry" in strategy.slots
        and not strategy.slots.keys() & {f"{side}_exit", f"{other}_entry", "max_bars", *_DISTANCES}
    ]


def _near(strategy: Strategy, trades: Trades | None) -> list[str]:
    fixed = {name: value for name in _DISTANCES if (value := strategy.slots.get(name))}
    price = float(np.median(trades.entry_price)) if fixed and trades else 0.0
    return [
        f"{name} is a distance in price, so {value:g} is {100 * value / price:.2g}% of a typical entry. "
        f"For a share of the price, write `{name} = {value if value < 1 else value / 100:g} * close`."
        for name, value in fixed.items()
        if value < _NEAR * price
    ]
