"""What a strategy holds from the next open, by the same simulator as its backtest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cpp_ext import _kernel
from forven_core.config import Costs
from forven_core.errors import ForvenError
from forven_core.markets.bars import COLUMNS, Bars, Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.panel import UNLISTED, Panel
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy


class Wanted(NamedTuple):
    """`weight` is signed. Of a short in a binary market, it is the value of the no shares."""

    market: Market
    weight: float
    stop: float | None = None
    target: float | None = None


def next_positions(strategy: Strategy, markets: Sequence[Market], costs: Costs) -> list[Wanted]:
    """One for each member, and for a hedge. The strategy is taken to have traded from the first bar."""
    if strategy.rests_quotes:
        raise ForvenError(
            "The strategy rests quotes, so what it will hold depends on their fills. Spawn an agent to run it."
        )
    listed = [
        status != UNLISTED and market.resolution is None
        for market, status in zip(markets, Panel(markets).status[-1], strict=True)
    ]
    find = _weights if strategy.holds_weights else _open_trades
    return find(strategy, markets, costs, listed)


def unit_value(market: Market, side: float) -> float:
    """Of one unit held on this side, at the last close."""
    close = float(market.bars.close[-1])
    return 1 - close if market.instrument is Instrument.BINARY and side < 0 else close


def _weights(strategy: Strategy, markets: Sequence[Market], costs: Costs, listed: list[bool]) -> list[Wanted]:
    held, due = History(markets, costs).next_weights(strategy)
    trades = np.abs(due - held) > (strategy.slots.get("buffer") or 0) * np.abs(
        due
    )  # never where nothing is due
    weights = np.where(trades, due, held).tolist()
    return [
        Wanted(each, weight if on else 0.0) for each, weight, on in zip(markets, weights, listed, strict=True)
    ]


def _open_trades(
    strategy: Strategy, markets: Sequence[Market], costs: Costs, listed: list[bool]
) -> list[Wanted]:
    """They are the trades that the end of the test closes, once it has one more bar at the last prices."""
    opens = max(each.close_time() for each in markets)
    extended = [
        _with_next_bar(each, opens, strategy.hedge) if on else each
        for each, on in zip(markets, listed, strict=True)
    ]
    result = History(extended, costs, pessimistic=False).run(strategy)
    if not (equity := float(result.equity[-2])):
        raise ForvenError(
            "The strategy loses its whole account on this history, so it holds nothing. See `forven backtest`."
        )
    trades = result.trades[
        (result.trades.exit_reason == _kernel.EXIT_REASONS.index("end")) & (result.trades.exit_time >= opens)
    ]
    wanted = [Wanted(each, 0.0) for each in markets]
    for row, member in enumerate(trades.member.tolist()):
        side, market = int(trades.side[row]), markets[member]
        levels = (
            float(each[row]) if 0 < each[row] < np.inf else None for each in (trades.stop, trades.target)
        )
        wanted[member] = Wanted(
            market, side * float(trades.quantity[row]) * unit_value(market, side) / equity, *levels
        )
    if not strategy.hedge:
        return wanted
    hedge, units = markets[0].others[strategy.hedge], float(trades.hedge_quantity.sum())
    return [*wanted, Wanted(hedge, units * unit_value(hedge, units) / equity)]


def _with_next_bar(market: Market, opens: int, hedge: str | None) -> Market:
    bars = market.bars
    row = (opens, *[bars.close[-1]] * 4, 0)
    longer = Bars(*(np.append(getattr(bars, name), value) for name, value in zip(COLUMNS, row, strict=True)))
    others = dict(market.others)
    if hedge in others:
        others[hedge] = _with_next_bar(others[hedge].before(opens), opens, None)
    return replace(market, bars=longer, others=others)
