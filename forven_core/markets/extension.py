"""Adding bars to a market without changing those that it has."""

from dataclasses import replace

import numpy as np

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.bars import COLUMNS, Bars, Market
from forven_core.markets.timeframe import timeframe_label

_ANOTHER_NAME = "Import them under another name."


def extend(stored: Market, new: Market) -> Market:
    """The bars of both, or `stored` itself when `new` adds none."""
    if new.generated != stored.generated:
        kinds = ("generated", "real") if stored.generated else ("real", "generated")
        raise DataError(f"{stored.name} holds {kinds[0]} bars, and these are {kinds[1]}. {_ANOTHER_NAME}")
    if new.bar_seconds != stored.bar_seconds:
        held, given = timeframe_label(stored.bar_seconds), timeframe_label(new.bar_seconds)
        raise DataError(f"{stored.name} holds {held} bars, and these are {given}. {_ANOTHER_NAME}")

    times = stored.bars.timestamp
    after = np.searchsorted(times, new.bars.timestamp).clip(max=len(times) - 1)
    known = times[after] == new.bars.timestamp
    _refuse_changes(stored.name, stored.bars[after[known]], new.bars[known])
    added, after = new.bars[~known], after[~known]
    if not len(added):
        return stored

    for neighbour in (times[after], times[(after - 1).clip(min=0)]):
        overlaps = np.flatnonzero(np.abs(added.timestamp - neighbour) <= stored.bar_seconds / 2)
        if len(overlaps):
            at = overlaps[0]
            raise DataError(
                f"{stored.name} has a bar at {iso(neighbour[at])}, which the new one at "
                f"{iso(added.timestamp[at])} overlaps. Check the time zone, or use another name."
            )
    places = np.searchsorted(times, added.timestamp)
    columns = (np.insert(getattr(stored.bars, name), places, getattr(added, name)) for name in COLUMNS)
    return replace(stored, bars=Bars(*columns))


def _refuse_changes(market: str, held: Bars, given: Bars) -> None:
    for name in COLUMNS[1:]:
        old, new = getattr(held, name), getattr(given, name)
        # Parsers differ in the last digit of a float.
        changed = np.flatnonzero(~np.isclose(old, new, rtol=1e-12, atol=0))
        if len(changed):
            at = changed[0]
            raise DataError(
                f"{market} has {name} {old[at]} at {iso(held.timestamp[at])}, and the new bars say "
                f"{new[at]}. Stored bars are never rewritten: leave that bar out, or use another name."
            )
