"""Runs weight rules, on a universe or on one market."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cpp_ext import _kernel
from forven_core.config import Costs
from forven_core.errors import DataError
from forven_core.markets.bars import Floats, Ints
from forven_core.markets.instrument import Instrument
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.result import Holdings, Trades, returns_of
from forven_core.strategies.universe_tables import UniverseTables, too_large

_BATCH = 8  # rules run together share their common parts, but more would push each other out of the cache
_BASKET_SCALE = 1e-4  # so small that no bad price can ruin it
_RISK_DAYS = 60


class Marks(NamedTuple):
    """The fields of `AccountMark` in cpp_ext/src/weights.hpp, each shaped (rules, marks)."""

    equity: Floats
    turnover: Floats
    costs: Floats
    net: Floats
    gross: Floats


class Statement(NamedTuple):
    """One run of an account, a row at a time. Money is in starting equities."""

    equity: Floats
    exposure: Floats
    holdings: Holdings
    trades: Trades
    fees: float
    slippage: float
    funding: float
    holding_costs: float


class Days(NamedTuple):
    """Each shaped (rules, days)."""

    returns: Floats
    exposure: Floats

    @classmethod
    def of(cls, marks: Marks) -> "Days":
        return cls(returns_of(marks.equity), marks.net)


class WeightSimulator:
    """Trading starts flat at row `start`. The account also runs through the rows before it, from which its usual
    exposure and its volatility are known."""

    def __init__(self, tables: UniverseTables, costs: Costs, start: int = 0) -> None:
        self._tables, self._panel, self._costs, self._start = tables, tables.panel, costs, start
        if binary := next((each for each in tables.markets if each.instrument is Instrument.BINARY), None):
            raise DataError(
                f"{binary.name} is a binary market, which a weight rule cannot trade. Use entries and exits."
            )

    def days(self, strategies: Sequence[Strategy], cost_factor: float = 1.0) -> tuple[Days, Days]:
        """The days before `start`, and those from it."""
        before, after = self.marks(strategies, cost_factor)
        return Days.of(before), Days.of(after)

    def marks(self, strategies: Sequence[Strategy], cost_factor: float = 1.0) -> tuple[Marks, Marks]:
        """At the end of each of those days."""
        start, before, after = self._start, [], []
        for first in range(0, len(strategies), _BATCH):
            portfolio, given = self._open(strategies[first : first + _BATCH], cost_factor, ledger=False)
            before.append(self._warm(portfolio, given))
            after.append(
                self._advance(portfolio, given, slice(start, None), self._panel.day_ends(start), True)[0]
            )
        return Marks(*np.hstack(before)), Marks(*np.hstack(after))

    def run(
        self, strategy: Strategy, cost_factor: float = 1.0, at_once: bool = True
    ) -> tuple[Days, Statement]:
        """The days before `start`, and the run from it. Without `at_once`, rows are fed singly, as to an agent."""
        portfolio, given = self._open([strategy], cost_factor, ledger=True)
        before, count = self._warm(portfolio, given), len(self._panel)
        step = count if at_once else 1
        parts = [
            self._advance(portfolio, given, slice(row, row + step), None, row + step >= count)
            for row in range(self._start, count, step)
        ]
        marks = Marks(*np.concatenate([each[0] for each in parts], axis=2))
        _, weights, traded = parts[0]
        if not at_once:
            weights, traded = (
                np.concatenate([each[1] for each in parts]),
                np.concatenate([each[2] for each in parts]),
            )
        totals, trips = portfolio.take_ledger()
        markets, slippage = self._tables.markets, self._tables.member_costs(self._costs, cost_factor)[1]
        slipped = float(totals["traded"] @ slippage)
        return Days.of(Marks(*before)), Statement(
            equity=marks.equity[0],
            exposure=marks.net[0],
            holdings=Holdings(
                [each.name for each in markets],
                [each.terms.group for each in markets],
                weights,
                traded,
                totals["contribution"],
            ),
            trades=self._trades(trips, slippage, marks.equity[0]),
            fees=float(totals["costs"].sum()) - slipped,
            slippage=slipped,
            funding=float(totals["funding"].sum()),
            holding_costs=float(totals["upkeep"].sum()),
        )

    def next_weights(self, strategy: Strategy) -> tuple[Floats, Floats]:
        """At the last close, for each member: the weight held, and that due at its next open, or NaN if none is."""
        portfolio, given = self._open([strategy], 1.0, ledger=False)
        self._warm(portfolio, given)
        self._advance(portfolio, given, slice(self._start, None), self._panel.day_ends(self._start), False)
        return portfolio.weights()

    @cached_property
    def basket(self) -> tuple[Floats, Floats]:
        """Daily returns of holding all members at equal risk: before `start`, and from it."""
        bars_a_day = len(self._panel) / np.count_nonzero(self._panel.day_ends())
        window = int(np.clip(_RISK_DAYS * bars_a_day, 10, 2000))
        # Quicker to start than a window, and not misled by a price that has stood still.
        rule = parse(
            f"squares = roc(close, 1) * roc(close, 1)\nusual = average(squares) + 0 * lag(close, 10)\n"
            f"risk = sqrt(max(or_else(ema(squares, {window}), usual), 0.1 * usual) * {bars_a_day})\n"
            f"weight = {0.01 * _BASKET_SCALE} / risk / members()"
        )
        before, after = (days.returns[0] / _BASKET_SCALE for days in self.days([rule], cost_factor=0))
        return before, after

    def _open(
        self, strategies: Sequence[Strategy], cost_factor: float, ledger: bool
    ) -> tuple[_kernel.Portfolio, Mapping[int, Floats]]:
        programs = [each.program for each in strategies]
        given = self._tables.given(programs, {each for strategy in strategies for each in strategy.inputs})
        costs = self._tables.member_costs(self._costs, cost_factor).ravel()
        with too_large():
            return _kernel.Portfolio(programs, list(given), self._panel.groups, costs, ledger), given

    def _warm(self, portfolio: _kernel.Portfolio, given: Mapping[int, Floats]) -> Floats:
        marks = self._advance(
            portfolio, given, slice(self._start), self._panel.day_ends(0, self._start), False
        )[0]
        portfolio.restart()
        return marks

    def _advance(
        self,
        portfolio: _kernel.Portfolio,
        given: Mapping[int, Floats],
        rows: slice,
        marked: NDArray[np.bool_] | None,
        finish: bool,
    ) -> tuple[Floats, NDArray[np.float32], NDArray[np.float32]]:
        years = self._panel.years[rows]
        moves, tables = ([table[rows] for table in each] for each in (self._tables.moves, given.values()))
        return portfolio.advance(
            moves, years, np.ones(len(years), bool) if marked is None else marked, tables, finish
        )

    def _trades(self, trips: NDArray[Any], slippage: Floats, equity: Floats) -> Trades:
        member, side, ended = (
            trips["member"].astype(np.int64),
            trips["side"].astype(np.int64),
            trips["reason"] == _END,
        )
        entry, leave = np.empty((2, len(trips)))
        order = np.argsort(member, kind="stable")
        bounds = np.searchsorted(member[order], np.arange(len(self._panel.markets) + 1))
        for number, (market, rows) in enumerate(zip(self._panel.markets, self._panel.rows, strict=True)):
            own, bars = order[bounds[number] : bounds[number + 1]], market.bars
            opens = bars.close if market.closes_only else bars.open
            first, last = (
                np.searchsorted(rows, trips[name][own], "right") - 1 for name in ("entry_row", "exit_row")
            )
            entry[own], leave[own] = opens[first], np.where(ended[own], bars.close[last], opens[last])
        ruined = ended & (equity[trips["exit_row"] - self._start] == 0)
        stamps: Ints = self._panel.timestamp
        return Trades(
            side=side,
            entry_time=stamps[trips["entry_row"]],
            entry_price=entry * (1 + side * slippage[member]),
            exit_time=stamps[trips["exit_row"]],
            exit_price=leave * (1 - side * slippage[member]),
            exit_reason=np.where(ruined, _RUIN, trips["reason"]),
            quantity=trips["entry_value"] / entry,
            net_return=trips["net_return"],
            member=member,
            stop=np.broadcast_to(np.inf, len(trips)),
            target=np.broadcast_to(np.inf, len(trips)),
            hedge_quantity=np.broadcast_to(0.0, len(trips)),
        )


_END, _RUIN = map(_kernel.EXIT_REASONS.index, ("end", "ruin"))
