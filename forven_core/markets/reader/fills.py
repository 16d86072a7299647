"""An account's own trades, as exchanges export them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forven_core.errors import DataError
from forven_core.markets.arrow import as_text, matches
from forven_core.markets.reader import aliases
from forven_core.markets.reader.numbers import blanks, read_numbers
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import Rows, Tally
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import SAMPLE_ROWS, Table
from forven_core.markets.reader.times import MICROS

_BUYS = r"buy|b|bid|bought|open long|close short"
_SELLS = r"sell|s|a|ask|sold|open short|close long"
_WITH_ASSET = r"^(?P<number>.*?[\d.]%?)\s*(?P<asset>[A-Z]{2}[A-Z0-9]*)?\s*$"
_COLUMNS = {
    "symbol": aliases.MARKET,
    "price": aliases.FILL_PRICE,
    "quantity": aliases.QUANTITY,
}


@dataclass(frozen=True, slots=True)
class ExportedFill:
    """`time` is in seconds since 1970 UTC. `fee` is an amount, and None if the source gives none."""

    time: float
    symbol: str
    side: Literal["buy", "sell"]
    price: float
    quantity: float
    fee: float | None
    fee_asset: str | None


def read_fills(source: Source, **given: Any) -> list[ExportedFill]:
    """Oldest first. Rows that are alike all count, because one order often fills in equal parts."""
    options, tally = Options(**given), Tally()
    tables = each_table(source, options, lambda table: _fills(table, options, tally))
    return sorted((fill for fills in tables for fill in fills), key=lambda fill: fill.time)


def _fills(table: Table, options: Options, tally: Tally) -> list[ExportedFill]:
    table = _unnested(table)
    found = {role: at for role, spellings in _COLUMNS.items() if (at := table.find(spellings)) is not None}
    if missing := [role for role in _COLUMNS if role not in found]:
        raise _lacks(table, missing)
    symbol, price, quantity = found.values()
    side, fee, fee_asset = map(table.find, (aliases.SIDE, aliases.FEE, aliases.FEE_ASSET))
    rows = Rows(table, options, tally, [], [*found.values(), side, fee, fee_asset])

    # Some exchanges write an amount and its asset in one cell: 0.96LTC.
    amounts = [at for at in (price, quantity, fee) if at is not None]
    split = {at: pc.extract_regex(as_text(rows.columns[at]), _WITH_ASSET).flatten() for at in amounts}
    numbers = read_numbers(table.label, [split[at][0] for at in amounts], options.decimal)
    rows.numbers = dict(zip(amounts, numbers, strict=True))
    buys, sells = numbers[1] > 0, numbers[1] < 0
    if side is not None:
        buys, sells = (
            matches(as_text(rows.columns[side]), rf"(?i)^\s*({words})\s*$") for words in (_BUYS, _SELLS)
        )
    elif not sells.any():
        raise _lacks(table, ["side"])
    symbols = _texts(rows, symbol)
    prices, quantities = numbers[0], np.abs(numbers[1])
    sound = (buys | sells) & (prices > 0) & (quantities > 0) & np.isfinite(prices * quantities)
    sound &= np.array(symbols, object) != ""

    fees, assets = np.full(len(sound), np.nan), [""] * len(sound)
    if fee is not None:
        fees, assets = numbers[2], split[fee][1].to_pylist()
        fees = np.where(matches(split[fee][0], "%"), fees * prices * quantities, fees)
        sound &= np.isfinite(fees) | blanks(rows.columns[fee], fees)
    if fee_asset is not None:
        assets = _texts(rows, fee_asset)

    def fault(row: int) -> str:
        if unreadable := rows.unreadable(row, [price, quantity]):
            return unreadable
        if side is not None and not (buys[row] or sells[row]):
            return f"side {(rows.written(side, row) or '')[:40]!r} is neither buy nor sell"
        if prices[row] <= 0 or quantities[row] == 0:
            return "the price and the quantity must be above zero"
        return rows.unreadable(row, amounts) or "symbol is missing"

    kept = np.flatnonzero(rows.keep(sound, fault))
    if len(kept) and rows.micros[kept[0]] > rows.micros[kept[-1]]:
        kept = kept[::-1]  # so that fills of one second stay in the order that they happened
    return [
        ExportedFill(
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


def _lacks(table: Table, roles: list[str]) -> DataError:
    flag = ",".join(f"{role}=NAME" for role in roles)
    return table.lacks(roles[0], f"Say which it is with --columns {flag}.")


def _unnested(table: Table) -> Table:
    """An order history lists each order's fills below it, indented and under a header of their own."""
    inner = next(
        (row for row in table.sample if not row[0] and aliases.key("".join(row[:2])) in aliases.DATE), None
    )
    if inner is None:
        return table
    inherited = [at for at in map(table.find, (aliases.MARKET, aliases.SIDE)) if at is not None]
    cells = [as_text(column).to_pylist() for column in table.read(range(len(inner)))]
    fills: list[list[str | None]] = []
    order: list[str | None] = [None] * len(inherited)
    for row in zip(*cells, strict=True):
        order = [row[at] for at in inherited] if row[0] else order
        # Every other row stays as a blank one, so that the rows keep their numbers.
        fills.append(
            [*row, *order] if not row[0] and row[1] != inner[1] else [None] * (len(row) + len(order))
        )
    return Table(
        table.label,
        [*inner, *(table.keys[at] for at in inherited)],
        [[cell or "" for cell in row] for row in fills[:SAMPLE_ROWS]],
        lambda columns: [pa.array([row[at] for row in fills], pa.large_string()) for at in columns],
        table.first_row,
        table.skipped,
    )


def _texts(rows: Rows, column: int) -> list[str]:
    words, codes = rows.words(column)
    return [words[code] for code in codes.tolist()]
