"""Tables of single prices at irregular times, as prediction markets give them."""

from collections.abc import Sequence

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Floats, Ints, bar_opens
from forven_core.markets.instrument import Instrument
from forven_core.markets.reader import aliases, limits
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import Rows, Tally, numeric_columns
from forven_core.markets.reader.table import Table
from forven_core.markets.validation import Mask

_USUAL_BAR_SECONDS = np.array([60, 300, 900, 1800, 3600, 4 * 3600, 6 * 3600, 12 * 3600, DAY_SECONDS])
_NOT_BARS = "For bars, add it. For single prices pass --instrument, and for other data --series or --events."


def read_points(
    table: Table, options: Options, tally: Tally, instrument: Instrument | None, other: Sequence[int | None]
) -> tuple[Rows, Mask, dict[str, Floats]]:
    """The rows, those to keep, and the prices by heading: one unnamed column, or one for each market.

    Unless `instrument` is given, the table must show that it is of binary markets.
    """
    price = table.find(aliases.PRICE)
    columns = [price] if price is not None else [at for at in numeric_columns(table) if at not in other]
    if not columns:
        raise table.lacks("open", _NOT_BARS)
    limits.check_count(table.label, len(columns), limits.MAX_MARKETS, "markets")
    rows = Rows(table, options, tally, columns, other)
    prices = np.array([rows.numbers[at] for at in columns])
    blank = np.array([rows.blank(at) for at in columns])
    if instrument is None and not _shows_chances(table, prices):
        raise table.lacks("open", _NOT_BARS)

    binary = instrument in (None, Instrument.BINARY)
    priced = (prices >= 0) & (prices <= 100) if binary else (prices > 0) & np.isfinite(prices)

    def fault(row: int) -> str:
        at = int((priced | blank)[:, row].argmin())
        bounds = "from 0 to 1, or to 100 cents" if binary else "above zero"
        return rows.unreadable(row, [columns[at]]) or f"price {prices[at, row]:.12g} is not {bounds}"

    empty = np.asarray(blank.all(0))
    kept = rows.keep((priced | blank).all(0) & ~empty, fault, empty)
    if len(columns) == 1:
        return rows, kept, {"": prices[0]}
    headings = [table.names[at] or f"column {at + 1}" for at in columns]
    if len(set(headings)) < len(headings):
        raise DataError(f"{table.label} has two columns of one name. Give each market its own.")
    return rows, kept, dict(zip(headings, prices, strict=True))


def _shows_chances(table: Table, prices: Floats) -> bool:
    """Its columns are named as only chances are, or those of rival outcomes add up to about a certainty."""
    quoted = np.abs(prices) < 1e100  # neither missing, nor too large to add up
    if not quoted.any():
        return False
    if table.find((*aliases.CHANCE, *aliases.RESOLUTION)) is not None:
        return bool(np.median(prices[quoted]) <= 100)
    counts = quoted.sum(0)
    totals = np.where(quoted, prices, 0).sum(0)[counts == counts.max()]
    certainty = 100 if prices[quoted].max() > 1 else 1
    return bool(counts.max() > 1 and 0.9 <= np.median(totals) / certainty <= 1.15)


def usual_bar_seconds(times: Sequence[Ints]) -> int:
    """The usual timeframe that is nearest to the commonest step between one market's prices."""
    steps = np.concatenate([np.diff(np.unique(each)) for each in times])
    edges = np.sqrt(_USUAL_BAR_SECONDS[1:] * _USUAL_BAR_SECONDS[:-1])
    return int(_USUAL_BAR_SECONDS[np.bincount(np.searchsorted(edges, steps), minlength=1).argmax()])


def to_bars(time: Ints, price: Floats, bar_seconds: int) -> Bars:
    """A bar for each period that has a price, made of that period's prices alone. Volume is 0."""
    if time[0] > time[-1]:
        time, price = time[::-1], price[::-1]
    order = np.argsort(time, kind="stable")
    price = price[order]
    stamps, first = np.unique(bar_opens(time[order], bar_seconds), return_index=True)
    high, low = np.maximum.reduceat(price, first), np.minimum.reduceat(price, first)
    return Bars(
        stamps, price[first], high, low, price[np.append(first[1:], len(price)) - 1], np.zeros(len(first))
    )
