"""What a straddle market's quotes cost at each trade and roll. Long and short pay alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from forven_core.clock import YEAR_SECONDS
from forven_core.config import Costs
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.markets.joins import as_of
from forven_core.markets.panel import Panel
from forven_core.strategies.universe_tables import costs_in
from forven_core.strategies.weights import Statement

_COLUMNS = ("entry_cost", "exit_cost", "roll_cost", "roll_sides")


def straddle_rates(market: Market, costs: Costs, stamps: Ints) -> Floats:
    """Shaped (3, stamps), as shares of value: paid on what is opened, on what is closed, and on what is kept.

    Trades pay the fee and slippage as in any market, so only the last includes them.
    """
    if not market.instrument.is_straddle:
        return np.zeros((3, len(stamps)))
    own, columns = costs_in(market, costs), (market.columns[name] for name in _COLUMNS)
    entry, leave, roll, sides = np.nan_to_num([as_of(each.time, each.value, stamps) for each in columns])
    return np.array([entry, leave, roll + sides * (own.fee_bps + own.slippage_bps) / 1e4])


def at_mean_costs(market: Market, costs: Costs) -> Market:
    """A straddle with its mean spread and rolls as a member's terms, for simulators that read no quotes."""
    if not (market.instrument.is_straddle and len(stamps := market.bars.timestamp)):
        return market
    own, (entry, leave, roll) = costs_in(market, costs), straddle_rates(market, costs, stamps)
    bps = own.fee_bps + own.slippage_bps + 1e4 * float(np.mean(entry + leave)) / 2
    yearly = 1e4 * float(roll.sum()) * YEAR_SECONDS / (market.close_time() - int(stamps[0]))
    return replace(market, terms=market.terms._replace(cost_bps=bps, rolls_per_year=bps and yearly / bps / 2))


def spreads_paid(before: Any, after: Any, traded: Any, rates: Floats) -> tuple[Any, Any, Any]:
    """On what was opened, closed and kept, from the values held on each side of a close and the value traded."""
    kept = np.clip((abs(before) + abs(after) - traded) / 2, 0, np.minimum(abs(before), abs(after)))
    opened = abs(after) - kept
    return opened * rates[0], np.maximum(traded - opened, 0) * rates[1], kept * rates[2]


def charged(
    statement: Statement, markets: Sequence[Market], panel: Panel, start: int, costs: Costs, factor: float
) -> Statement:
    """A run at middle prices, less these costs. Each comes out of the whole account, so weights stay as they were."""
    each = [factor * straddle_rates(market, costs, market.bars.timestamp) for market in markets]
    # A member that is closed on a day when it has no bar pays its last spread.
    tables = enumerate((panel.standing, panel.standing, panel.on_bars))
    rates = np.nan_to_num([lay_out([own[kind] for own in each])[start:] for kind, lay_out in tables])
    equity, holdings, trades = statement.equity, statement.holdings, statement.trades
    opening = np.append(1.0, equity[:-1])
    closes = panel.standing(market.bars.close for market in markets)[start:]
    after = holdings.weights * equity[:, None]
    before = np.nan_to_num(np.vstack([0 * after[:1], after[:-1] * closes[1:] / closes[:-1]]))
    after[-1] = 0
    parts = np.array(spreads_paid(before, after, holdings.traded * opening[:, None], rates))
    shares = np.divide(parts, equity[:, None], out=np.zeros_like(parts), where=equity[:, None] > 0)
    left = np.cumprod(np.maximum(1 - shares.sum(axis=(0, 2)), 0))
    scale = np.append(1.0, left[:-1])
    money = parts.sum(axis=2) @ scale

    first, last = (
        panel.timestamp[start:].searchsorted(time) for time in (trades.entry_time, trades.exit_time)
    )
    member, gains = trades.member, before - np.vstack([0 * after[:1], after[:-1]])
    opened = parts[0] * scale[:, None]
    net, gross = ((gains - parts.sum(axis=0)) * scale[:, None]).cumsum(axis=0), gains.cumsum(axis=0)
    made = net[last, member] - net[first, member] - opened[first, member] + opened[last, member]
    # A trade that opens on the last bar closes there too, at its own cost and not that of the trade before it.
    brief = (
        (first == last) * 2 * trades.quantity * closes[last, member] * rates[1, last, member] * scale[last]
    )
    made += (last == len(equity) - 1) * (first < last) * np.bincount(member, brief)[member] - brief
    lost = gross[last, member] - gross[first, member] - made / np.maximum(scale[first], 1e-300)
    return statement._replace(
        equity=equity * left,
        holdings=replace(holdings, contributions=holdings.contributions - shares.sum(axis=(0, 1))),
        trades=replace(
            trades,
            entry_price=trades.entry_price * (1 + trades.side * rates[0, first, member]),
            exit_price=trades.exit_price * (1 - trades.side * rates[1, last, member]),
            net_return=trades.net_return - lost / opening[first],
        ),
        slippage=statement.slippage + float(money[0] + money[1]),
        holding_costs=statement.holding_costs + float(money[2]),
    )
