"""Calendars in which each event belongs to one member of a universe."""

from collections.abc import Callable, Collection, Iterable
from unicodedata import normalize

import numpy as np
import xxhash

from forven_core.errors import DataError
from forven_core.markets.bars import Series
from forven_core.markets.extension import extend_series
from forven_core.markets.validation import Mask

_FIRST_KEY = 2**52  # above any ordinary value, since a rule may take any series' dates for events


def member_key(symbol: str) -> float:
    """The value that marks a calendar's event as this symbol's alone. Events for all markets have the value 1."""
    spelling = normalize("NFKC", symbol).casefold().encode(errors="replace")
    return float(_FIRST_KEY + (xxhash.xxh3_64_intdigest(spelling) >> 12))


def member_keys(market: str) -> list[float]:
    """Of its name, with and without its universe's."""
    parts = market.split("/")
    return [member_key("/".join(parts[first:])) for first in range(len(parts))]


def own_events(events: Series, market: str) -> Series:
    own = ~(events.value >= _FIRST_KEY) | np.isin(events.value, member_keys(market))
    return events if own.all() else _rows(events, own)


def note_unmatched(markets: Iterable[str], symbols: Collection[str], note: Callable[[str], None]) -> None:
    known = {key for name in markets for key in member_keys(name)}
    if unmatched := sorted(each for each in symbols if member_key(each) not in known):
        note(
            f"{len(unmatched):,} of its {len(symbols):,} symbols, such as {unmatched[0][:40].upper()!r}, name no "
            "stored market. Their events count once one has that name."
        )


def extend_calendar(label: str, stored: Series, new: Series) -> Series:
    """As `extend_series`, for a calendar in which several members may have an event at one time."""
    keys = np.union1d(stored.value, new.value)
    if (keys == 1).all():
        return extend_series(label, stored, new)
    if (keys == 1).any():
        raise DataError(f"{label} and these events are not both by member. Import them under another name.")
    own = [extend_series(label, *(_rows(each, each.value == key) for each in (stored, new))) for key in keys]
    time, known_at, value = (np.concatenate([getattr(each, name) for each in own]) for name in vars(stored))
    order = np.lexsort((value, time, known_at))
    return stored if len(time) == len(stored.time) else Series(time[order], known_at[order], value[order])


def _rows(series: Series, kept: Mask) -> Series:
    return Series(series.time[kept], series.known_at[kept], series.value[kept])
