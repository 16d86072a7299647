"""A universe's prices, costs and inputs, laid out as the kernel takes them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from cpp_ext import _kernel
from forven_core.config import Costs
from forven_core.errors import DataError, StrategyError
from forven_core.markets.bars import Floats, Market, bar_closes
from forven_core.markets.panel import Panel
from forven_core.markets.timeframe import timeframe_label
from forven_core.strategies.code import Code, Input, read_input, reads, store, table_key
from forven_core.strategies.functions import INPUTS
from forven_core.strategies.inputs import Inputs, MissingColumnError, input_column, pushed_weights
from forven_core.strategies.terms import funding_totals


class UniverseTables:
    def __init__(self, markets: Sequence[Market]) -> None:
        self.markets, self.panel = markets, Panel(markets)
        self._inputs: dict[str, Floats] = {}

    @cached_property
    def status(self) -> Floats:
        return self.panel.status.astype(np.float64)

    @cached_property
    def moves(self) -> list[Floats]:
        """The tables of `Moves` in cpp_ext/src/weights.hpp."""
        each = [
            _moves(market, spells[:, 0])
            for market, spells in zip(self.markets, self.panel.spells, strict=True)
        ]
        funded = any(market.funding for market in self.markets)
        return [
            self.status,
            *(self.panel.on_bars(own[kind] for own in each) for kind in range(4 if funded else 2)),
        ]

    @property
    def returns(self) -> Floats:
        """Each member's price move from close to close, which is 0 on a row where it has no bar."""
        _, gap, body, *_ = self.moves
        return gap + body + gap * body

    def basket_returns(self, start: int, stop: int | None) -> Floats:
        """On each row from the open of `start`: of all listed members in equal weights, after funding."""
        _, gap, body, *funding = (table[start:stop] for table in self.moves)
        opened = (
            np.einsum("ij,ij->i", gap, body) + gap.sum(axis=1) - (funding[0].sum(axis=1) if funding else 0)
        )
        opened[:1] = 0
        total: Floats = opened + body.sum(axis=1) - (funding[1].sum(axis=1) if funding else 0)
        return total / np.maximum(self.panel.listed[start:stop], 1)

    def member_costs(self, costs: Costs, factor: float = 1.0) -> Floats:
        return self.costs_of(self.markets, costs, factor)

    @staticmethod
    def costs_of(markets: Sequence[Market], costs: Costs, factor: float = 1.0) -> Floats:
        """Rows of each member's fee, slippage, yearly rolls and yearly borrowing, all times `factor`."""
        rows = []
        for market in markets:
            terms, own = market.terms, costs_in(market, costs)
            rolls = 2 * terms.rolls_per_year * (own.fee_bps + own.slippage_bps)
            rows.append((own.fee_bps, own.slippage_bps, rolls, terms.borrow_bps))
        return np.ascontiguousarray(np.array(rows, np.float64).T) * factor / 1e4

    def given(self, programs: Iterable[bytes], outside: Iterable[Input]) -> dict[int, Floats]:
        """By key, the tables that these programs read. `outside` are their inputs other than the bars."""
        self._check_calendar()
        read = set().union(*map(reads, programs))
        found = {}
        for name in INPUTS:
            if reads(read_input(name).instructions) <= read:
                found[name] = self._input(name, lambda market: input_column(market.bars, name))  # noqa: B023
        for wanted in outside:
            if wanted.kind == "pushed" and wanted.label not in self._inputs:
                # By row and not by bar, so that a push reaches a member that is on holiday.
                closes = bar_closes(self.panel.timestamp, self.panel.bar_seconds)
                self._inputs[wanted.label] = pushed_weights(self.markets, wanted, closes)
            found[wanted.label] = self._input(wanted.label, lambda market: Inputs(market).column(wanted))  # noqa: B023
        return {table_key(read_input(name)): table for name, table in found.items()}

    def values(self, codes: Sequence[Code]) -> list[Floats]:
        """Each one's value on every row, for every member. Values of members that are not listed mean nothing."""
        slots = list(range(len(codes)))
        program = b"".join(code.instructions + store(_kernel.SLOTS[slot]) for slot, code in enumerate(codes))
        given = self.given([program], {each for code in codes for each in code.inputs})
        with too_large():
            return _kernel.panel_values(
                program, slots, list(given), self.panel.groups, self.status, list(given.values())
            )

    def _input(self, name: str, column: Callable[[Market], Floats]) -> Floats:
        if name not in self._inputs:
            columns, missing = [], []
            for market in self.markets:
                try:
                    columns.append(column(market) if len(market.bars) else np.empty(0))
                except MissingColumnError as error:
                    missing.append(error)
                    columns.append(np.full(len(market.bars), np.nan))
            if len(missing) == sum(len(market.bars) > 0 for market in self.markets):
                raise missing[0]
            self._inputs[name] = self.panel.standing(columns)
        return self._inputs[name]

    def _check_calendar(self) -> None:
        """Where bars overlap, one member's close would be read before another's open that came earlier."""
        panel = self.panel
        lengths = sorted({market.bar_seconds for market in self.markets})
        if len(lengths) > 1:
            raise DataError(
                f"The members have bars of {' and '.join(map(timeframe_label, lengths))}, and a rule that weighs or "
                "compares them needs one length. Import them with the same --timeframe."
            )
        if len(self.markets) > 1 and (close := panel.overlaps()).size:
            one, other = (self.markets[int(np.argmax(panel.status[close[0] + step]))].name for step in (0, 1))
            raise DataError(
                f"The bars of {one} and {other} overlap without opening together, so a rule could read one before "
                "the other has closed. Import them on the same stamps, or with a longer --timeframe."
            )


def costs_in(market: Market, costs: Costs) -> Costs:
    """A member's own cost replaces the fee and the slippage."""
    return (
        costs
        if market.terms.cost_bps is None
        else Costs.model_construct(fee_bps=market.terms.cost_bps, slippage_bps=0.0)
    )


@contextmanager
def too_large() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "too long for this many members" not in str(error):
            raise
        raise StrategyError(
            "The strategy's windows are too long for this many members. Shorten them, or use fewer."
        ) from None


def _moves(market: Market, listings: np.typing.NDArray[np.int64]) -> list[Floats]:
    """Each bar's gap and body, and the funding paid over each. With closes only, all comes before the fill."""
    bars = market.bars
    opens = bars.close if market.closes_only else bars.open
    before = np.append(opens[:1], bars.close[:-1])
    gap, body = opens / before - 1, bars.close / opens - 1
    early = late = np.zeros(len(bars))
    if len(totals := funding_totals(market)):
        at_fill = totals[:, 2 if market.closes_only else 0]
        early, late = (at_fill - np.append(0.0, totals[:-1, 2])) / before, (totals[:, 2] - at_fill) / opens
    gap[listings] = early[listings] = 0  # nothing is held across the time before a listing
    return [gap, body, early, late]
