"""What each table has of each market, and which of those pieces are one market."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from posixpath import commonpath
from typing import NamedTuple

import numpy as np

from forven_core.errors import DataError, did_you_mean
from forven_core.markets.bars import Floats
from forven_core.markets.instrument import Instrument
from forven_core.markets.reader import aliases, limits
from forven_core.markets.reader.candles import Candles, opening_times, read_candles, read_chances
from forven_core.markets.reader.columns import market_columns, refuse_unnamed_bars, settled_by_position
from forven_core.markets.reader.further import REAL_PRICE, further_columns, in_real_prices, read_further
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.points import are_chances
from forven_core.markets.reader.rows import KeptRows, Rows, Tally, time_columns
from forven_core.markets.reader.series import settlements
from forven_core.markets.reader.table import Table
from forven_core.text import printable

_OUTCOMES = {"1": 1.0, "1.0": 1.0, "yes": 1.0, "true": 1.0, "0": 0.0, "0.0": 0.0, "no": 0.0, "false": 0.0}
_SUFFIXES = re.compile(
    r"(?i)\.(?:csv|tsv|txt|json|jsonl|ndjson|parquet|pq|feather|arrow|xls[xmb]?|ods|zip|gz)\b"
)
_PERIOD = re.compile(r"[-_ ./]*(?<!\d)(?:19|20)\d\d(?:[-_.]?(?:\d\d|[QH]\d)){0,2}(?!\d)| ?\(\d+\)")


class Piece(NamedTuple):
    """What one table has of one market. Its bad rows are only counted, until the market is known to be wanted."""

    symbol: str
    candles: Candles
    tally: Tally
    are_chances: bool
    outcomes: set[float]
    funding: list[tuple[KeptRows, Tally]]
    further: dict[str, Floats]  # a value for each row of `part`

    @property
    def part(self) -> KeptRows:
        return self.candles.part


def read_pieces(
    table: Table, options: Options, tally: Tally, instrument: Instrument | None
) -> Iterator[Piece]:
    markets = market_columns(table)
    limits.check_count(table.label, len(markets), limits.MAX_MARKETS, "markets")
    symbol, resolution, rate = map(table.find, (aliases.MARKET, aliases.RESOLUTION, aliases.FUNDING))
    numeric = [at for each in markets.values() for at in each.numeric]
    values = [at for each in markets.values() for at in each.values]
    is_future, (first, *others) = instrument is Instrument.FUTURE, markets.values()
    spare = {} if others else further_columns(table, first, is_future, tally)
    rows = Rows(table, options, tally, numeric, [symbol, resolution, rate, *values, *spare.values()])
    markets = {heading: settled_by_position(rows, columns) for heading, columns in markets.items()}
    chances = False
    are_bars = any(len(each.prices) > 1 for each in markets.values())
    if (are_bars or "close_time" in table.given) and table.keys[time_columns(table)[0]] in aliases.END:
        rows.time = opening_times(table.label, rows.time)
        tally.note("The file gives each bar's closing time, so its opening time was worked out from that.")
    if not are_bars:
        refuse_unnamed_bars(rows, [each.prices[0] for each in markets.values()])
        chances = instrument is Instrument.BINARY if instrument else are_chances(rows, list(markets.values()))
    groups = rows.by_symbol(symbol)
    alone = len(groups) == len(markets) == 1
    if not alone:
        rows.drop({})
    filled = read_further(rows, spare)
    resolution = resolution if len(markets) == 1 and (chances or instrument is Instrument.BINARY) else None
    rate = rate if len(markets) == 1 and instrument in (None, Instrument.PERPETUAL) and not chances else None
    for group, positions in groups.items():
        for heading, columns in markets.items():
            own = rows.take(positions, [*columns.numeric, *columns.values], alone=alone)
            further = {name: each if positions is None else each[positions] for name, each in filled.items()}
            priced = in_real_prices(own, columns, further) if is_future and REAL_PRICE in further else columns
            candles = read_chances(own, columns.prices[0]) if chances else read_candles(own, priced)
            further = {name: each[candles.part.kept] for name, each in further.items()}
            if len(markets) > 1:
                own.tally.empty_rows = 0  # Other markets traded then.
            other = rows.take(positions, [resolution, rate], alone=False)
            outcomes = set() if resolution is None else _outcomes(other, resolution, candles.part)
            funding = [] if rate is None else _funding(other, rate, own.tally)
            yield Piece(
                " ".join(filter(None, (group, heading))),
                candles,
                own.tally,
                chances,
                outcomes,
                funding,
                further,
            )


def _outcomes(rows: Rows, column: int, part: KeptRows) -> set[float]:
    words, codes = rows.words(column)
    said = (words[at].casefold() for at in np.unique(codes[part.kept]))
    return {_OUTCOMES[word] for word in said if word in _OUTCOMES}


def _funding(rows: Rows, column: int, tally: Tally) -> list[tuple[KeptRows, Tally]]:
    """A rate on every row may be the last one carried forward, and would be charged many times over."""
    part = settlements(rows, column)
    if len(part.time) > len(rows.time) / 2 and "funding_rate" not in rows.table.given:
        tally.note(
            "Most rows have a funding rate, so they were not taken for settlements. "
            "If each one is, pass the file as --funding too."
        )
        return []
    return [(part, rows.tally)] if len(part.time) else []


def by_market(label: str, pieces: Sequence[Piece], select: str | None) -> dict[str, list[Piece]]:
    """Each market's pieces under its symbol, or only those of the market selected."""
    found = _grouped(pieces, _symbols(pieces))
    if len(found.keys() - {""}) == 1:  # Rows that lack the only symbol are its own.
        found = {max(found): list(pieces)}
    short = _short_symbols(found)
    if select is None:
        return {short[symbol]: own for symbol, own in found.items()}
    for spelled in (str, str.casefold):
        for symbol, own in found.items():
            if spelled(select) in (spelled(symbol), spelled(short[symbol])):
                return {symbol: own}
    known = ", ".join(repr(each[:40]) for each in list(short.values())[:12] if each) or "one, unnamed"
    hint = did_you_mean(select[:100], short.values())
    raise DataError(f"{label} has no market {select[:100]!r}.{hint} It has {known}.")


def share_times(parts: Sequence[KeptRows]) -> bool:
    """Whether these rows give two prices for most of the times that repeat, as different markets do."""
    time, close = (
        np.concatenate(each) for each in zip(*((part.time, part.values[-2]) for part in parts), strict=True)
    )
    order = np.argsort(time, kind="stable")
    repeats = np.diff(time[order]) == 0
    differ = repeats & ~np.isclose(close[order][1:], close[order][:-1], rtol=1e-4, atol=0)
    return bool(differ.sum() > max(1, repeats.sum() / 2))


def _symbols(pieces: Sequence[Piece]) -> list[str]:
    """Files are one history, unless their symbols, their names or their prices show otherwise."""
    symbols, files = [piece.symbol for piece in pieces], [piece.part.table.label for piece in pieces]
    if len(set(symbols)) > 1 or len(set(files)) == 1 or "symbol" in pieces[0].part.table.given:
        return symbols
    folder = commonpath(files)  # of an archive's members
    names = [_SUFFIXES.sub("", file[len(folder) :]).lstrip("/") for file in files]
    undated = [_PERIOD.sub("", name).strip("-_ ./") for name in names]
    are_tickers = not symbols[0] and all(name.isupper() or name.isdecimal() for name in undated)
    for naming in [undated] if are_tickers else [symbols, undated]:
        groups = _grouped(pieces, naming).values()
        if not any(len(own) > 1 and share_times([piece.part for piece in own]) for own in groups):
            return naming
    return undated if all(undated) else names


def _grouped(pieces: Sequence[Piece], symbols: Sequence[str]) -> dict[str, list[Piece]]:
    found = defaultdict(list)
    for symbol, piece in zip(symbols, pieces, strict=True):
        found[symbol].append(piece)
    return found


def _short_symbols(symbols: Collection[str]) -> dict[str, str]:
    """Without the event that they all start with, as in `EVENT: Cut 25bps`, and fit to print."""
    of_one_event = len({symbol.rpartition(": ")[0] for symbol in symbols}) == 1
    short = {symbol: symbol.rpartition(": ")[2] if of_one_event else symbol for symbol in symbols}
    short = {symbol: printable(text).strip() for symbol, text in short.items()}
    return short if len(set(short.values())) == len(short) else {symbol: symbol for symbol in symbols}
