"""The history that a Trader keeps, and the stretches of it that the kernel steps through."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cpp_ext import _kernel
from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.bars import COLUMNS, Bars, Floats, Market, Series
from forven_core.markets.instrument import Instrument
from forven_core.strategies.code import Input, input_key
from forven_core.strategies.functions import INPUTS
from forven_core.strategies.inputs import Inputs, input_columns
from forven_core.strategies.language import Strategy
from forven_core.strategies.terms import funding_totals, hedge_leg


class _Funded(NamedTuple):
    """By the close of a bar: how many settlements there had been, and what they cost one unit held long."""

    bar: int
    settlements: int
    paid: float


class History:
    """What is known of a strategy's market and of its outside inputs. Its first bar never changes."""

    def __init__(self, strategy: Strategy, market: Market) -> None:
        self._strategy = strategy
        self._outside = sorted(strategy.inputs, key=lambda each: each.label)
        self._hedge = next((each.name for each in self._outside if each.kind == "hedge"), None)
        self.keys = [input_key(name) for name in (*INPUTS, *(each.label for each in self._outside))]
        self.market = self._needed(market)
        self._funded = _Funded(0, 0, 0.0)

    def hedge(self, market: Market) -> Market | None:
        return None if self._hedge is None else Inputs(market).other(self._hedge)

    def joined(self, news: Market) -> Market:
        """The history with `news` added, which may be all of it again or only its latest part."""
        known = self.market
        if (news.name, news.bar_seconds) != (known.name, known.bar_seconds):
            raise DataError(
                f"The trader runs on {known.name} with bars of {known.bar_seconds} s, and was given "
                f"{news.name} with bars of {news.bar_seconds} s. Give it its own market."
            )
        return _join(known, self._needed(news))

    def stretch(self, market: Market, start: int) -> _kernel.Stretch:
        """The bars of `market` from `start` on, with the inputs and terms that go with them."""
        recent = replace(market, bars=market.bars[start:])
        bars, columns = recent.bars, input_columns(recent.bars)
        rows = np.array([*(columns[name] for name in INPUTS), *self._columns(market, recent)], float).T
        resolution = market.resolution and (len(bars) - 1, market.resolution.outcome)
        terms = _kernel.Terms(self._funding(market, start), is_binary(market), resolution)
        hedge = self.hedge(market)
        leg = hedge_leg(market if hedge is market else recent, hedge) if hedge else None
        return _kernel.Stretch(
            bars.timestamp, bars.open, bars.high, bars.low, bars.close, rows.ravel(), terms, leg
        )

    def _funding(self, market: Market, start: int) -> Floats:
        """`funding_totals(market)[start:]`, carried on from the last call instead of from the first bar."""
        bars, funding, (bar, settlements, paid) = market.bars, market.funding, self._funded
        if funding is None or not len(bars):
            return funding_totals(market)

        def settled_by(index: int) -> int:
            return int(np.searchsorted(funding.time, bars.timestamp[index] + market.bar_seconds, "right"))

        if 0 < bar < start and settled_by(bar) == settlements:
            later = Series(*(column[settlements:] for column in vars(funding).values()))
            totals: Floats = funding_totals(replace(market, bars=bars[bar:], funding=later)) + np.array(
                [paid, 0, paid]
            )
        else:
            bar, totals = 0, funding_totals(market)
        if len(totals) > 1:
            self._funded = _Funded(len(bars) - 2, settled_by(-2), float(totals[-2, 2]))
        return totals[start - bar :]

    def _columns(self, market: Market, recent: Market) -> list[Floats]:
        if not self._outside:
            return []
        whole, latest = Inputs(market), Inputs(recent)

        def column(wanted: Input) -> Floats:
            # An indicator on longer bars remembers the past. Every other input is looked up by time.
            return (
                whole.column(wanted)[-len(recent.bars) :]
                if wanted.kind == "higher"
                else latest.column(wanted)
            )

        return [column(each) for each in self._outside]

    def _needed(self, market: Market) -> Market:
        if not (market.others or market.series):
            return market
        others, series = self._strategy.others, self._strategy.series
        return replace(
            market,
            others={name: market.others[name] for name in others if name in market.others},
            series={name: market.series[name] for name in series if name in market.series},
        )


def is_binary(market: Market | None) -> bool:
    return market is not None and market.instrument is Instrument.BINARY


def _join(known: Market, news: Market) -> Market:
    others = {
        name: _join(known.others[name], other) if name in known.others else other
        for name, other in news.others.items()
    }
    series = {name: _join_series(known.series.get(name), each) for name, each in news.series.items()}
    # A settlement may be reported a little late. An old one is a backfill, and no charge on an open position.
    overdue = int(known.bars.timestamp[-1]) - DAY_SECONDS if len(known.bars) else None
    return replace(
        known,
        bars=_join_bars(known.bars, news.bars),
        funding=_join_series(known.funding, news.funding, overdue) if news.funding else known.funding,
        resolution=known.resolution or news.resolution,
        others={**known.others, **others},
        series={**known.series, **series},
    )


def _join_bars(known: Bars, news: Bars) -> Bars:
    if not len(known):
        return news
    first, seen = news.count_before(known.timestamp[0]), news.count_before(known.timestamp[-1] + 1)
    if seen == len(news):
        return known
    if seen - first == len(known):
        return news[first:] if first else news  # no copy, so agents go on sharing one array
    return Bars(*(np.concatenate([getattr(known, name), getattr(news, name)[seen:]]) for name in COLUMNS))


def _join_series(known: Series | None, news: Series, after: int | None = None) -> Series:
    if known and len(known.known_at):
        after = int(known.known_at[-1]) if after is None else max(after, int(known.known_at[-1]))
    start = 0 if after is None else int(np.searchsorted(news.known_at, after, side="right"))
    later = Series(news.time[start:], news.known_at[start:], news.value[start:])
    if not known or not len(later.time):
        return known or later
    return Series(*(np.concatenate([getattr(known, name), getattr(later, name)]) for name in vars(known)))
