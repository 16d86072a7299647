"""Which of a table's columns is the volume, and what it counts."""

import re
import shlex
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats
from forven_core.markets.reader import aliases
from forven_core.markets.reader.rows import Rows
from forven_core.markets.reader.table import Table

_VOLUME_OF_AN_ASSET = re.compile(r"[Vv]ol(?:ume)?[ _]\(?(?!E?MA\b|SMA\b)[A-Z0-9]{2,10}\)?|volume_[a-z]{3,4}")
_IN_DOLLARS = re.compile(r"\$|(?<![a-z])(?:usd[tc]?|busd|fdusd|quote)(?![a-z])", re.IGNORECASE)
_AS_EXCHANGES_WRITE_IT = ("", "volume", "vol", "v")  # Aggregators, which sum dollars, write "Volume".
_MOST_VALUE = 1e12  # traded in a usual bar of any market


class Unit(Enum):
    BASE = auto()
    SHARES = auto()  # for a share, but for a coin it may as well be dollars
    UNKNOWN = auto()


def volume_columns(
    table: Table, among: Sequence[int], of_trades: bool = False
) -> tuple[list[int], list[int]]:
    """Those that could be the volume, the likeliest first, and those that could be its value in money."""

    def called(*spellings: str) -> list[int]:
        return sorted(
            (at for at in among if table.keys[at] in spellings),
            key=lambda at: spellings.index(table.keys[at]),
        )

    if not table.given.isdisjoint(aliases.VOLUME_ROLES):
        return called(*aliases.VOLUME, *aliases.QUOTE_VOLUME, *aliases.TICK_VOLUME), []
    of_assets = [at for at in among if _names_asset(table, at)]
    sizes = called(*aliases.SIZE) if of_trades else []
    real = dict.fromkeys([*called(*aliases.VOLUME), *of_assets, *sizes, *called(*aliases.QUOTE_VOLUME)])
    volumes = [*sorted(real, key=lambda at: _in_quote(table, at))[:3], *called(*aliases.TICK_VOLUME)[:1]]
    values = [at for at in real if _in_quote(table, at)] + called("amount", "marketcap")
    return volumes, values[:1]


def read_volume(
    rows: Rows, columns: Sequence[int], values: Sequence[int], price: Floats
) -> tuple[int | None, Floats, Unit]:
    """The first column that shows any trading, its figures in units, and how sure that unit is."""
    columns = [at for at in columns if not _is_placeholder(rows.numbers[at])]
    if not columns:
        rows.tally.note("There is no volume, so every bar's is 0.")
        return None, np.zeros(len(price)), Unit.BASE
    at = min(
        columns, key=lambda at: (not (rows.numbers[at] > 0).any(), np.isnan(rows.numbers[at]).mean() > 0.5)
    )
    table, blank = rows.table, rows.blank(at)
    if (blank & np.isfinite(price)).any():
        rows.tally.note("Where a bar's volume is blank, it is taken as 0.")
    volume, heading = np.where(blank, 0.0, rows.numbers[at]), table.names[at][:40] or f"column {at + 1}"
    if table.keys[at] in aliases.TICK_VOLUME:
        rows.tally.note(f"{heading!r} counts ticks. Rules read it as the volume, but capacity is unknown.")
        return at, volume, Unit.UNKNOWN
    if not _in_quote(table, at):
        is_given = "volume" in table.given or not volume.any()
        return at, volume, Unit.BASE if is_given else _unit(rows, at, values, volume * price)
    rows.tally.note(f"{heading!r} is in the quote currency, and was divided by each bar's typical price.")
    has_scale = "(" in heading and not _IN_DOLLARS.search(heading) and "quote_volume" not in table.given
    return at, np.where(price > 0, volume / price, volume), Unit.UNKNOWN if has_scale else Unit.BASE


def unknown_unit(table: Table, column: int) -> str:
    name = "volume" if table.symbols[column] else table.names[column][:40] or column + 1
    units, money = (shlex.quote(f"{role}={name}") for role in ("volume", "quote_volume"))
    return (
        f"{name!r} could count units or money, so capacity is in doubt. To settle it, import the file again "
        f"with --replace and --columns {units} for units, or --columns {money} for money."
    )


def _unit(rows: Rows, column: int, values: Sequence[int], worth: Floats) -> Unit:
    """`worth` is what was traded if the column counts units. A column of money beside it must agree."""
    table, heading = rows.table, rows.table.names[column]
    if np.mean(worth > _MOST_VALUE) > 0.5:
        return Unit.SHARES
    for at in values:
        if at != column and ((value := rows.figures(at)) > 0).any():
            agrees = np.mean(np.abs(np.log(worth / value)[value > 0]) < 0.2) > 0.5
            if agrees or table.keys[column] not in aliases.BASE_VOLUME:
                return Unit.BASE if agrees else Unit.SHARES
    says_units = table.keys[column] in (*aliases.BASE_VOLUME, *aliases.SIZE) or _names_asset(table, column)
    # Aggregators give bars within a day in whole dollars, if at all.
    in_fractions = len(np.unique(rows.time % DAY_SECONDS)) > 3 and np.mean(rows.numbers[column] % 1 > 0) > 0.5
    is_exchanges = (heading in _AS_EXCHANGES_WRITE_IT or in_fractions) and not any(
        key in aliases.ADJUSTED for key in table.keys
    )
    return Unit.BASE if says_units or is_exchanges else Unit.SHARES


def _is_placeholder(volume: Floats) -> bool:
    """Brokers write -1 throughout for a market that has no volume."""
    return bool((volume == -1).any() and ((volume == -1) | np.isnan(volume)).all())


def _names_asset(table: Table, column: int) -> bool:
    return not table.symbols[column] and bool(_VOLUME_OF_AN_ASSET.fullmatch(table.names[column]))


def _in_quote(table: Table, column: int) -> bool:
    named = (
        "volume" not in table.given and not table.symbols[column] and _IN_DOLLARS.search(table.names[column])
    )
    return table.keys[column] in aliases.QUOTE_VOLUME or bool(named)
