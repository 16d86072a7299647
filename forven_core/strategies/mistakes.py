"""Rules that are legal, and seldom what their author meant."""

import numpy as np

from forven_core.markets.bars import Market
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.strategies.code import longest_lookback
from forven_core.strategies.inputs import longer_market
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import Trades

_DISTANCES = ("stop_loss", "take_profit", "trailing_stop")
_NEAR = 0.01  # of the price


def likely_mistakes(
    strategy: Strategy, trades: Trades | None = None, market: Market | None = None
) -> list[str]:
    """A sentence or two for each. The trades give the price against which a fixed distance is judged."""
    return [*_endless(strategy), *_near(strategy, trades), *(_unfilled(strategy, market) if market else ())]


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
