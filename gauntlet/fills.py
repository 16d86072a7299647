"""What a backtest bought and sold in each member, whichever kind of rule it ran."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cpp_ext import _kernel
from forven_core.markets.bars import Floats, Ints
from forven_core.strategies.history import History
from forven_core.strategies.result import Backtest
from forven_core.strategies.universe_tables import costs_in

_QUOTE = _kernel.EXIT_REASONS.index("quote")
_AT_THE_OPEN = [_kernel.EXIT_REASONS.index(each) for each in ("signal", "reverse", "max_bars")]


class MemberFills(NamedTuple):
    bar: Ints  # among the member's own
    units: Floats  # for an equity of 1, and below 0 for a sale
    at_open: NDArray[np.bool_]


class Fills:
    def __init__(self, history: History, backtest: Backtest) -> None:
        self._history, self._backtest = history, backtest

    @cached_property
    def shares(self) -> Floats:
        """Each member's part of the value traded. They are equal if nothing was."""
        traded = self._backtest.holdings.traded.sum(axis=0, dtype=np.float64) + 1e-300
        return np.asarray(traded / traded.sum())

    @cached_property
    def cost_bps(self) -> float:
        """The mean fee and slippage a side."""
        own = [costs_in(market, self._history.costs) for market in self._history.markets]
        return round(float(self.shares @ [each.fee_bps + each.slippage_bps for each in own]), 9)

    def of(self, member: int) -> MemberFills:
        fills = self._of_weights(member) if self._backtest.holds_weights else self._of_trades(member)
        real = fills.units != 0
        return MemberFills(fills.bar[real], fills.units[real], fills.at_open[real])

    def _of_weights(self, member: int) -> MemberFills:
        backtest, market, panel = self._backtest, self._history.markets[member], self._history.tables.panel
        rows = panel.rows[member] - (len(panel) - len(backtest.equity))
        bar = np.flatnonzero(rows >= 0)
        rows, close = rows[bar], market.bars.close[bar]
        held = backtest.holdings.weights[rows, member] * backtest.equity[rows] / close
        units = np.sign(np.diff(held, prepend=0)) * backtest.holdings.traded[rows, member] / close
        return MemberFills(bar, units, np.full(len(bar), not market.closes_only))

    def _of_trades(self, member: int) -> MemberFills:
        backtest, market = self._backtest, self._history.markets[member]
        trades = backtest.trades[self._trade_rows[member]]
        entries = np.searchsorted(backtest.timestamp, trades.entry_time)
        units = trades.side * trades.quantity / np.maximum(backtest.equity[np.maximum(entries - 1, 0)], 1e-12)
        times = np.append(trades.entry_time, trades.exit_time)
        at_open = np.append(trades.exit_reason != _QUOTE, np.isin(trades.exit_reason, _AT_THE_OPEN))
        return MemberFills(
            np.searchsorted(market.bars.timestamp, times, "right") - 1,
            np.append(units, -units),
            at_open & (not market.closes_only),
        )

    @cached_property
    def _trade_rows(self) -> list[Ints]:
        members = self._backtest.trades.member
        ends = np.cumsum(np.bincount(members, minlength=len(self._history.markets)))
        return np.split(np.argsort(members, kind="stable"), ends[:-1])
