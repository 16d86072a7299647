"""Which of a table's columns hold each market's prices and volume."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forven_core.errors import DataError
from forven_core.markets.bars import Bars
from forven_core.markets.reader import aliases
from forven_core.markets.reader.rows import Rows, numeric_columns, time_columns
from forven_core.markets.reader.table import Table
from forven_core.markets.reader.volumes import volume_columns
from forven_core.markets.validation import possible_rows

_PRICES = {"open": aliases.OPEN, "high": aliases.HIGH, "low": aliases.LOW, "close": aliases.CLOSE}
# Where the open, high, low and close stand when nothing names them: as most have it, then as Bitfinex and
# KuCoin do, then as Coinbase does.
_ORDERS = ((0, 1, 2, 3), (0, 2, 3, 1), (2, 1, 0, 3))
_MOST_INDICATORS = 20  # beside the bars of one market
NAME_THE_BARS = "Name them with --columns open=NAME,high=NAME,low=NAME,close=NAME,volume=NAME."


class Columns(NamedTuple):
    """One market's columns."""

    prices: list[int]  # the open, high, low and close, or a single price
    adjusted: int | None = None
    volumes: Sequence[int] = ()  # the likeliest first
    values: Sequence[int] = ()  # sums of money, which may show what the volume counts

    @property
    def numeric(self) -> list[int]:
        return [*self.prices, *([] if self.adjusted is None else [self.adjusted]), *self.volumes]


def market_columns(table: Table) -> dict[str, Columns]:
    """By symbol if markets stand side by side, and otherwise under an empty name."""
    times = time_columns(table)
    numeric = [at for at in numeric_columns(table) if table.keys[at] not in aliases.LABELS]
    if not any(table.names) and table.find(aliases.CLOSE) is None:
        return {"": _unnamed(table, [at for at in numeric if at > times[0] and not table.keys[at]])}
    by_symbol = defaultdict(list)
    for at, symbol in enumerate(table.symbols):
        if table.keys[at] and at not in times:
            by_symbol[symbol].append(at)
    shared = by_symbol.pop("", [])
    if not by_symbol and _is_wide(table, shared, numeric):
        return _wide(table, numeric)
    if len(by_symbol) <= 1 or table.find(aliases.CLOSE, shared) is not None:
        return {"": _named(table, sorted(set(shared).union(*by_symbol.values())))}
    return {symbol: _named(table, [*own, *shared]) for symbol, own in by_symbol.items()}


def settled_by_position(rows: Rows, columns: Columns) -> Columns:
    """With no header, only the numbers can show the order of the prices, and where the volume is."""
    if any(rows.table.names) or rows.table.find(aliases.CLOSE) is not None:
        return columns
    prices = max(_orders(columns.prices), key=lambda order: _share_possible(rows, order))
    for at in columns.volumes:
        # A further price, such as a mean or an ask, may stand before the volume.
        numbers, span = rows.numbers[at], [rows.numbers[each] for each in prices]
        is_price = (numbers >= 0.99 * np.min(span, 0)) & (numbers <= 1.01 * np.max(span, 0))
        if rows.table.keys[at] or is_price.mean() <= 0.9 or (len(prices) > 1 and at == columns.volumes[-1]):
            return Columns(prices, volumes=[at])
    return Columns(prices)


def refuse_unnamed_bars(rows: Rows, columns: Sequence[int]) -> None:
    """Columns with unknown headings would each become a market, though together they may be one's bars."""
    names = rows.table.names
    if not 4 <= len(columns) <= _MOST_INDICATORS or all(aliases.is_ticker(names[at]) for at in columns):
        return
    for order in _orders(columns[:4]):
        high, low = (rows.numbers[at] for at in order[1:3])
        if _share_possible(rows, order) > 0.9 and np.mean(high < 1.2 * low) > 0.5:
            roles = dict(zip(_PRICES, order, strict=True))
            if len(columns) == 5 and rows.table.keys[columns[4]] not in aliases.ANY_VOLUME:
                roles["volume"] = columns[4]
            flag = shlex.quote(",".join(f"{role}={names[at][:60]}" for role, at in roles.items()))
            raise rows.table.lacks("open", f"They look like bars. If so, pass --columns {flag}")


def _orders(columns: Sequence[int]) -> list[list[int]]:
    return [[columns[at] for at in order] for order in _ORDERS] if len(columns) > 1 else [list(columns)]


def _share_possible(rows: Rows, prices: Sequence[int]) -> float:
    time = rows.time[:10_000]
    values = [*(rows.numbers[at][: len(time)] for at in (list(prices) * 4)[:4]), np.zeros(len(time))]
    return float(possible_rows(Bars(time, *values)).mean())


def _unnamed(table: Table, after_time: list[int]) -> Columns:
    if not after_time:
        raise table.lacks("close", "Give its number, as in --columns close=2.")
    count = 4 if len(after_time) >= 4 else 1
    given, _ = volume_columns(table, range(len(table.names)))
    unnamed = after_time[count : count + 2] if table.given.isdisjoint(aliases.VOLUME_ROLES) else []
    return Columns(after_time[:count], volumes=[*given, *unnamed])


def _is_wide(table: Table, among: Sequence[int], numeric: Sequence[int]) -> bool:
    """Whether each column is a market. O, LOW and C are tickers as well as headings."""
    if not table.given.isdisjoint((*_PRICES, "price")):
        return False
    known = {*aliases.HEADINGS, *aliases.ADJUSTED, *aliases.TICK_VOLUME}
    strangers = sum(table.keys[at] not in known for at in numeric)
    found = [table.find(each, among) for each in (*_PRICES.values(), aliases.CHANCE, aliases.ADJUSTED)]
    headings = [table.names[at] for at in found if at is not None]
    in_lower_case = all(table.names[at].islower() for at in numeric)
    if not all(aliases.is_ticker(name.upper() if in_lower_case else name) for name in headings):
        return False
    return not headings or strangers > (int(in_lower_case) if None in found[:4] else _MOST_INDICATORS)


def _wide(table: Table, numeric: list[int]) -> dict[str, Columns]:
    if not numeric:
        raise table.lacks("open", f"{NAME_THE_BARS} For a list of dates, pass --events.")
    headings = [table.names[at] for at in numeric] if len(numeric) > 1 else [""]
    if len(set(headings)) < len(headings):
        raise DataError(f"{table.label} has two columns of one name. Give each market its own.")
    return {heading: Columns([at]) for heading, at in zip(headings, numeric, strict=True)}


def _named(table: Table, among: Sequence[int]) -> Columns:
    found = {role: table.find(spellings, among) for role, spellings in _PRICES.items()}
    adjusted = table.find(aliases.ADJUSTED, among)
    if found["close"] is None:
        found["close"] = adjusted if adjusted is not None else table.find(aliases.CHANCE, among)
    if sum(found[role] is not None for role in ("open", "high", "low")) < 2:
        found = {"close": found["close"]}
    if missing := [role for role, at in found.items() if at is None]:
        flag = ",".join(f"{role}=NAME" for role in missing)
        raise table.lacks(missing[0], f"Say which it is with --columns {flag}.")
    prices = [at for at in found.values() if at is not None]
    return Columns(prices, adjusted, *volume_columns(table, among, of_trades=len(prices) == 1))
