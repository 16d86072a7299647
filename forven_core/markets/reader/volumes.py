"""Which of a table's columns is the volume, and what it counts."""

import re
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from forven_core.markets.bars import Floats
from forven_core.markets.reader import aliases
from forven_core.markets.reader.rows import Rows, Tally
from forven_core.markets.reader.table import Table
from forven_core.markets.schedule import ROUND_THE_CLOCK, infer_bar_seconds, infer_days_per_year
from forven_core.markets.validation import NO_TIME

_VOLUME_OF_AN_ASSET = re.compile(r"[Vv]ol(?:ume)?[ _]\(?(?!E?MA\b|SMA\b)[A-Z0-9]{2,10}\)?|volume_[a-z]{3,4}")
_IN_DOLLARS = re.compile(r"\$|(?<![a-z])(?:usd[tc]?|busd|fdusd|quote)(?![a-z])", re.IGNORECASE)
_MARKET_CAP = re.compile(r"market[ _]?cap", re.IGNORECASE)  # with no scale after it
_STILL = 1e-9  # a spread that is only rounding
_MOST_TURNS = 10  # of an asset's whole supply, in its usual bar
_LEAST_SUPPLY = 1e6  # Below this, the market cap may be written in millions.


class Unit(Enum):
    BASE = auto()
    QUOTE = auto()
    TICKS = auto()


def named_volumes(table: Table) -> list[int]:
    """Every column that could be the volume, the likeliest first."""
    of_assets = [at for at, name in enumerate(table.names) if _VOLUME_OF_AN_ASSET.fullmatch(name)]
    real = dict.fromkeys([*_called(table, aliases.VOLUME), *of_assets, *_called(table, aliases.QUOTE_VOLUME)])
    units_first = sorted(real, key=lambda at: _named_unit(table.names[at]) is Unit.QUOTE)
    return [*units_first[:3], *_called(table, aliases.TICK_VOLUME)[:1]]


def witnesses(table: Table) -> list[int]:
    """Other columns that `choose_volume` reads."""
    return [*_amounts(table), *_market_caps(table)]


def choose_volume(rows: Rows, columns: Sequence[int], close: Floats, tally: Tally) -> tuple[int | None, Unit]:
    """The first that is not all zero, unless it is another's value. Figures outweigh headings."""
    traded = [at for at in columns if (rows.numbers[at] > 0).any()]
    traded.sort(key=lambda at: bool(np.isnan(rows.numbers[at]).mean() > 0.5))  # mostly blank ones last
    if not columns:
        return None, Unit.BASE
    first, *rest = traded or columns[:1]
    names = [name[:40] for name in rows.table.names]
    heading, unit = names[first], _named_unit(names[first])
    for base in [*rest, *_amounts(rows.table)]:
        if _is_worth(rows.numbers[first], rows.figures(base), close):
            tally.note(
                f"{heading!r} is the value of {names[base]!r} in the quote currency, so that is the volume."
            )
            return base, Unit.BASE
    divided = "a value in the quote currency, and divided by each bar's typical price."
    if unit is Unit.TICKS:
        tally.note(
            f"{heading!r} counts ticks. Rules read it as the volume, but it tells nothing of capacity."
        )
    elif unit is Unit.QUOTE:
        tally.note(f"{heading!r} is taken for {divided} If it counts units, call it 'volume'.")
    elif (witness := _shown_as_value(rows, first, rest, close)) is not None:
        tally.note(f"Given {names[witness]!r}, {heading!r} is taken for {divided}")
        return first, Unit.QUOTE
    return first, unit


def _is_worth(value: Floats, units: Floats, close: Floats) -> bool:
    """Whether their ratio is the price. One of lots or thousands may be near it, but does not move with it."""
    with np.errstate(all="ignore"):
        ratio, price = np.log(value / units), np.log(close)
        near = (np.abs(ratio - price) < np.minimum(0.2, np.abs(ratio + price))) & (ratio != 0)
    if near.mean() <= 0.5:
        return False
    ratio, price = ratio[near], price[near]
    as_price, as_lots, as_inverse = (np.std(ratio - power * price) for power in (1, 0, -1))
    return bool(as_price <= 2 * min(as_lots, as_inverse) + _STILL)


def _shown_as_value(rows: Rows, column: int, others: Sequence[int], close: Floats) -> int | None:
    """A column in the quote currency that it repeats, or a market cap too small for it to count units."""
    volume = rows.numbers[column]
    for at in others:
        if _named_unit(rows.table.names[at]) is Unit.QUOTE and np.array_equal(volume, rows.numbers[at], True):
            return at
    for at in _market_caps(rows.table):
        cap = rows.figures(at)
        fits_only_as_value = (volume * close > _MOST_TURNS * cap) & (volume < cap)
        if np.mean(fits_only_as_value & (cap > _LEAST_SUPPLY * close)) > 0.5 and _never_shuts(rows):
            return at
    return None


def _never_shuts(rows: Rows) -> bool:
    """As a coin. A share's volume counts shares, and its market cap is often in thousands or another currency."""
    times = np.unique(rows.time[rows.time != NO_TIME])
    return len(times) > 1 and infer_days_per_year(times, infer_bar_seconds(times)) == ROUND_THE_CLOCK


def _named_unit(heading: str) -> Unit:
    if aliases.key(heading) in aliases.TICK_VOLUME:
        return Unit.TICKS
    in_quote = aliases.key(heading) in aliases.QUOTE_VOLUME or _IN_DOLLARS.search(heading)
    return Unit.QUOTE if in_quote else Unit.BASE


def _amounts(table: Table) -> list[int]:
    return [at for at in _called(table, aliases.AMOUNT) if any(table.cells(at))][:1]


def _market_caps(table: Table) -> list[int]:
    return [
        at for at, name in enumerate(table.names) if _MARKET_CAP.fullmatch(name) and any(table.cells(at))
    ][:1]


def _called(table: Table, spellings: Sequence[str]) -> list[int]:
    keys = [aliases.key(name) for name in table.names]
    return [at for spelling in spellings for at, key in enumerate(keys) if key == spelling]
