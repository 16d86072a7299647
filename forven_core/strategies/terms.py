"""A market's funding, resolution and hedge, laid out bar by bar as the kernel takes them."""

import numpy as np

from cpp_ext import _kernel
from forven_core.errors import DataError
from forven_core.markets import joins
from forven_core.markets.bars import Floats, Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import timeframe_label


def terms_of(market: Market, funding: Floats) -> _kernel.Terms:
    """`funding` is its `funding_totals`."""
    resolution = market.resolution and (len(market.bars) - 1, market.resolution.outcome)
    return _kernel.Terms(funding, market.instrument is Instrument.BINARY, resolution)


def hedge_leg(market: Market, hedge: Market, totals: Floats) -> tuple[Floats, Floats, _kernel.Terms]:
    """The hedge's opens, closes and terms, on the market's bars. `totals` is the hedge's `funding_totals`."""
    now, closes = joins.close_times(market), joins.close_times(hedge)
    mine, theirs = joins.same_bars(market, hedge)
    opens = np.full(len(now), np.nan)
    opens[mine] = hedge.bars.open[theirs]

    funding = totals
    if len(totals):
        last = np.nan_to_num(joins.as_of(closes, totals[:, 2], now))
        funding = np.column_stack([last, np.zeros(len(now)), last])
        funding[mine] = totals[theirs]

    resolution = None
    if hedge.resolution:
        bar = int(np.searchsorted(now, hedge.resolution.time))
        if market.resolution and hedge.resolution.time <= market.resolution.time:
            bar = min(bar, len(now) - 1)
        resolution = bar, hedge.resolution.outcome
    terms = _kernel.Terms(funding, hedge.instrument is Instrument.BINARY, resolution)
    return opens, joins.as_of(closes, hedge.bars.close, now), terms


def funding_totals(market: Market) -> Floats:
    """Shaped (bars, 3), or with no rows if there is no funding.

    For one unit held long: all that was paid up to the bar's open, what was paid strictly inside the bar,
    and all that was paid up to its close.
    """
    bars, funding = market.bars, market.funding
    if funding is None or not len(bars):
        return np.empty((0, 3))
    closes = joins.close_times(market)
    during = (bars.timestamp[0] < funding.time) & (funding.time <= closes[-1])
    time, rate = funding.time[during], funding.value[during]
    bar = np.searchsorted(closes, time)
    in_hole = time <= bars.timestamp[bar]
    paid = rate * np.where(in_hole, bars.open[bar], bars.close[bar])
    before, inside, in_all = (
        np.bincount(bar, paid * counted, len(bars))
        for counted in (in_hole, ~in_hole & (time < closes[bar]), 1)
    )
    at_close = np.cumsum(in_all)
    return np.column_stack([np.append(0.0, at_close[:-1]) + before, inside, at_close])


def check_hedge(market: Market, hedge: Market) -> None:
    if hedge is market:
        raise DataError(f"{market.name} cannot be its own hedge. Run the strategy on another market.")
    if hedge.instrument.is_straddle:
        raise DataError(
            f"{hedge.name} is a straddle, whose spreads a hedge would not pay. Put both markets in a universe with "
            "`forven data group`, and give each a weight."
        )
    offset = (hedge.bars.timestamp[:1] - market.bars.timestamp[0]) % market.bar_seconds
    never_meet = offset.any() and not len(joins.same_bars(market, hedge)[0])
    if hedge.bar_seconds != market.bar_seconds or never_meet:
        raise DataError(
            f"{hedge.name} cannot hedge {market.name}: their bars do not open together. Import "
            f"{timeframe_label(market.bar_seconds)} bars of {hedge.name}, stamped as {market.name}'s are."
        )
