"""Runs a rule of entries and exits, or of quotes, on each member of a universe, all in one account.

Each member is backtested by itself at a size too small to ruin it. Its trades are then staked, each at its entry,
with an equal share of the account among the members listed.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cpp_ext import _kernel
from forven_core.clock import YEAR_SECONDS
from forven_core.config import Costs
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.markets.instrument import Instrument
from forven_core.strategies.backtester import Backtester, value_traded
from forven_core.strategies.code import Code, apply, constant, input_key, read_input, store
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import Holdings, Trades
from forven_core.strategies.universe_tables import UniverseTables, costs_in
from forven_core.strategies.weights import Statement

SMALL = 2.0**-12
_PAID = ("fees", "slippage", "funding")


class _Spell(NamedTuple):
    """A member's run while it was listed, for a stake of 1 on each trade."""

    bars: NDArray[np.void]  # of `MemberBar` in cpp_ext/src/portfolio.hpp
    value: Floats  # held at each close
    traded: Floats
    upkeep: Floats
    trades: NDArray[np.void]  # their bars count from the spell's first


class SharedAccount:
    """Trading starts flat at row `start`."""

    def __init__(self, tables: UniverseTables, costs: Costs, start: int, cache_megabytes: int) -> None:
        self._tables, self._panel, self._costs, self._start = tables, tables.panel, costs, start
        self._cache_megabytes = max(1, cache_megabytes // len(tables.markets))

    @cached_property
    def _backtesters(self) -> dict[int, Backtester]:
        return {
            member: Backtester(as_traded(market), cache_megabytes=self._cache_megabytes)
            for member, market in enumerate(self._tables.markets)
            if len(market.bars)
        }

    def run(self, strategy: Strategy, cost_factor: float, pessimistic: bool, skip: bool) -> Statement:
        panel, start, markets = self._panel, self._start, self._tables.markets
        spells = list(self._spells(strategy, cost_factor, pessimistic, skip))
        bars, value, traded, upkeep, trades = (np.concatenate(each) for each in zip(*spells, strict=True))
        order, stakes = np.argsort(bars["row"], kind="stable"), np.empty(len(bars))
        equity, stakes[order] = _kernel.share_account(bars[order], panel.listed[start:], len(markets))

        row, member = bars["row"], bars["member"]
        opening = np.append(1.0, equity[:-1])
        per_opening, per_closing = (
            np.divide(1, each, out=np.zeros_like(each), where=each > 0) for each in (opening, equity)
        )
        earlier = np.append(0.0, stakes[:-1])  # a spell's first bar has nothing from before it
        gains = (earlier * bars["before"] + stakes * bars["after"]) * per_opening[row]
        weights, turned = np.zeros((2, len(equity), len(markets)), np.float32)
        # A holding stands until the member's next bar.
        same = np.append(member[1:] == member[:-1], False)
        lasts = np.where(value != 0, np.where(same, np.append(row[1:], 0) - row, 1), 0)
        source = np.repeat(np.arange(len(bars)), lasts)
        standing = row[source] + np.arange(len(source)) - np.repeat(np.cumsum(lasts) - lasts, lasts)
        weights[standing, member[source]] = (stakes * value)[source] * per_closing[standing]
        turned[row, member] = stakes * traded * per_opening[row]

        offsets = np.repeat(
            np.cumsum([0, *(len(each.bars) for each in spells[:-1])]), [len(each.trades) for each in spells]
        )
        entry, leave = trades["entry_bar"] + offsets, trades["exit_bar"] + offsets
        stake, stamps = stakes[entry], panel.timestamp[start:]
        made = Trades(
            side=trades["side"].astype(np.int64),
            entry_time=stamps[row[entry]],
            entry_price=trades["entry_price"],
            exit_time=stamps[row[leave]],
            exit_price=trades["exit_price"],
            exit_reason=trades["reason"].astype(np.int64),
            quantity=stake * trades["quantity"],
            net_return=trades["net_return"] / np.maximum(panel.listed[start:][row[entry]], 1),
            member=member[entry],
            stop=trades["stop"],
            target=trades["target"],
            hedge_quantity=stake * trades["hedge_quantity"],
        )
        kept = np.flatnonzero(stake > 0)
        names, groups = [each.name for each in markets], [each.terms.group for each in markets]
        return Statement(
            equity,
            weights.sum(axis=1, dtype=np.float64),
            Holdings(
                names, groups, weights, turned, np.bincount(member, gains, len(markets)).astype(np.float64)
            ),
            made[kept[np.argsort(made.exit_time[kept], kind="stable")]],
            float(stake @ trades["fees"]),
            float(stake @ trades["slippage"]),
            float(stake @ trades["funding"]),
            float(earlier @ upkeep),
        )

    def _spells(
        self, strategy: Strategy, cost_factor: float, pessimistic: bool, skip: bool
    ) -> Iterator[_Spell]:
        codes, signals = (
            self._worked_out_together(strategy) if strategy.needs_universe else (dict(strategy.codes), {})
        )
        upkeep = self._tables.member_costs(self._costs, cost_factor)[2:].T
        programs = {binary: at_small_size(codes, binary) for binary in (False, True)}
        inputs = {each for code in codes.values() for each in code.inputs}
        for member, shared in self._backtesters.items():
            backtester, market, rows = shared.with_fills(pessimistic), shared.market, self._panel.rows[member]
            costs = costs_in(market, self._costs).times(cost_factor)
            backtester.require(inputs)
            with backtester.providing({key: table[rows, member] for key, table in signals.items()}):
                for listed, stop, end in self._panel.spells[member].tolist():
                    first = max(listed, int(np.searchsorted(rows, self._start)))
                    # A member that lists again has no signal from the bar before, which is from its last listing.
                    first += 0 < first == listed
                    if first < stop:
                        program = programs[market.instrument is Instrument.BINARY]
                        statement = backtester.statement(program, first, stop, costs, skip)
                        rows_run = rows[first:stop]
                        if not strategy.rests_quotes:
                            rows_run = _held_to(
                                min(end, len(self._panel) - 1), rows_run, statement, market, costs
                            )
                        yield self._spell(
                            member, market, slice(first, stop), rows_run, statement, upkeep[member]
                        )

    def _worked_out_together(self, strategy: Strategy) -> tuple[dict[str, Code], dict[float, Floats]]:
        """Codes that only read each slot's value, and those values by key."""
        codes = member_codes(strategy)
        varying = {slot: code for slot, code in codes.items() if code.constant is None and slot != "hedge"}
        tables = self._tables.values(list(varying.values()))
        names = {slot: f"{slot} of {strategy.version}" for slot in varying}
        codes |= {slot: read_input(name) for slot, name in names.items()}
        return codes, dict(zip(map(input_key, names.values()), tables, strict=True))

    def _spell(
        self,
        member: int,
        market: Market,
        own: slice,
        rows: Ints,
        statement: "_kernel.Statement",
        yearly: Floats,
    ) -> _Spell:
        equity, held, trades = statement["equity"], statement["held"], statement["trades"]
        opens, closes, stamps = market.bars.open[own], market.bars.close[own], market.bars.timestamp[own]
        if waits := len(rows) > len(closes):
            opens, closes, stamps = (np.append(each, each[-1]) for each in (opens, closes, stamps))
        trades["entry_bar"] -= own.start
        trades["exit_bar"] -= own.start
        at_entry = np.cumprod(np.append(1.0, 1 + trades["net_return"]))[:-1]
        enters, base = np.zeros(len(rows), np.int64), np.append(1.0, equity[:-1])
        enters[trades["entry_bar"]] = 1
        # Each bar's money, over the member's equity at its latest entry, is for a stake of 1.
        latest = np.searchsorted(trades["entry_bar"], np.arange(len(rows)), "right")
        unit = 1 / (SMALL * np.maximum(np.append(1.0, at_entry), 1e-300))[latest]
        last_held, last_close, last_unit = (np.append(0.0, each[:-1]) for each in (held, closes, unit))
        at_open = base + last_held * (opens - last_close)
        at_open[trades["entry_bar"]] = at_entry
        if waits:
            at_open[-1] = equity[-1]
        years = np.diff(stamps, prepend=stamps[0]) / YEAR_SECONDS
        last_value = last_held * last_close * last_unit
        upkeep = (np.abs(last_value) * yearly[0] + np.maximum(-last_value, 0) * yearly[1]) * years

        bars = np.empty(len(rows), _kernel.MEMBER_BAR)
        bars["row"], bars["member"], bars["enters"] = rows - self._start, member, enters
        bars["before"], bars["after"] = (at_open - base) * last_unit - upkeep, (equity - at_open) * unit
        for name in _PAID:
            trades[name] = np.diff(trades[name], prepend=0.0)
        for name in (*_PAID, "quantity", "hedge_quantity"):
            trades[name] /= SMALL * at_entry
        trades["net_return"] /= SMALL
        worth = np.where(held < 0, 1 - closes, closes) if market.instrument is Instrument.BINARY else closes
        return _Spell(bars, held * worth * unit, value_traded(trades, len(rows), market), upkeep, trades)


def _held_to(end: int, rows: Ints, statement: "_kernel.Statement", market: Market, costs: Costs) -> Ints:
    """Nobody knows a member's last bar for its last, so a trade that is open then is closed only at the row `end`.

    Moves that exit and its cost to a further row of the statement, and gives the rows with it.
    """
    trades, equity = statement["trades"], statement["equity"]
    is_open = len(trades) and _kernel.EXIT_REASONS[trades["reason"][-1]] == "end"
    if not is_open or end == rows[-1] or market.instrument is Instrument.BINARY:
        return rows
    held, price = trades["side"][-1] * trades["quantity"][-1], trades["exit_price"][-1]
    cost = held * (market.bars.close[trades["exit_bar"][-1]] - price) + abs(held) * price * costs.rates[0]
    statement["equity"] = np.append(equity[:-1], [equity[-1] + cost, equity[-1]])
    statement["held"] = np.append(statement["held"][:-1], [held, 0])
    trades["exit_bar"][-1] += 1
    return np.append(rows, end)


def member_codes(strategy: Strategy) -> dict[str, Code]:
    """By slot. A member that is not eligible is out."""
    codes = dict(strategy.codes)
    if eligible := codes.pop("eligible", None):
        out = apply("not", apply("or_else", eligible, constant(0.0)))
        for side in ("long_exit", "short_exit"):
            codes[side] = apply("or", codes[side], out) if side in codes else out
    return codes


def as_traded(market: Market) -> Market:
    """With closes only, every fill is at a close that came after its signal."""
    close = market.bars.close
    return (
        replace(market, bars=replace(market.bars, open=close, high=close, low=close))
        if market.closes_only
        else market
    )


def at_small_size(codes: dict[str, Code], binary: bool) -> bytes:
    size = apply("min", codes.get("size", constant(1.0)), constant(1.0 if binary else _kernel.MAX_SIZE))
    sized = codes | {"size": apply("multiply", constant(SMALL), size)}
    return b"".join(code.instructions + store(slot) for slot, code in sized.items())
