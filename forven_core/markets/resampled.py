"""Other histories that a market might have had. Each keeps the market's stamps and its first price.

A universe's members, and their `others` such as a hedge, are remade on the same draws, so they still move together.
A binary market's moves are those of its odds, which keeps its price between 0 and 1.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Floats, Ints, Market, Series, bar_closes
from forven_core.markets.instrument import Instrument
from forven_core.markets.joins import as_of, close_times, on_stamps
from forven_core.markets.panel import Panel

# Prices stay within e to this power of the first, which leaves room to square them in a float.
_MAX_LOG_LEVEL = 300.0
# A binary market stays within these odds either way, or its own if they are longer.
_LONGEST_ODDS = 999.0
_MOST_ERAS = 8  # that listings and delistings make. More would be too short to mix.


@dataclass(frozen=True, eq=False)
class Moves:
    """Bars as log moves from the previous close, which for the first bar is its own open."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats

    @classmethod
    def of(cls, bars: Bars) -> Self:
        previous = np.concatenate([bars.open[:1], bars.close[:-1]])
        open_, high, low, close = np.log(np.stack([bars.open, bars.high, bars.low, bars.close]) / previous)
        return cls(open_, high, low, close, bars.volume)

    def __getitem__(self, rows: Ints) -> "Moves":
        return Moves(self.open[rows], self.high[rows], self.low[rows], self.close[rows], self.volume[rows])

    def times(self, factor: float | Floats) -> "Moves":
        """Every move multiplied. A negative factor mirrors the bar, so that its low becomes its high."""
        one, other = self.high * factor, self.low * factor
        return Moves(
            self.open * factor,
            np.maximum(one, other),
            np.minimum(one, other),
            self.close * factor,
            self.volume,
        )

    def chained(self, timestamp: Ints, first_price: float) -> Bars:
        """Prices again, each bar starting from the close of the one before."""
        level = np.cumsum(self.close)
        if not np.all(np.abs(level) < _MAX_LOG_LEVEL):
            raise DataError("These moves compound to prices too extreme to hold. Use smaller or fewer moves.")
        previous = np.concatenate([[0.0], level[:-1]])
        open_, high, low, close = (
            first_price * np.exp(previous + move) for move in (self.open, self.high, self.low, self.close)
        )
        return Bars(timestamp, open_, high, low, close, self.volume)


def block_resampled(
    markets: Sequence[Market], rng: np.random.Generator, mean_block_bars: float
) -> list[Market]:
    """The stationary bootstrap (Politis and Romano 1994) over whole UTC days.

    A bar is always replaced by one from the same time of day, and a block is at least a day long. A binary
    market's outcome is drawn anew, at the chance that its new last price gives.
    """
    if not mean_block_bars > 0:
        raise DataError(f"mean_block_bars is {mean_block_bars}. Give a positive number of bars.")
    panel = Panel(markets)
    stamps = panel.timestamp
    days, first_bar, day = np.unique(stamps // DAY_SECONDS, return_index=True, return_inverse=True)
    slot = stamps % DAY_SECONDS // panel.bar_seconds

    order, era = np.arange(len(days)), _eras(panel)[first_bar]
    first = np.searchsorted(era, era)
    length = np.searchsorted(era, era, side="right") - first
    starts_block = (rng.random(len(days)) * mean_block_bars * len(days) < len(stamps)) | (order == first)
    block_start = np.maximum.accumulate(np.where(starts_block, order, 0))
    source_day = first + (rng.integers(length)[block_start] + order - block_start) % length

    held, wanted = day * DAY_SECONDS + slot, source_day[day] * DAY_SECONDS + slot
    rows = np.minimum(np.searchsorted(held, wanted), len(stamps) - 1)
    # Where the source day has a hole, repeating its next bar would make a trend. Any day's bar stands in.
    stand_in, kind = np.empty_like(rows), era[day] * DAY_SECONDS + slot
    stand_in[np.argsort(kind, kind="stable")] = np.lexsort((rng.random(len(stamps)), kind))
    rows = np.where(held[rows] == wanted, rows, stand_in)
    return [_resolved_anew(each, rng.random()) for each in _Draw(panel, rows, rng).remade()]


def shuffled(markets: Sequence[Market], rng: np.random.Generator) -> list[Market]:
    """The same bars in a random order, so that none says anything of the next. A lone market keeps its return.

    Members' own columns stay in place. Shuffled, a slow one such as carry would be too costly to trade on.
    """
    panel = Panel(markets)
    rows = rng.permutation(len(panel))
    drawn = _Draw(panel, rows[np.argsort(_eras(panel)[rows], kind="stable")], rng).remade()
    return [replace(new, columns=old.columns) for new, old in zip(drawn, markets, strict=True)]


def random_signs(market: Market, rng: np.random.Generator) -> Market:
    """Each bar mirrored or not, at random: direction is lost, while volatility and volume stay in place.

    A fair coin would leave half the variance as drift in simple returns. Keeping a log move x with
    probability 1 / (1 + exp(x)) makes the expected simple return of every bar exactly zero. Each bar
    keeps its shape, and so whatever a target or stop inside one bar gained from it. Funding and series
    stay in place too, and a binary market's outcome is drawn anew.
    """
    closes, coins = close_times(market), rng.random(len(market.bars))

    def mirrored(each: Market) -> Market:
        moves, time = _moves(each), close_times(each)
        bar = np.minimum(np.searchsorted(closes, time), len(closes) - 1)
        during = (market.bars.timestamp[bar] < time) & (time <= closes[bar])
        tossed = np.where(during, coins[bar], rng.random(len(time)))
        if each.instrument is Instrument.BINARY:
            return _with_moves(each, moves.times(_fair_binary_signs(each, moves.close, tossed)))
        return _with_moves(each, moves.times(np.where(tossed < 1 / (1 + np.exp(moves.close)), 1.0, -1.0)))

    return _resolved_anew(_with_others(market, mirrored), rng.random())


def scaled_volatility(market: Market, factor: float) -> Market:
    """Every log move multiplied by `factor`, the drift with the rest. Funding, series and outcomes stay."""
    if not 0 < factor < np.inf:
        raise DataError(f"The volatility factor is {factor}. Give a positive number.")
    return _with_others(market, lambda each: _with_moves(each, _moves(each).times(factor)))


def with_gap(market: Market, bar: int, move: float) -> Market:
    """Bar number `bar` opens `move` (a fraction) from the previous close, and later prices follow.

    Other markets stay put, which is the worst case for a hedge. In a binary market, the move is the share
    of its price that the losing side gives up.
    """
    bars, binary = market.bars, market.instrument is Instrument.BINARY
    if not 0 < bar < len(bars):
        raise DataError(f"{market.name} cannot gap at bar {bar}. Choose a bar from 1 to {len(bars) - 1}.")
    if not -1 < move < (1 if binary else np.inf):
        bounds = "between -1 and 1" if binary else "above -1"
        raise DataError(f"A gap of {move} leaves no price. Give a fraction {bounds}.")
    before, later = bars.close[bar - 1], np.arange(len(bars)) >= bar
    # Scaling in place of rechaining leaves earlier prices the same to the last bit, and so earlier trades.
    if binary:
        scale = _odds(before + move * (before if move < 0 else 1 - before)) / _odds(bars.open[bar])
        gapped = _repriced(bars, lambda price: np.where(later, _chance(scale * _odds(price), market), price))
    else:
        scale = (1 + move) * before / bars.open[bar]
        gapped = _repriced(bars, lambda price: np.where(later, scale * price, price))
    return replace(market, bars=gapped)


class _Draw:
    """Row i of the calendar is replaced by row `rows[i]`, along with all that became known since the close before.

    Whatever came before the first row or after the last stays where it was. Where a market has no bar in the row
    drawn, one of its others stands in.
    """

    def __init__(self, panel: Panel, rows: Ints, rng: np.random.Generator) -> None:
        stamps, self._markets = panel.timestamp, panel.markets
        self._edges = np.append(stamps[0], bar_closes(stamps, panel.bar_seconds))
        # With a row for the time before the bars, and one for the time after.
        self._rows = np.concatenate([[0], rows + 1, [len(rows) + 1]])
        self._shifts = np.pad(stamps[rows] - stamps, 1)
        self._rng = rng

    def remade(self) -> list[Market]:
        once = cache(self._remade_alone)  # Members that read the same other market see the same bars.
        return [_with_others(market, once) for market in self._markets]

    def _source_time(self, time: Ints) -> Ints:
        return time + self._shifts[np.searchsorted(self._edges, time)]

    def _remade_alone(self, market: Market) -> Market:
        closes = close_times(market)
        wanted = self._source_time(closes)
        rows = np.minimum(np.searchsorted(closes, wanted), len(closes) - 1)
        if (missing := closes[rows] != wanted).any():
            during = np.flatnonzero((self._edges[0] < closes) & (closes <= self._edges[-1]))
            rows[missing] = self._rng.choice(during, missing.sum())
        return replace(
            _with_moves(market, _moves(market)[rows]),
            funding=market.funding and self._funding(market.funding),
            series={name: self._series(series) for name, series in market.series.items()},
            columns={
                name: Series(market.bars.timestamp, closes, on_stamps(column, market.bars.timestamp)[rows])
                for name, column in market.columns.items()
            },
        )

    def _funding(self, funding: Series) -> Series:
        """Settlements keep their times, and each takes the rate that stood at its source."""
        rates = as_of(funding.known_at, funding.value, self._source_time(funding.time))
        return replace(funding, value=np.where(np.isnan(rates), funding.value, rates))

    def _series(self, series: Series) -> Series:
        """A value goes with the bar in which it was published, and an event with that in which it happened."""
        happened = np.maximum(series.time, series.known_at)
        order = np.argsort(happened, kind="stable")
        home = np.searchsorted(self._edges, happened[order])
        first = np.searchsorted(home, self._rows)
        counts = np.searchsorted(home, self._rows, side="right") - first
        bar = np.repeat(np.arange(len(counts)), counts)
        rows = order[np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(len(bar))]
        # News from a hole must not reach back past the close before its new bar.
        earliest = np.append(happened.min(initial=0), self._edges + 1)[bar]
        shift = np.maximum(happened[rows] - self._shifts[bar], earliest) - happened[rows]
        time, known_at = series.time[rows] + shift, series.known_at[rows] + shift
        by_news = np.argsort(known_at, kind="stable")
        return Series(time[by_news], known_at[by_news], series.value[rows][by_news])


def _eras(panel: Panel) -> Ints:
    """For each row, a number that rises where a member or another market starts or ends.

    Bars are drawn from their own era, since in any other a related market would have no move to go with them.
    """

    def ends(markets: Iterable[Market]) -> Ints:
        times = [(each.bars.timestamp[0], each.close_time()) for each in markets if len(each.bars)]
        return np.unique(np.array(times, np.int64))

    listings = ends(panel.markets)[1:-1]
    if len(listings) >= _MOST_ERAS:
        listings = listings[np.arange(1, _MOST_ERAS) * len(listings) // _MOST_ERAS]
    others = ends({other for market in panel.markets for other in market.others.values()})
    return np.searchsorted(np.union1d(listings, others), panel.timestamp, side="right")


def _with_others(market: Market, change: Callable[[Market], Market]) -> Market:
    changed = change(market) if len(market.bars) else market
    return replace(changed, others={name: _with_others(each, change) for name, each in market.others.items()})


def _resolved_anew(market: Market, luck: float) -> Market:
    def resolved(each: Market) -> Market:
        outcome = float(luck < each.bars.close[-1])
        return replace(each, resolution=each.resolution and each.resolution._replace(outcome=outcome))

    return _with_others(market, resolved)


def _fair_binary_signs(market: Market, moves: Floats, coins: Floats) -> Floats:
    """The fair coin depends on the price so far. Once that is as near 0 or 1 as it may go, it stays."""
    signs, odds, longest = np.zeros(len(moves)), float(_odds(market.bars.open[0])), _longest_odds(market)
    for bar, (move, coin) in enumerate(zip(moves.tolist(), coins.tolist(), strict=True)):
        if not 1 / longest <= odds <= longest:
            break
        ratio = math.exp(move)
        signs[bar] = sign = 1 if coin < (1 + odds * ratio) / ((1 + odds) * (1 + ratio)) else -1
        odds *= ratio**sign
    return signs


def _moves(market: Market) -> Moves:
    return Moves.of(_repriced(market.bars, _odds) if market.instrument is Instrument.BINARY else market.bars)


def _with_moves(market: Market, moves: Moves) -> Market:
    stamps, first = market.bars.timestamp, market.bars.open[0]
    if market.instrument is not Instrument.BINARY:
        return replace(market, bars=moves.chained(stamps, first))
    odds = moves.chained(stamps, float(_odds(first)))
    return replace(market, bars=_repriced(odds, lambda each: _chance(each, market)))


def _repriced(bars: Bars, change: Callable[[Floats], Floats]) -> Bars:
    open_, high, low, close = map(change, (bars.open, bars.high, bars.low, bars.close))
    return Bars(bars.timestamp, open_, high, low, close, bars.volume)


def _odds(chance: Floats) -> Floats:
    return chance / (1 - chance)


def _chance(odds: Floats, market: Market) -> Floats:
    longest = _longest_odds(market)
    return 1 / (1 + 1 / np.clip(odds, 1 / longest, longest))


def _longest_odds(market: Market) -> float:
    return max(_LONGEST_ODDS, float(_odds(market.bars.high.max())), 1 / float(_odds(market.bars.low.min())))
