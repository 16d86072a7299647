"""What a Trader keeps of its history: the latest rows, and a summary of those before them."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cpp_ext import _kernel
from forven_core.errors import DataError
from forven_core.markets.bars import Floats, Market, Series
from forven_core.strategies.code import Input, names_read
from forven_core.strategies.inputs import Inputs
from forven_core.strategies.language import Strategy
from forven_core.strategies.terms import check_hedge, funding_totals, hedge_leg, terms_of
from forven_core.trading.appending import BarBuffer, joined, overdue_until, rows_of
from forven_core.trading.running_inputs import RunningInputs

_SPARE_BARS = 64  # gather before the old ones are cut off, so that cutting is rare


class _FundingPause(NamedTuple):
    """While `funding` is all that is known, no bar that opens from `since` on changes the total paid."""

    funding: Series
    since: int
    total: float


class RecentHistory:
    """`market` has the strategy's own inputs, and reaches back far enough for late news and for longer bars."""

    def __init__(self, strategy: Strategy, market: Market) -> None:
        self._others, self._series, self._hedge = strategy.others, strategy.series, strategy.hedge
        self._calendars = names_read(strategy.inputs, "hours_until", "hours_since")
        self._paid: dict[str | None, float] = defaultdict(float)  # by other market, for the bars cut off
        self._left_out: dict[Input, int] = defaultdict(int)
        self._inputs = RunningInputs(strategy.inputs, self._left_out)
        self._buffers: dict[str | None, BarBuffer] = {}
        self._pauses: dict[str | None, _FundingPause] = {}
        self._most_bars, self._hedge_fits = _SPARE_BARS, False
        self.keys = self._inputs.keys
        self.market = self._needed(market)

    def hedge(self, market: Market) -> Market | None:
        if self._hedge is None:
            return None
        held = self._hedge != market.name and market.others.get(self._hedge)
        return held or Inputs(market).other(self._hedge)  # which reads every bar, but words the refusals

    def joined(self, news: Market) -> Market:
        """`market` with `news` added, which may be the whole history again or only its latest part."""
        known = self.market
        if (news.name, news.bar_seconds) != (known.name, known.bar_seconds):
            raise DataError(
                f"The trader runs on {known.name} with bars of {known.bar_seconds} s, and was given "
                f"{news.name} with bars of {news.bar_seconds} s. Give it its own market."
            )
        return joined(known, self._needed(news), self._buffers)

    def stretch(self, market: Market, start: int, reported: Market | None = None) -> _kernel.Stretch:
        """The bars of a joined market from `start` on, with the inputs and terms that go with them.

        `reported` is the same market with settlements that are still to be charged, which indicators read.
        """
        bars, leg = market.bars[start:], None
        firsts = {name: _last_closed(other, int(bars.timestamp[0])) for name, other in market.others.items()}
        others = {
            name: replace(other, bars=other.bars[firsts[name] :]) for name, other in market.others.items()
        }
        recent = replace(market, bars=bars, others=others)
        if self._hedge and (hedge := self.hedge(market)):
            if not self._hedge_fits:  # once, since their latest bars need not meet
                check_hedge(market, hedge)
                self._hedge_fits = len(hedge.bars) > 0
            leg = hedge_leg(
                recent, others[self._hedge], self._funding(self._hedge, hedge, firsts[self._hedge])
            )
        terms = terms_of(recent, self._funding(None, market, start))
        read = replace(recent, funding=reported.funding) if reported else recent
        inputs = self._inputs.rows(read, reported or market).ravel()
        return _kernel.Stretch(bars.timestamp, bars.open, bars.high, bars.low, bars.close, inputs, terms, leg)

    def shorten(self) -> None:
        """Folds the rows that no later bar can need into the summary, once there are enough of them."""
        market = self.market
        if len(market.bars) <= self._most_bars:
            return
        time = self._inputs.settle(market, overdue_until(market))
        market = self._cut(None, market, time)
        time = min(time, int(market.bars.timestamp[0]))
        self.market = replace(
            market,
            others={name: self._cut(name, other, time) for name, other in market.others.items()},
            series={
                name: each if name in self._calendars else self._cut_series(Input("series", name), each, time)
                for name, each in market.series.items()
            },
            columns={
                name: rows_of(each, slice(int(each.time.searchsorted(time)), None))
                for name, each in market.columns.items()
            },
        )
        self._most_bars = len(market.bars) + max(len(market.bars) // 8, _SPARE_BARS)
        self._buffers, self._pauses = {}, {}

    def _funding(self, name: str | None, market: Market, start: int) -> Floats:
        """For the bars from `start` on. A day may have 86,400, so they are all summed only around a settlement."""
        funding, stamps, pause = market.funding, market.bars.timestamp, self._pauses.get(name)
        if funding is None or not len(stamps):
            return np.empty((0, 3))
        if pause and pause.funding is funding and stamps[start] >= pause.since:
            return np.array([[pause.total, 0, pause.total]]).repeat(len(stamps) - start, 0)
        totals = funding_totals(market)[start:]
        if paid := self._paid[name]:
            totals[:, ::2] += paid
        if not len(funding.time) or funding.time[-1] <= stamps[start]:
            self._pauses[name] = _FundingPause(funding, int(stamps[start]), float(totals[0, 2]))
        return totals

    def _cut(self, name: str | None, market: Market, time: int) -> Market:
        """From the last bar that had closed by `time`, or earlier if a settlement may yet be reported."""
        if not len(market.bars):
            return market
        first = _last_closed(market, min(time, overdue_until(market)))
        bars, funding = market.bars[first:], market.funding
        if funding and first:
            self._paid[name] += float(funding_totals(market)[first, 0])
            funding = self._cut_series(Input("funding", name or ""), funding, int(bars.timestamp[0]))
        return replace(market, bars=bars, funding=funding)

    def _cut_series(self, key: Input, series: Series, time: int) -> Series:
        """Of what was known by `time`, its age limit needs the first row, the newest, and the count between."""
        about = series.before(time).time
        newest = np.flatnonzero(about >= np.maximum.accumulate(about))
        if len(newest) <= 2:
            return series
        self._left_out[key] += len(newest) - 2
        return rows_of(series, np.append(0, np.arange(newest[-1], len(series.time))))

    def _needed(self, market: Market) -> Market:
        if not (market.others or market.series):
            return market
        return replace(
            market,
            others={name: market.others[name] for name in self._others if name in market.others},
            series={name: market.series[name] for name in self._series if name in market.series},
        )


def _last_closed(market: Market, time: int) -> int:
    """The row of the last bar that had closed by `time`, or else the first."""
    return max(market.count_closed(time) - 1, 0)
