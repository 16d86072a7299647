"""From a source's tables to its markets."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from forven_core.arguments import checked
from forven_core.clock import DAY_SECONDS, iso
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Market, Resolution, Series
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import spliced
from forven_core.markets.reader import aliases
from forven_core.markets.reader.further import with_columns
from forven_core.markets.reader.members import read_members
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.periods import date_periods, is_period, without_fillers
from forven_core.markets.reader.pieces import Piece, by_market, read_pieces, share_times
from forven_core.markets.reader.points import to_bars, usual_bar_seconds
from forven_core.markets.reader.price_jumps import with_jumps_settled
from forven_core.markets.reader.rows import KeptRows, Tally, in_order, joined
from forven_core.markets.reader.series import funding_by_symbol, funding_of
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import parse_columns
from forven_core.markets.reader.universe import (
    note_left_out,
    on_one_calendar,
    refuse_longer_bars,
    refuse_many_bad_rows,
    refuse_many_doubts,
    shared_bar_seconds,
)
from forven_core.markets.reader.volumes import Unit
from forven_core.markets.schedule import (
    EXCHANGE_DAYS,
    ROUND_THE_CLOCK,
    infer_bar_seconds,
    infer_days_per_year,
)
from forven_core.markets.timeframe import bar_close, timeframe_label, timeframe_seconds
from forven_core.markets.validation import check_market

_BARS_TO_TELL_A_TIMEFRAME = 20
_OVERLAP = "Fix the rows or pass --drop-bad-rows. If the bars are shorter than that, give --timeframe."


@dataclass(frozen=True)
class FileMarkets:
    """The markets with their prices as written, which is how the store takes them."""

    markets: list[Market]
    tally: Tally
    tallies: dict[str, Tally]
    """Each market's own share of `tally`."""
    universe: str | None
    """Its name, if they are the members of one."""
    left_out: list[str]
    """The members that could not be read."""

    @property
    def market(self) -> Market:
        if self.universe:
            raise DataError(
                f"The source holds {len(self.markets) + len(self.left_out)} markets, such as {self.markets[0].name!r}. "
                "Import it with `forven data import`, or choose one with --select."
            )
        return self.markets[0]


def read_market(source: Source, name: str, **options: Any) -> Market:
    """The source's one market, ready to backtest: `spliced` at any change of units."""
    return spliced(read_source(source, name, **options).market)


@checked
def read_source(
    source: Source,
    name: str,
    *,
    instrument: Instrument | None = None,
    funding: "Source | None" = None,
    timeframe: str | None = None,
    outcome: float | None = None,
    members: "Source | None" = None,
    enrolled: Collection[str] = (),
    now: float | None = None,
    **given: Any,
) -> FileMarkets:
    """Every market in the source. Several are a universe's members, named `name/symbol`.

    A single market's bad row raises DataError. A universe leaves out a few such rows, and any member that cannot
    be read, and names them. `enrolled` are the members that it has already, whose jumps the store settles.

    `timeframe` is that of the bars to make from single prices, `outcome` what a binary market paid, and `members`
    a members file. A last bar that is still forming at `now` is left out.
    """
    options, tally = Options(**given), Tally()
    instrument = Instrument(instrument) if instrument else None if funding is None else Instrument.PERPETUAL
    if instrument and instrument.is_straddle:
        raise DataError("Straddles are not read from bars. Import their chain with `forven options import`.")
    own_columns = parse_columns(options.columns)
    if funding is not None:
        own_columns["funding_rate"] = ""
    tables = each_table(
        source,
        replace(options, columns=own_columns),
        lambda table: list(read_pieces(table, options, tally, instrument)),
    )
    pieces = [piece for each in tables for piece in each]
    label = pieces[0].part.table.label if pieces and len(tables) == 1 else "The import"
    if not pieces:
        raise DataError(f"{label} has no usable rows. Give at least two bars.")
    if len({len(piece.part.values) for piece in pieces}) > 1:
        raise DataError(f"{label} has bars in some files and single prices in others. Import them apart.")
    from_points = len(pieces[0].part.values) == 2
    if any(piece.are_chances for piece in pieces):
        instrument = Instrument.BINARY
    if instrument is Instrument.BINARY:
        _to_fractions([piece.part for piece in pieces if len(piece.part.time)], tally)

    asked = timeframe_seconds(timeframe) if timeframe else None
    usual = asked or (usual_bar_seconds([piece.part.time for piece in pieces]) if from_points else None)
    chosen = by_market(label, pieces, options.select)
    if len(chosen) > 1 and outcome is not None:
        raise DataError(f"{label} holds {len(chosen)} markets. Say which has that outcome with --select.")
    rates = {} if funding is None else _funding_for(list(chosen), funding, options)
    is_universe = len(chosen) > 1 or (bool(enrolled) and all(chosen))
    asks_to_drop, options = (
        options.drop_bad_rows,
        replace(options, drop_bad_rows=options.drop_bad_rows or is_universe),
    )
    if is_universe and not asked and instrument is not Instrument.BINARY:
        shared = shared_bar_seconds(chosen.values())
        asked = usual = usual if from_points and not is_period(shared) else shared

    doubts: dict[str, DataError] = {}

    def read(symbol: str, own: list[Piece], full_name: str, own_tally: Tally) -> Market:
        parts = [piece.part for piece in own if len(piece.part.time)] or [own[0].part]
        _refuse_mixed_markets(parts, from_points)
        bars, bar_seconds = _bars(label, parts, instrument, asked, usual, options, own_tally)
        if len(bars) < 2:
            count = "only one usable bar" if len(bars) else "no usable bars"
            holder = "It" if is_universe else label
            raise DataError(f"{holder} has {count}. Give at least two, so that their length can be told.")
        outcomes = {each for piece in own for each in piece.outcomes}
        outcomes |= set() if outcome is None else {outcome}
        settled = rates.get(symbol) or [each for piece in own for each in piece.funding]
        paid = funding_of(settled, options, own_tally) if settled else None
        kind = instrument or (Instrument.PERPETUAL if paid else None)
        market = _market(full_name, bars, bar_seconds, kind, paid, outcomes)
        market = replace(market, closes_only=from_points and bool((bars.high == bars.low).all()))
        market = with_columns(
            market, [(piece.part.time, piece.further) for piece in own if len(piece.part.time)]
        )
        if is_universe and market.instrument is not Instrument.BINARY:
            refuse_longer_bars(market)
        market = with_jumps_settled(
            market,
            parts,
            options,
            own_tally,
            doubts if is_universe else None,
            leave_doubts=full_name in enrolled,
        )
        return market if now is None else _closed(market, now, own_tally)

    found, tallies, refused = {}, {}, {}
    for symbol, own in chosen.items():
        full_name = f"{name}/{symbol or 'unnamed'}" if is_universe else name
        try:
            own_tally = _tally(own, options)
            found[symbol], tallies[full_name] = read(symbol, own, full_name, own_tally), own_tally
        except DataError as error:
            refused[full_name] = error
    if not found:
        raise next(iter(refused.values()))
    markets = on_one_calendar(list(found.values())) if is_universe else list(found.values())
    if members is not None:
        symbols = [symbol or name for symbol in chosen]
        terms = read_members(members, symbols, tally.note, options.encoding)
        markets = [
            replace(each, terms=terms.get(symbol or name, each.terms))
            for symbol, each in zip(found, markets, strict=True)
        ]
    markets = [
        _with_unit(_with_kind(each, instrument), chosen[symbol], tallies[each.name])
        for symbol, each in zip(found, markets, strict=True)
    ]
    for each in tallies.values():
        tally.add(each, options)
    if is_universe:
        if not asks_to_drop:
            refuse_many_bad_rows(markets, tally)
        refuse_many_doubts(markets, doubts)
        note_left_out(
            refused | {f"the later bars of {each}": why for each, why in doubts.items()}, tallies, tally
        )
    return FileMarkets(markets, tally, tallies, name if is_universe else None, list(refused))


def _with_kind(market: Market, given: Instrument | None) -> Market:
    """Where nothing says more, a market that keeps an exchange's holidays is a share."""
    is_share = not given and market.instrument is Instrument.SPOT and market.days_per_year == EXCHANGE_DAYS
    return replace(market, instrument=Instrument.EQUITY) if is_share else market


def _bars(
    label: str,
    parts: list[KeptRows],
    instrument: Instrument | None,
    asked: int | None,
    usual: int | None,
    options: Options,
    tally: Tally,
) -> tuple[Bars, int | None]:
    """One market's bars, and their length if it is settled. Single prices have the `usual` one by default."""
    is_chance = instrument is Instrument.BINARY
    period = None if is_chance else date_periods(parts, asked, options, tally)
    bar_seconds = period or usual
    if len(parts[0].values) == 2 and bar_seconds:
        tally.note(
            f"Each row has only one price, so {timeframe_label(bar_seconds)} bars were made from those."
        )
        bars = _from_points(parts, 1 if period else bar_seconds, instrument, tally)
    else:
        bars = _apart(label, _from_candles(parts, options, tally), bar_seconds, options, tally)
    return bars if is_chance else without_fillers(bars, bar_seconds, tally), bar_seconds


def _tally(pieces: Sequence[Piece], options: Options) -> Tally:
    """A wanted market's bad rows now stop the import."""
    tally = Tally()
    for piece in pieces:
        if piece.candles.refusal:
            raise DataError(piece.candles.refusal)
        tally.add(piece.tally, options)
    return tally


def _funding_for(
    symbols: list[str], source: Source, options: Options
) -> dict[str, list[tuple[KeptRows, Tally]]]:
    found = funding_by_symbol(source, options)
    by_key = {aliases.key(symbol): parts for symbol, parts in found.items()}
    if len(symbols) == len(found) == 1 and not (options.select and all(found)):
        return dict(zip(symbols, found.values(), strict=True))
    keys = {
        symbol: aliases.key(symbol if aliases.key(symbol) in by_key else options.select or symbol)
        for symbol in symbols
    }
    matched = {symbol: by_key[key] for symbol, key in keys.items() if key in by_key}
    if not matched:
        held = ", ".join(repr(each[:40]) for each in list(found)[:12] if each) or "one unnamed market"
        raise DataError(
            f"The funding is of {held}, and the prices are of {', '.join(repr(each[:40]) for each in symbols[:12])}. "
            "Give both files the same symbols, or import one market with --select and its own funding."
        )
    return matched


def _refuse_mixed_markets(parts: list[KeptRows], from_points: bool) -> None:
    """Dropping the rows that disagree, or gathering them into bars, would make one market of several."""
    for part in parts:
        may_be_trades = from_points and (part.time % DAY_SECONDS).any()
        if may_be_trades or (np.diff(part.time) > 0).all():
            continue
        if len(np.unique(part.time)) < 0.7 * len(part.time) and share_times([part]):
            raise part.table.lacks(
                "symbol",
                "Most of its times have several prices. If it holds several markets, pass --columns symbol=NAME. "
                "If the time of day has its own column, pass --columns time=NAME.",
            )


def _with_unit(market: Market, pieces: Sequence[Piece], tally: Tally) -> Market:
    known = (
        {Unit.BASE, Unit.SHARES}
        if market.instrument in (Instrument.EQUITY, Instrument.FUTURE)
        else {Unit.BASE}
    )
    unknown = [piece.candles for piece in pieces if piece.candles.unit not in known]
    if unknown:
        tally.note(unknown[0].doubt)
    # A currency's plain volume counts ticks. Only coins trade on every day.
    may_be_money = market.days_per_year == ROUND_THE_CLOCK and any(
        each.unit is Unit.SHARES for each in unknown
    )
    return replace(market, volume_unit_unknown=bool(unknown), volume_may_be_money=may_be_money)


def _closed(market: Market, now: float, tally: Tally) -> Market:
    """Stored, an unfinished bar would be traded on as if it were final."""
    last = int(market.bars.timestamp[-1])
    if market.resolution or len(market.bars) < 3 or not last <= now < market.close_time():
        return market
    tally.note(f"Left out the bar at {iso(last)}, which has not closed yet.")
    return replace(market, bars=market.bars[:-1])


def _to_fractions(parts: list[KeptRows], tally: Tally) -> None:
    """A longshot at one cent looks like a certainty alone, so a table's markets are judged together."""
    in_cents = {id(part.table) for part in parts if np.median(part.values[0]) > 1}
    for part in parts:
        if id(part.table) in in_cents:
            part.values[:-1] = [np.round(price / 100, 12) for price in part.values[:-1]]
            tally.note("Prices were read as cents.")


def _from_points(
    parts: list[KeptRows], bar_seconds: int, instrument: Instrument | None, tally: Tally
) -> Bars:
    time, (price, volume) = joined(parts)
    if instrument is Instrument.BINARY and (settled := (price == 0) | (price == 1)).any():
        tally.note("Prices of exactly 0 or 1 are settlements, and were left out.")
        time, price, volume = time[~settled], price[~settled], volume[~settled]
    return to_bars(time, price, volume, bar_seconds) if len(time) else Bars(time, *[price] * 5)


def _from_candles(parts: list[KeptRows], options: Options, tally: Tally) -> Bars:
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
    if len(outcomes) > 1:
        raise DataError(f"{name} is said to have resolved both yes and no. Give it one resolution.")
    # A file says how a market ended but not when, and no earlier time than its last close is safe.
    resolution = (
        Resolution(bar_close(int(bars.timestamp[-1]), bar_seconds), outcomes.pop()) if outcomes else None
    )
    market = Market(name, bars, bar_seconds, days, False, instrument or Instrument.SPOT, funding, resolution)
    if funding or resolution or instrument is Instrument.BINARY:
        check_market(market)
    return market
