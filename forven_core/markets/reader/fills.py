"""An account's own trades, as exchanges export them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc

from forven_core.markets.arrow import as_text, matches
from forven_core.markets.reader import aliases
from forven_core.markets.reader.numbers import blanks, read_numbers
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import Rows, Tally
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import Table
from forven_core.markets.reader.times import MICROS

_BUYS = r"buy|b|bid|bought|open long|close short"
_SELLS = r"sell|s|a|ask|sold|open short|close long"
_WITH_ASSET = r"^(?P<number>.*?[\d.])\s*(?P<asset>[A-Z]{2}[A-Z0-9]*)?\s*$"
_COLUMNS = {
    "symbol": aliases.MARKET,
    "side": aliases.SIDE,
    "price": aliases.FILL_PRICE,
    "quantity": aliases.QUANTITY,
}


@dataclass(frozen=True, slots=True)
class Fill:
    """`time` is in seconds since 1970 UTC. `fee` is as written, and None if the source gives none."""

    time: float
    symbol: str
    side: Literal["buy", "sell"]
    price: float
    quantity: float
    fee: float | None
    fee_asset: str | None


def read_fills(source: Source, **given: Any) -> list[Fill]:
    """Oldest first. Rows that are alike all count, because one order often fills in equal parts."""
    options, tally = Options(**given), Tally()
    tables = each_table(source, options, lambda table: _fills(table, options, tally))
    return sorted((fill for fills in tables for fill in fills), key=lambda fill: fill.time)


def _fills(table: Table, options: Options, tally: Tally) -> list[Fill]:
    found = []
    for name, spellings in _COLUMNS.items():
        if (column := table.find(spellings)) is None:
            raise table.lacks(name, "Give each fill's time, symbol, side, price and quantity.")
        found.append(column)
    symbol, side, price, quantity = found
    fee, fee_asset = table.find(aliases.FEE), table.find(aliases.FEE_ASSET)
    rows = Rows(table, options, tally, [], [*found, fee, fee_asset])

    # Some exchanges write an amount and its asset in one cell: 0.96LTC.
    amounts = [at for at in (price, quantity, fee) if at is not None]
    split = {at: pc.extract_regex(as_text(rows.columns[at]), _WITH_ASSET).flatten() for at in amounts}
    numbers = read_numbers(table.label, [split[at][0] for at in amounts], options.decimal)
    rows.numbers = dict(zip(amounts, numbers, strict=True))
    buys, sells = (
        matches(as_text(rows.columns[side]), rf"(?i)^\s*({words})\s*$") for words in (_BUYS, _SELLS)
    )
    symbols = _texts(rows, symbol)
    prices, quantities = numbers[0], np.abs(numbers[1])
    sound = (buys | sells) & (prices > 0) & (quantities > 0) & np.isfinite(prices * quantities)
    sound &= np.array(symbols, object) != ""

    fees, assets = np.full(len(sound), np.nan), [""] * len(sound)
    if fee is not None:
        fees, assets = numbers[2], split[fee][1].to_pylist()
        sound &= np.isfinite(fees) | blanks(rows.columns[fee], fees)
    if fee_asset is not None:
        assets = _texts(rows, fee_asset)

    def fault(row: int) -> str:
        if unreadable := rows.unreadable(row, [price, quantity]):
            return unreadable
        if not (buys[row] or sells[row]):
            return f"side {(rows.written(side, row) or '')[:40]!r} is neither buy nor sell"
        if prices[row] <= 0 or quantities[row] == 0:
            return "the price and the quantity must be above zero"
        return rows.unreadable(row, amounts) or "symbol is missing"

    kept = np.flatnonzero(rows.keep(sound, fault))
    if len(kept) and rows.micros[kept[0]] > rows.micros[kept[-1]]:
        kept = kept[::-1]  # so that fills of one second stay in the order that they happened
    return [
        Fill(
            int(rows.micros[at]) / MICROS,
            symbols[at],
            "buy" if buys[at] else "sell",
            float(prices[at]),
            float(quantities[at]),
            None if np.isnan(fees[at]) else float(fees[at]),
            assets[at] or None,
        )
        for at in kept.tolist()
    ]


def _texts(rows: Rows, column: int) -> list[str]:
    words, codes = rows.words(column)
    return [words[code] for code in codes.tolist()]
