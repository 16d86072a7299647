"""Bars, and the market that they belong to. Light to import: actors receive these."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import bar_close, months_in

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

COLUMNS = ("timestamp", "open", "high", "low", "close", "volume")


def bar_closes(opens: Ints, bar_seconds: int) -> Ints:
    """When the bars that opened at these times close."""
    months = months_in(bar_seconds)
    return months_later(opens, months) if months else opens + bar_seconds


def bar_opens(times: Ints, bar_seconds: int, origin: int = 0) -> Ints:
    """When the bars opened that these times fall in. Months count from January, and the rest from `origin`."""
    if months := months_in(bar_seconds):
        return _month_start(_month(times) // months * months)
    return (times - origin) // bar_seconds * bar_seconds + origin


def months_later(times: Ints, months: int) -> Ints:
    month = _month(times)
    return times + _month_start(month + months) - _month_start(month)


def _month(times: Ints) -> Ints:
    return times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def _month_start(month: Ints) -> Ints:
    return month.astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)


@dataclass(frozen=True, eq=False)
class Bars:
    """Columns of one length, oldest first. `timestamp` is each bar's open, in seconds since 1970 UTC."""

    timestamp: Ints
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats

    def __len__(self) -> int:
        return len(self.timestamp)

    def __getitem__(self, rows: slice | Ints | NDArray[np.bool_]) -> "Bars":
        return Bars(*(getattr(self, column)[rows] for column in COLUMNS))

    def count_before(self, time: int) -> int:
        """How many bars open before `time`, which is also the index of the first that does not."""
        return int(np.searchsorted(self.timestamp, time))


@dataclass(frozen=True, eq=False)
class Series:
    """Values in the order that they became known. `time` is what each one is about.

    For a calendar, `time` is the event and `known_at` its announcement. For funding, both are the settlement.
    """

    time: Ints
    known_at: Ints
    value: Floats

    def before(self, time: int) -> "Series":
        known = int(np.searchsorted(self.known_at, time, side="right"))
        return Series(self.time[:known], self.known_at[:known], self.value[:known])


class Resolution(NamedTuple):
    time: int
    outcome: float  # what a yes share paid: 1 or 0


class UnitChange(NamedTuple):
    """A split or a redenomination: prices before `time`, times `factor`, are in the units that follow."""

    time: int
    factor: float


class MemberTerms(NamedTuple):
    """What a universe's members file says of a market."""

    group: str = ""
    cost_bps: float | None = None  # a side, in place of the fee and slippage
    rolls_per_year: float = 0.0  # each costs two sides
    borrow_bps: float = 0.0  # a year, on the value held short
    multiplier: float | None = None  # of a future: one contract's value, over its real price


@dataclass(frozen=True, eq=False)
class Market:
    """Everything that a backtest reads. `others` and `series` are the outside inputs on hand, by name."""

    name: str
    bars: Bars
    bar_seconds: int
    days_per_year: float = 365.0
    generated: bool = False
    instrument: Instrument = Instrument.SPOT
    funding: Series | None = None
    resolution: Resolution | None = None
    others: Mapping[str, "Market"] = field(default_factory=dict)
    series: Mapping[str, Series] = field(default_factory=dict)
    volume_unit_unknown: bool = False  # It may count ticks or money.
    volume_may_be_money: bool = False  # It is known to count either units or money.
    unit_changes: tuple[UnitChange, ...] = ()  # Those that `jumps.spliced` has yet to apply to the bars.
    closes_only: bool = False  # Its file had no opens, so weights are traded at the next close.
    terms: MemberTerms = field(default_factory=MemberTerms)
    # Further columns of its file. Each value has its bar's stamp as `time`, and its close as `known_at`.
    columns: Mapping[str, Series] = field(default_factory=dict)

    @property
    def has_own_terms(self) -> bool:
        """Whether it must be traded as a universe's member is, even alone."""
        return self.terms != MemberTerms() or self.instrument.is_straddle

    def close_time(self, row: int = -1) -> int:
        """When that bar closes: by default, the last."""
        return bar_close(int(self.bars.timestamp[row]), self.bar_seconds)

    def count_closed(self, time: int) -> int:
        """How many bars had closed by `time`."""
        if months_in(self.bar_seconds):
            return int(np.searchsorted(bar_closes(self.bars.timestamp, self.bar_seconds), time, "right"))
        return self.bars.count_before(time - self.bar_seconds + 1)

    def before(self, time: int) -> Self:
        """The market as it was known at `time`: the bars that had closed by then, and no later news."""
        return replace(
            self,
            bars=self.bars[: self.count_closed(time)],
            funding=self.funding and self.funding.before(time),
            resolution=self.resolution if self.resolution and self.resolution.time <= time else None,
            others={name: other.before(time) for name, other in self.others.items()},
            series={name: series.before(time) for name, series in self.series.items()},
            columns={name: column.before(time) for name, column in self.columns.items()},
        )

    def fingerprint(self) -> str:
        """Changes whenever anything that a backtest reads does."""
        others = sorted((name, other.fingerprint()) for name, other in self.others.items())
        terms = (self.bar_seconds, float(self.days_per_year), str(self.instrument), self.resolution, others)
        digest = xxhash.xxh3_64(json.dumps([*terms, sorted(self.series)], default=float).encode())
        arrays = [getattr(self.bars, column) for column in COLUMNS]
        for series in filter(None, [self.funding, *(self.series[name] for name in sorted(self.series))]):
            arrays += [series.time, series.known_at, series.value]
        if self.columns or self.closes_only or self.terms != MemberTerms():
            digest.update(json.dumps([self.terms, self.closes_only, sorted(self.columns)]).encode())
            arrays += [
                each for _, column in sorted(self.columns.items()) for each in (column.time, column.value)
            ]
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()
