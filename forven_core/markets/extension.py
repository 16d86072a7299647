"""Adding to a market or a series without changing what it has, but for a last row that was still forming."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from forven_core.clock import DAY_SECONDS, iso
from forven_core.errors import DataError
from forven_core.markets.bars import (
    COLUMNS,
    Bars,
    Floats,
    Ints,
    Market,
    MemberTerms,
    Series,
    UnitChange,
    bar_closes,
)
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import DOUBTFUL_RATIO_ACROSS_A_HALT
from forven_core.markets.misdated import moved_bar, swaps_day_and_month
from forven_core.markets.restating import alike, in_stored_units
from forven_core.markets.timeframe import MONTH_SECONDS, timeframe_label
from forven_core.markets.validation import check_market

_ANOTHER_NAME = "Import them under another name."
_REPLACE = "Import them under another name, or pass --replace if the stored bars are wrong."
_LONG_WEEKEND_SECONDS = 4 * DAY_SECONDS
_MONTHS_DIFFER_BY = 4 * DAY_SECONDS  # A wait of months, counted in days, is the same wait.


def extend(stored: Market, new: Market, note: Callable[[str], None], keep_units: bool = False) -> Market:
    """The bars and funding of both, or `stored` itself when `new` adds none.

    If `new` restates the bars that they share, later bars stay in its units, unless `keep_units` is set.
    """
    _refuse_mixing(stored, new)
    if moved := moved_bar(stored.bars, new.bars):
        raise DataError(
            f"{stored.name} already holds these bars, on other dates: the one at {iso(moved[1])} is stored at "
            f"{iso(moved[0])}. Check the date order and the time zone. If the stored dates are wrong, pass --replace."
        )
    if new.bar_seconds != stored.bar_seconds:
        held, given = timeframe_label(stored.bar_seconds), timeframe_label(new.bar_seconds)
        raise DataError(f"{stored.name} holds {held} bars, and these are {given}. {_REPLACE}")

    new = in_stored_units(stored, new, note, keep_units)
    ours, theirs = without_forming_bar(stored.bars, new.bars)
    bars = _extend_bars(replace(stored, bars=ours), theirs)
    if ours is not stored.bars:
        note(
            f"The bar at {iso(stored.bars.timestamp[-1])} was stored while still forming, and is now updated."
        )
    elif theirs is not new.bars:
        note(f"The last bar, at {iso(new.bars.timestamp[-1])}, was still forming, so the stored one is kept.")
    instrument = _instrument(stored, new, shares_bars=len(bars) < len(stored.bars) + len(new.bars))
    funding = stored.funding or new.funding
    if stored.funding and new.funding:
        funding = extend_series(f"The funding of {stored.name}", stored.funding, new.funding)
    # A file of prices dates the resolution only as "after my last row", so the later date is the better.
    resolutions = [each for each in (stored.resolution, new.resolution) if each]
    if len({each.outcome for each in resolutions}) > 1:
        raise DataError(f"{stored.name} and these bars resolved differently. {_ANOTHER_NAME}")
    resolution = max(resolutions, default=None)

    changes: dict[str, Any] = {
        "bars": bars,
        "instrument": instrument,
        "funding": funding,
        "resolution": resolution,
        "terms": _terms(stored, new),
        "columns": _extend_columns(stored, new, bars.timestamp, note),
    }
    if all(getattr(stored, name) == value for name, value in changes.items()):
        return stored
    market = replace(stored, **changes)
    check_market(market)
    return replace(
        market,
        volume_unit_unknown=stored.volume_unit_unknown or new.volume_unit_unknown,
        volume_may_be_money=stored.volume_may_be_money or new.volume_may_be_money,
        closes_only=stored.closes_only or new.closes_only,
        unit_changes=_unit_changes(stored, new, bars.timestamp),
    )


def replacement(stored: Market, new: Market) -> Market:
    """`new` in place of `stored`, with the funding and the resolution of that one if it has none itself."""
    _refuse_mixing(stored, new)
    slack = max(stored.bar_seconds, new.bar_seconds) + _LONG_WEEKEND_SECONDS
    (first, last), times = stored.bars.timestamp[[0, -1]], new.bars.timestamp
    is_redated = len(new.bars) >= len(stored.bars) and moved_bar(stored.bars, new.bars)
    if (times[0] > first + slack or times[-1] < last - slack) and not is_redated:
        raise DataError(
            f"{stored.name} runs from {iso(first)} to {iso(last)}, and these bars only from {iso(times[0])} to "
            f"{iso(times[-1])}. Give the whole history, so that none is lost, or use another name."
        )
    market = replace(
        new,
        instrument=stored.instrument if new.instrument is Instrument.SPOT else new.instrument,
        funding=new.funding or stored.funding,
        resolution=new.resolution or stored.resolution,
        terms=_terms(stored, new),
    )
    check_market(market)
    return market


def _terms(stored: Market, new: Market) -> MemberTerms:
    return stored.terms if new.terms == MemberTerms() else new.terms


def _extend_columns(
    stored: Market, new: Market, times: Ints, note: Callable[[str], None]
) -> dict[str, Series]:
    """With a value, or NaN, for each of these bars. A blank may be filled, and the last value completed."""
    columns = {}
    for name in sorted({*stored.columns, *new.columns}):
        held = stored.columns.get(name)
        old, given = _on_bars(held, times), _on_bars(new.columns.get(name), times)
        is_last = times == stored.bars.timestamp[-1]
        differs = ~np.isnan(old + given) & ~alike(old, given)
        if (differs & ~is_last).any():
            note(f"Some values of {name!r} differ from the stored ones, which are kept unless you --replace.")
        values = np.where(np.isnan(old) | (differs & is_last), given, old)
        is_same = held and np.array_equal(held.value, values, equal_nan=True)
        columns[name] = (
            held if held and is_same else Series(times, bar_closes(times, stored.bar_seconds), values)
        )
    return columns


def _on_bars(column: Series | None, times: Ints) -> Floats:
    values = np.full(len(times), np.nan)
    if column:
        _, ours, theirs = np.intersect1d(times, column.time, assume_unique=True, return_indices=True)
        values[ours] = column.value[theirs]
    return values


def _refuse_mixing(stored: Market, new: Market) -> None:
    if new.instrument != stored.instrument and (new.instrument.is_straddle or stored.instrument.is_straddle):
        raise DataError(
            f"{stored.name} holds {stored.instrument} bars, and these are {new.instrument}. {_ANOTHER_NAME} "
            f"If they are of the same market, pass --instrument {stored.instrument}."
        )
    if new.generated != stored.generated:
        kinds = ("generated", "real") if stored.generated else ("real", "generated")
        raise DataError(f"{stored.name} holds {kinds[0]} bars, and these are {kinds[1]}. {_ANOTHER_NAME}")


def _unit_changes(stored: Market, new: Market, times: Ints) -> tuple[UnitChange, ...]:
    """Those of both. A splice across a hole that now has bars is dropped, since the jump may lie elsewhere."""
    held = stored.bars.timestamp
    kept = [
        each
        for each in stored.unit_changes
        if times[times < each.time][-1] in held
        or max(each.factor, 1 / each.factor) < DOUBTFUL_RATIO_ACROSS_A_HALT
    ]
    return tuple(sorted((*kept, *(each for each in new.unit_changes if each.time not in held))))


def without_forming_bar(stored: Bars, new: Bars) -> tuple[Bars, Bars]:
    """A download often ends on an unfinished bar. It is dropped if the other history shows how it went on."""
    if _went_on(stored[-1:], new):
        return stored[:-1], new
    return stored, new[:-1] if _went_on(new[-1:], stored) else new


def _went_on(bar: Bars, history: Bars) -> bool:
    """Whether further trades could have made `bar` into the different one that `history` has at its time."""
    later = history[np.isin(history.timestamp, bar.timestamp)]
    if not len(later):
        return False
    same = {name: alike(getattr(bar, name), getattr(later, name)) for name in COLUMNS[1:]}
    wider = (same["high"] | (later.high > bar.high)) & (same["low"] | (later.low < bar.low))
    traded = (bar.volume == 0) | (later.volume > bar.volume)
    return bool((same["open"] & wider & traded)[0]) and not all(same.values())


def without_forming_value(stored: Series, new: Series, note: Callable[[str], None]) -> tuple[Series, Series]:
    """As for bars. A value cannot show that it was unfinished, so the two must share an earlier row as well."""
    times, ours, theirs = np.intersect1d(stored.time, new.time, assume_unique=True, return_indices=True)
    if len(times) < 2 or alike(stored.value[ours[-1:]], new.value[theirs[-1:]])[0]:
        return stored, new
    if times[-1] == stored.time.max():
        note(f"The newest value, at {iso(times[-1])}, was {stored.value[ours[-1]]}, and is now updated.")
        return _without(stored, ours[-1:]), new
    if times[-1] == new.time.max():
        note(f"The last value, at {iso(times[-1])}, differs from the stored one, which is kept.")
        return stored, _without(new, theirs[-1:])
    return stored, new


def _without(series: Series, rows: Ints) -> Series:
    return Series(*(np.delete(column, rows) for column in vars(series).values()))


def extend_series(label: str, stored: Series, new: Series) -> Series:
    """The rows of both, or `stored` itself when `new` adds none."""
    if swaps_day_and_month(stored, new):
        raise DataError(
            f"{label} already holds these rows, with the day and the month exchanged. "
            "If the stored dates are wrong, remove it first with `forven data remove`."
        )
    times, ours, theirs = np.intersect1d(stored.time, new.time, assume_unique=True, return_indices=True)
    if len(changed := np.flatnonzero(~alike(stored.value[ours], new.value[theirs]))):
        at = changed[0]
        raise DataError(
            f"{label} has {stored.value[ours[at]]} at {iso(times[at])}, and the new rows say "
            f"{new.value[theirs[at]]}. Stored values are never rewritten: leave that row out."
        )
    wait = stored.known_at[ours] - times
    slack = np.where(wait > MONTH_SECONDS, _MONTHS_DIFFER_BY, 0)
    if len(changed := np.flatnonzero(np.abs(stored.known_at[ours] - new.known_at[theirs]) > slack)):
        at = changed[0]
        raise DataError(
            f"{label} has {iso(times[at])} as known at {iso(stored.known_at[ours[at]])}, and these say "
            f"{iso(new.known_at[theirs[at]])}. Keep to one --lag, or `forven data remove` it first."
        )
    if len(times) == len(new.time):
        return stored
    columns = zip(vars(stored).values(), vars(_without(new, theirs)).values(), strict=True)
    time, known_at, value = map(np.concatenate, columns)
    order = np.lexsort((time, known_at))
    return Series(time[order], known_at[order], value[order])


def _instrument(stored: Market, new: Market, shares_bars: bool) -> Instrument:
    """Spot is what bars are taken for when nothing says more, so it gives way."""
    if new.instrument in (stored.instrument, Instrument.SPOT):
        return stored.instrument
    if stored.instrument is Instrument.SPOT and (shares_bars or new.instrument is Instrument.EQUITY):
        return new.instrument
    raise DataError(
        f"{stored.name} holds {stored.instrument} bars, and these are {new.instrument}. {_ANOTHER_NAME}"
    )


def _extend_bars(stored: Market, new: Bars) -> Bars:
    times = stored.bars.timestamp
    after = np.searchsorted(times, new.timestamp).clip(max=len(times) - 1)
    known = times[after] == new.timestamp
    _refuse_changes(stored, after[known], new[known])
    added, after = new[~known], after[~known]
    if not len(added):
        return stored.bars

    for neighbour in (times[after], times[(after - 1).clip(min=0)]):
        overlaps = np.flatnonzero(np.abs(added.timestamp - neighbour) <= stored.bar_seconds / 2)
        if len(overlaps):
            at = overlaps[0]
            raise DataError(
                f"{stored.name} has a bar at {iso(neighbour[at])}, which the new one at "
                f"{iso(added.timestamp[at])} overlaps. Check the time zone. {_REPLACE}"
            )
    places = np.searchsorted(times, added.timestamp)
    columns = (np.insert(getattr(stored.bars, name), places, getattr(added, name)) for name in COLUMNS)
    return Bars(*columns)


def _refuse_changes(stored: Market, rows: Ints, given: Bars) -> None:
    for name in COLUMNS[1:]:
        old, new = getattr(stored.bars, name)[rows], getattr(given, name)
        if (changed := ~alike(old, new)).any():
            at = changed.argmax()
            raise DataError(
                f"{stored.name} has {name} {old[at]} at {iso(given.timestamp[at])}, and the new bars say "
                f"{new[at]}. Stored bars are never rewritten unasked: leave that bar out, use another name, "
                "or pass --replace if the stored bars are wrong."
            )
