"""From a source's tables to its markets."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from forven_core.clock import iso
from forven_core.errors import DataError, did_you_mean
from forven_core.markets.bars import Bars, Market, Resolution, Series
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import spliced
from forven_core.markets.reader import aliases, limits
from forven_core.markets.reader.candles import holds_candles, read_candles
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.periods import date_periods, without_fillers
from forven_core.markets.reader.points import read_points, to_bars, usual_bar_seconds
from forven_core.markets.reader.rows import Part, Rows, Tally, in_order, joined
from forven_core.markets.reader.series import read_funding
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import Table
from forven_core.markets.schedule import (
    EXCHANGE_DAYS,
    ROUND_THE_CLOCK,
    infer_bar_seconds,
    infer_days_per_year,
)
from forven_core.markets.timeframe import bar_close, timeframe_label, timeframe_seconds
from forven_core.markets.validation import Mask, check_market
from forven_core.text import printable

_OUTCOMES = {"1": 1.0, "1.0": 1.0, "yes": 1.0, "true": 1.0, "0": 0.0, "0.0": 0.0, "no": 0.0, "false": 0.0}
_BARS_TO_TELL_A_TIMEFRAME = 20
_OVERLAP = "Fix the rows or pass --drop-bad-rows. If the bars are shorter than that, give --timeframe."


@dataclass(frozen=True)
class Reading:
    """The markets with their prices as written, which is how the store takes them."""

    markets: list[Market]
    tally: Tally

    @property
    def market(self) -> Market:
        if len(self.markets) > 1:
            raise DataError(
                f"The source holds {len(self.markets)} markets, such as {self.markets[0].name!r}. "
                "Import it with `forven data import`, or choose one with --select."
            )
        return self.markets[0]


class _Piece(NamedTuple):
    """What one table has of one market. Its part has five columns for bars, and one for single prices."""

    heading: str
    part: Part
    outcomes: set[float]
    volume_in_ticks: bool


def read_market(source: Source, name: str, **options: Any) -> Market:
    """The source's one market, ready to backtest: `spliced` at any break in its prices."""
    return spliced(read_source(source, name, **options).market)


def read_source(
    source: Source,
    name: str,
    *,
    instrument: Instrument | None = None,
    funding: "Source | None" = None,
    timeframe: str | None = None,
    outcome: float | None = None,
    now: float | None = None,
    **given: Any,
) -> Reading:
    """Every market in the source. Several are named `name/heading`. The first bad row raises DataError.

    `timeframe` is that of the bars to make from single prices, and `outcome` what a binary market paid.
    A last bar that is still forming at `now` is left out.
    """
    options, tally = Options(**given), Tally()
    instrument = Instrument(instrument) if instrument else None if funding is None else Instrument.PERPETUAL
    tables = each_table(source, options, lambda table: list(_pieces(table, options, tally, instrument)))
    pieces = [piece for each in tables for piece in each]
    label = pieces[0].part.table.label if pieces and len(tables) == 1 else "The import"
    if not pieces:
        raise DataError(f"{label} has no usable rows. Give at least two bars.")
    if len({len(piece.part.values) for piece in pieces}) > 1:
        raise DataError(f"{label} has bars in some files and single prices in others. Import them apart.")
    from_points = len(pieces[0].part.values) == 1
    instrument = instrument or (Instrument.BINARY if from_points else None)
    if instrument is Instrument.BINARY:
        _to_fractions([piece.part for piece in pieces], tally)

    asked = timeframe_seconds(timeframe) if timeframe else None
    usual = asked or (usual_bar_seconds([piece.part.time for piece in pieces]) if from_points else None)
    rates = None if funding is None else read_funding(funding, **vars(replace(options, select=None)))
    markets, chosen = [], _choose(label, name, pieces, options.select)
    if len(chosen) > 1 and (rates or outcome is not None):
        raise DataError(
            f"{label} holds {len(chosen)} markets. Say which has that funding or outcome: --select."
        )
    for full_name, own in chosen.items():
        parts = [piece.part for piece in own]
        is_chance = instrument is Instrument.BINARY
        period = None if is_chance else date_periods(parts, asked, options, tally)
        bar_seconds = period or usual
        if from_points and bar_seconds:
            tally.note(
                f"Single prices were gathered into {timeframe_label(bar_seconds)} bars, with no volume."
            )
            bars = _from_points(parts, 1 if period else bar_seconds, instrument, tally)
        else:
            bars = _apart(label, _from_candles(parts, options, tally), bar_seconds, options, tally)
        bars = bars if is_chance else without_fillers(bars, bar_seconds, tally)
        if len(bars) >= 2:
            outcomes = {each for piece in own for each in piece.outcomes}
            outcomes |= set() if outcome is None else {outcome}
            market = _market(full_name, bars, bar_seconds, instrument, rates, outcomes)
            market = replace(market, volume_in_ticks=any(piece.volume_in_ticks for piece in own))
            markets.append(market if now is None else _closed(market, now, tally))
        elif len(chosen) > 1:
            tally.note(f"Left out {full_name}, which has fewer than two bars.")
    if not markets:
        count = "only one usable bar" if len(bars) else "no usable bars"
        raise DataError(f"{label} has {count}. Give at least two, so that their length can be told.")
    return Reading(markets, tally)


def _closed(market: Market, now: float, tally: Tally) -> Market:
    """Stored, an unfinished bar would be traded on as if it were final."""
    last = int(market.bars.timestamp[-1])
    if market.resolution or len(market.bars) < 3 or not last <= now < market.close_time():
        return market
    tally.note(f"Left out the bar at {iso(last)}, which has not closed yet.")
    return replace(market, bars=market.bars[:-1])


def _pieces(table: Table, options: Options, tally: Tally, instrument: Instrument | None) -> Iterator[_Piece]:
    market, resolution = table.find(aliases.MARKET), table.find(aliases.RESOLUTION)
    if holds_candles(table):
        resolution = resolution if instrument is Instrument.BINARY else None
        rows, kept, values, in_ticks = read_candles(table, options, tally, [market, resolution])
        columns = {"": values}
    else:
        rows, kept, prices = read_points(table, options, tally, instrument, [market, resolution])
        columns, in_ticks = {heading: [price] for heading, price in prices.items()}, False
    results = None if resolution is None else rows.words(resolution)
    for group, in_group in _groups(rows, market, kept):
        for heading, values in columns.items():
            if (own := in_group & ~np.isnan(values[0])).any():
                words = [results[0][at].casefold() for at in np.unique(results[1][own])] if results else []
                outcomes = {_OUTCOMES[word] for word in words if word in _OUTCOMES and not heading}
                title = " ".join(filter(None, (group, heading)))
                yield _Piece(title, Part.of(rows, own, values), outcomes, in_ticks)


def _groups(rows: Rows, column: int | None, kept: Mask) -> Iterator[tuple[str, Mask]]:
    if column is None:
        yield "", kept
        return
    words, codes = rows.words(column)
    present = np.flatnonzero(np.bincount(codes[kept]))
    limits.check_count(rows.table.label, len(present), limits.MAX_MARKETS, "markets")
    for code in present:
        yield words[code], kept & (codes == code)


def _choose(label: str, name: str, pieces: list[_Piece], select: str | None) -> dict[str, list[_Piece]]:
    by_heading = defaultdict(list)
    for piece in pieces:
        by_heading[piece.heading].append(piece)
    short = _short_headings(by_heading)
    if select is not None:
        for heading, own in by_heading.items():
            if select.casefold() in (heading.casefold(), short[heading].casefold()):
                return {name: own}
        known = ", ".join(repr(each[:40]) for each in list(short.values())[:12] if each) or "one, unnamed"
        hint = did_you_mean(select[:100], short.values())
        raise DataError(f"{label} has no market {select[:100]!r}.{hint} It has {known}.")
    if len(by_heading.keys() - {""}) <= 1:
        return {name: pieces}
    return {f"{name}/{short[heading]}": own for heading, own in by_heading.items()}


def _short_headings(headings: Collection[str]) -> dict[str, str]:
    """Without the event that they all start with, as in `EVENT: Cut 25bps`, and fit to print."""
    of_one_event = len({heading.rpartition(": ")[0] for heading in headings}) == 1
    short = {heading: heading.rpartition(": ")[2] if of_one_event else heading for heading in headings}
    return {heading: printable(text).strip() for heading, text in short.items()}


def _to_fractions(parts: list[Part], tally: Tally) -> None:
    """A longshot at one cent looks like a certainty alone, so a table's markets are judged together."""
    in_cents = {id(part.table) for part in parts if np.median(part.values[0]) > 1}
    for part in parts:
        if id(part.table) in in_cents:
            part.values[:4] = [np.round(price / 100, 12) for price in part.values[:4]]
            tally.note("Prices were read as cents.")


def _from_points(parts: list[Part], bar_seconds: int, instrument: Instrument | None, tally: Tally) -> Bars:
    time, (price,) = joined(parts)
    if instrument is Instrument.BINARY and (settled := (price == 0) | (price == 1)).any():
        tally.note("Prices of exactly 0 or 1 are settlements, and were left out.")
        time, price = time[~settled], price[~settled]
    return to_bars(time, price, bar_seconds) if len(time) else Bars(time, *[price] * 5)


def _from_candles(parts: list[Part], options: Options, tally: Tally) -> Bars:
    if len(parts) > 1:
        stamps = {part.table.label: np.unique(part.time) for part in parts}
        lengths = {
            timeframe_label(infer_bar_seconds(each)): label
            for label, each in stamps.items()
            if len(each) >= _BARS_TO_TELL_A_TIMEFRAME
        }
        if len(lengths) > 1:
            found = " and ".join(f"{label} has {length} bars" for length, label in list(lengths.items())[:2])
            raise DataError(f"{found}. Import each timeframe under its own name.")
    time, values = in_order(parts, options, tally)
    return Bars(time, *values)


def _apart(label: str, bars: Bars, bar_seconds: int | None, options: Options, tally: Tally) -> Bars:
    """Without the bars that mostly overlap. As when two dispute a time, nothing says which is right."""
    if len(bars) < 2:
        return bars
    times, steps = bars.timestamp, np.diff(bars.timestamp)
    if bar_seconds and np.median(steps) <= bar_seconds / 2:
        raise DataError(
            f"{label} has bars shorter than {timeframe_label(bar_seconds)}. Leave out --timeframe."
        )
    bar_seconds = bar_seconds or infer_bar_seconds(times)
    if not len(first := np.flatnonzero(steps < bar_seconds / 2)):
        return bars
    length, overlapping = timeframe_label(bar_seconds), np.union1d(first, first + 1)
    faults = [f"{label} has {length} bars at {iso(times[at])} and {iso(times[at + 1])}" for at in first[:10]]
    tally.drop(len(overlapping), faults, options, _OVERLAP)
    return bars[np.delete(np.arange(len(bars)), overlapping)]


def _market(
    name: str,
    bars: Bars,
    bar_seconds: int | None,
    instrument: Instrument | None,
    funding: Series | None,
    outcomes: set[float],
) -> Market:
    bar_seconds = bar_seconds or infer_bar_seconds(bars.timestamp)
    days = (
        ROUND_THE_CLOCK
        if instrument is Instrument.BINARY
        else infer_days_per_year(bars.timestamp, bar_seconds)
    )
    instrument = instrument or (Instrument.EQUITY if days == EXCHANGE_DAYS else Instrument.SPOT)
    if len(outcomes) > 1:
        raise DataError(f"{name} is said to have resolved both yes and no. Give it one resolution.")
    # A file says how a market ended but not when, and no earlier time than its last close is safe.
    resolution = (
        Resolution(bar_close(int(bars.timestamp[-1]), bar_seconds), outcomes.pop()) if outcomes else None
    )
    market = Market(name, bars, bar_seconds, days, False, instrument, funding, resolution)
    if funding or resolution or instrument is Instrument.BINARY:
        check_market(market)
    return market
