"""Whether two markets are so alike that seeing one's sealed bars is seeing the other's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.joins import as_of, close_times, on_stamps
from forven_core.markets.schedule import SATURDAY, all_dates, weekdays

CORRELATION = 0.95
COPY_CORRELATION = 0.995  # one asset, from another vendor or venue
# Over a few days distinct assets often move as one, so a short overlap counts only if it is a near copy.
FULL_OVERLAP_DAYS = 30
SHORT_OVERLAP_DAYS = 5
SHORT_OVERLAP_CORRELATION = 0.9999
_LONGEST_CLOSURE_DAYS = 5
_LONGEST_RETURN_DAYS = 92
_SHIFTS = (0, -1, 1)  # Vendors date one session a day apart.
_SHORTLIST = 8
_ROUGH_CORRELATION = 0.8
_COMPARED_AT_ONCE = 1_000


class Likeness(NamedTuple):
    first: str
    second: str
    is_copy: bool


def daily_closes(market: Market) -> Floats:
    """Shape (2, days): each UTC day's number and its last close. A longer bar belongs to its last day.

    A modelled straddle shows its underlying's closes, so it gives those, and shares that market's seal.
    """
    is_modelled = market.instrument is Instrument.MODELLED_STRADDLE
    closes = (
        on_stamps(market.columns["underlying"], market.bars.timestamp) if is_modelled else market.bars.close
    )
    days = np.maximum(market.bars.timestamp, close_times(market) - DAY_SECONDS) // DAY_SECONDS
    last = np.append(np.diff(days) > 0, True)
    return np.stack([days[last], closes[last]])


def likenesses(ours: Mapping[str, Floats], theirs: Mapping[str, Floats]) -> list[Likeness]:
    """The pairs that are alike, by their `daily_closes`. Of many like one of ours, only the nearest are given."""
    pattern = cache(lambda name: Pattern(ours[name]))
    few = min(len(ours), len(theirs)) <= _SHORTLIST
    return [
        Likeness(first, second, pattern(first).fits(theirs[second], COPY_CORRELATION))
        for first, second in (product(ours, theirs) if few else _shortlist(ours, theirs))
        if first != second and pattern(first).fits(theirs[second])
    ]


def _shortlist(ours: Mapping[str, Floats], theirs: Mapping[str, Floats]) -> Iterator[tuple[str, str]]:
    """The pairs worth comparing, found for all at once from their returns between the same days."""
    for (weeks, names), (their_weeks, others) in product(_by_spacing(ours), _by_spacing(theirs)):
        own, other = [ours[name] for name in names], [theirs[name] for name in others]
        days = all_dates(each[0].astype(np.int64) for each in (own if weeks > their_weeks else other))
        if not weeks and not their_weeks:
            days = days[weekdays(days * DAY_SECONDS) < SATURDAY]
        first = max(min(each[0, 0] for each in side) for side in (own, other))
        last = min(max(each[0, -1] for each in side) for side in (own, other))
        days = days[(days >= first - 1) & (days <= last + _LONGEST_CLOSURE_DAYS)]
        x, nearness = _returns(own, days), np.zeros((len(own), len(other)), np.float32)
        for shift in _SHIFTS:
            y = _returns(other, days + shift)
            # Each sum of squares is over the days on which the other moved too.
            squares = ((x * x) @ np.sign(y * y).T) * (np.sign(x * x) @ (y * y).T)
            nearness = np.maximum(nearness, np.abs(x @ y.T) / np.sqrt(squares + 1e-30))
        for row, nearest in enumerate(np.argsort(-nearness)[:, :_SHORTLIST]):
            yield from ((names[row], others[at]) for at in nearest if nearness[row, at] > _ROUGH_CORRELATION)


def _by_spacing(markets: Mapping[str, Floats]) -> Iterator[tuple[int, list[str]]]:
    """In batches, each with the weeks from one of its closes to the next: 0 for daily ones."""
    found = defaultdict(list)
    for name, closes in markets.items():
        found[int(_spacing(closes) + 2) // 7].append(name)
    for weeks, names in found.items():
        for start in range(0, len(names), _COMPARED_AT_ONCE):
            yield weeks, names[start : start + _COMPARED_AT_ONCE]


def _returns(markets: list[Floats], days: Ints) -> NDArray[np.float32]:
    """A row for each market, with 0 where it has none."""
    closes = np.array([_last_close(each, days) for each in markets])
    closes[closes == 0] = np.nan
    return np.asarray(np.nan_to_num(np.diff(np.log(closes))), np.float32)


class Pattern:
    """One market's `daily_closes`, laid out by day so that each comparison is a single pass."""

    def __init__(self, closes: Floats) -> None:
        self._closes, self._spacing = closes, _spacing(closes)
        # An empty day at either end stands for all the days outside its span.
        self._first_day = int(closes[0, 0]) - 1
        self._by_day = np.zeros(int(closes[0, -1]) - self._first_day + 2)
        self._by_day[closes[0].astype(np.int64) - self._first_day] = closes[1]

    def fits(self, other: Floats, least: float = CORRELATION) -> bool:
        days = other[0].astype(np.int64)
        if max(self._spacing, spacing := _spacing(other)) > _LONGEST_CLOSURE_DAYS:
            # A week or a month may end on a day with no trading.
            fine, coarse = (other, self._closes) if spacing < self._spacing else (self._closes, other)
            ends = coarse[0].astype(np.int64)
            return any(
                _correlated(_last_close(fine, ends + shift), coarse[1], ends, least) for shift in _SHIFTS
            )
        days -= self._first_day
        return any(
            _correlated(self._by_day.take(days + shift, mode="clip"), other[1], days, least)
            for shift in _SHIFTS
        )


def _spacing(closes: Floats) -> float:
    """The mean number of days from one close to the next."""
    return float(closes[0, -1] - closes[0, 0]) / (closes.shape[1] - 1) if closes.shape[1] > 1 else 1.0


def _last_close(closes: Floats, days: Ints) -> Floats:
    return np.nan_to_num(as_of(closes[0].astype(np.int64), closes[1], days, _LONGEST_CLOSURE_DAYS))


def _correlated(ours: Floats, theirs: Floats, days: Ints, least: float) -> bool:
    """Closes of the same days. Ours are 0 where there is none."""
    shared = ours > 0
    ours, theirs = ours[shared], theirs[shared]
    if len(ours) <= FULL_OVERLAP_DAYS:
        # A copy may end in the middle of its last day.
        ours, theirs, least = ours[:-1], theirs[:-1], SHORT_OVERLAP_CORRELATION
    if len(ours) <= SHORT_OVERLAP_DAYS:
        return False
    with np.errstate(all="ignore"):  # A flat market correlates with nothing.
        x, y = ours[1:] / ours[:-1] - 1, theirs[1:] / theirs[:-1] - 1
        if not _move_together(x, y, least):
            return False
        # One return across years out of an index would outweigh all the daily ones.
        steps = np.diff(days[shared])[: len(x)]
        usual = steps <= max(_LONGEST_RETURN_DAYS, 3 * np.median(steps))
        return _move_together(x[usual], y[usual], least)


def _move_together(x: Floats, y: Floats, least: float) -> bool:
    x, y = x - x.sum() / len(x), y - y.sum() / len(y)
    # The sign is lost, since a pair quoted the other way up, or an inverse fund, shows the same moves.
    return bool((x @ y) ** 2 > least**2 * (x @ x) * (y @ y))
