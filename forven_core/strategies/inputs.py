"""Works out the columns that programs read. Backtests and running agents both take them from here."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock
from typing import TypeVar

import numpy as np

from cpp_ext import _kernel
from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets import joins
from forven_core.markets.bars import Bars, Floats, Ints, Market, Series
from forven_core.markets.calendars import own_events
from forven_core.markets.pushes import PUSHED, standing_weights
from forven_core.markets.timeframe import months_in, timeframe_label, timeframe_seconds
from forven_core.strategies.code import Code, Input, input_key, store
from forven_core.strategies.functions import INPUTS
from forven_core.strategies.terms import check_hedge, funding_totals, hedge_leg, terms_of

_Held = TypeVar("_Held")
_HIGHER_CACHE_BYTES = 8 << 20


class MissingColumnError(DataError):
    """In a universe, the column is unknown for this member, and is refused only if every member lacks it."""


def input_column(bars: Bars, name: str) -> Floats:
    """One of the inputs of every market. Hour and weekday are those of each bar's open, in UTC, with Monday as 0."""
    if name == "hour":
        return (bars.timestamp % DAY_SECONDS // 3600).astype(float)
    if name == "weekday":
        return ((bars.timestamp // DAY_SECONDS + 3) % 7).astype(float)
    column: Floats = getattr(bars, name)
    return column


def input_columns(bars: Bars) -> dict[str, Floats]:
    return {name: input_column(bars, name) for name in INPUTS}


def longer_market(market: Market, seconds: int) -> Market:
    """On bars of this length, the last of which may be still forming."""
    days_make_months = months_in(seconds) and not DAY_SECONDS % market.bar_seconds
    if seconds % market.bar_seconds and not days_make_months:
        raise DataError(
            f"{market.name} has {timeframe_label(market.bar_seconds)} bars, which do not add up to "
            f"{timeframe_label(seconds)}. Give higher() a multiple of them."
        )
    return replace(market, bars=joins.higher_bars(market, seconds), bar_seconds=seconds)


def pushed_weights(markets: Sequence[Market], wanted: Input, now: Ints) -> Floats:
    """Shaped (now, markets)."""
    if (pushes := markets[0].series.get(PUSHED + wanted.name)) is None:
        raise DataError(f"The strategy reads the pushed weights {wanted.name!r}, which are not on hand.")
    return standing_weights(pushes, [each.name for each in markets], now, timeframe_seconds(wanted.column))


class Inputs:
    """A market's outside inputs. More bars or later news never change a column's earlier values.

    `left_out` counts the rows cut from a series or from funding, as `joins.latest_value` takes it.
    """

    def __init__(self, market: Market, left_out: Mapping[Input, int] | None = None) -> None:
        self.market, self._left_out = market, left_out or {}
        self._now = joins.close_times(market)
        self._higher: dict[int, MarketKernel] = {}

    def column(self, wanted: Input) -> Floats:
        """One value a bar, as known at its close."""
        match wanted.kind:
            case "other":
                return joins.other_column(self.market, self.other(wanted.name), wanted.column)
            case "hedge":
                return joins.other_column(self.market, self.other(wanted.name), "close")
            case "column":
                return self._own_column(wanted.name)
            case "series":
                return self._latest(wanted, self._series(wanted.name, "--series"))
            case "pushed":
                return pushed_weights([self.market], wanted, self._now)[:, 0]
            case "hours_until":
                return joins.hours_until(self._events(wanted.name), self._now)
            case "hours_since":
                return joins.hours_since(self._events(wanted.name), self._now)
            case "funding":
                if self.market.funding is None:
                    raise MissingColumnError(
                        f"The strategy reads funding, and {self.market.name} has none. "
                        "Choose a perpetual, and import its funding."
                    )
                return self._latest(wanted, self.market.funding)
            case "higher":
                assert wanted.inner is not None
                longer = self._resampled(timeframe_seconds(wanted.name))
                return joins.as_of(joins.close_times(longer.market), longer.values(wanted.inner), self._now)

    def other(self, name: str) -> Market:
        if name == self.market.name:
            return self.market
        return _held(self.market.others, name, "market", "")

    def _own_column(self, name: str) -> Floats:
        extra = self.market.columns
        if name not in extra:
            listed = f"Its further columns are {', '.join(extra)}." if extra else "It has no further columns."
            raise MissingColumnError(
                f"The strategy reads the column {name!r}, which {self.market.name} lacks. {listed}"
            )
        column, stamps = extra[name], self.market.bars.timestamp
        return column.value if np.array_equal(column.time, stamps) else joins.on_stamps(column, stamps)

    def _series(self, name: str, flag: str) -> Series:
        return _held(self.market.series, name, "series", f" {flag}")

    def _events(self, name: str) -> Series:
        return own_events(self._series(name, "--events"), self.market.name)

    def _latest(self, wanted: Input, series: Series) -> Floats:
        return joins.latest_value(series, self._now, self._left_out.get(wanted, 0))

    def _resampled(self, seconds: int) -> "MarketKernel":
        if seconds not in self._higher:
            self._higher[seconds] = MarketKernel(longer_market(self.market, seconds), _HIGHER_CACHE_BYTES)
        return self._higher[seconds]


class MarketKernel:
    """A kernel over one market, given each outside input when it is first needed."""

    def __init__(self, market: Market, cache_bytes: int) -> None:
        bars = market.bars
        self.market, self.inputs = market, Inputs(market)
        prices = (bars.open, bars.high, bars.low, bars.close)
        self.simulator = _kernel.Simulator(
            bars.timestamp,
            *prices,
            market.days_per_year,
            cache_bytes,
            terms_of(market, funding_totals(market)),
        )
        for name, column in input_columns(bars).items():
            self.simulator.provide(input_key(name), column)
        self._provided: set[Input] = set()
        self._lock = Lock()

    def require(self, inputs: Iterable[Input]) -> None:
        with self._lock:
            for each in sorted(set(inputs) - self._provided, key=lambda each: each.label):
                if each.kind == "hedge":
                    hedge = self.inputs.other(each.name)
                    check_hedge(self.market, hedge)
                    leg = hedge_leg(self.market, hedge, funding_totals(hedge))
                    self.simulator.provide_leg(input_key(each.label), *leg)
                self.simulator.provide(input_key(each.label), self.inputs.column(each))
                self._provided.add(each)

    @contextmanager
    def providing(self, columns: Mapping[float, Floats]) -> Iterator[None]:
        """Inputs for one run, by key. A key must always stand for the same values, since what rests on it is cached."""
        with self._lock:
            for key, values in columns.items():
                self.simulator.provide(key, values)
            try:
                yield
            finally:
                for key in columns:
                    self.simulator.withdraw(key)

    def values(self, code: Code, as_bits: bool = False) -> Floats:
        self.require(code.inputs)
        return self.simulator.values(code.instructions + store(_kernel.SLOTS[0]), 0, as_bits)


def _held(on_hand: Mapping[str, _Held], name: str, kind: str, flag: str) -> _Held:
    if name not in on_hand:
        raise DataError(
            f"The strategy reads the {kind} {name!r}, which is not on hand. "
            f"Add it with `forven data import FILE --name {shlex.quote(name)}{flag}`."
        )
    return on_hand[name]
