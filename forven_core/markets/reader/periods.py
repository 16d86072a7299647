"""Which period a row's date stands for, and which rows only fill a time when the market was shut.

A bar is stamped with its opening. One that is stamped later lets its own rules see ahead in other markets,
and one that is stamped earlier lets theirs see ahead in it.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from forven_core.clock import DAY_SECONDS, iso
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Ints, bar_opens, months_later
from forven_core.markets.reader import aliases
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import KeptRows, Tally, joined
from forven_core.markets.schedule import FRIDAY, MONDAY, SATURDAY, infer_bar_seconds, weekdays
from forven_core.markets.timeframe import WEEK_SECONDS, months_in, timeframe_label

Side = Literal["start", "end"]

_HOUR = 3600
_LONGEST_HOLIDAY_SECONDS = 5 * DAY_SECONDS
_SHORTEST_CLOSURE_SECONDS = 6 * _HOUR
_MOST_HOLIDAYS = 0.08  # of weekdays
_MOST_ROLLOVER_GAP = 0.15  # of a usual day's move. A share's overnight gap is several times this.
_MIDNIGHT_IN_A_ZONE = re.compile(r"[ T]00:00(:00)?(\.0+)? ?([+-]\d|[A-Z])")


def date_periods(
    parts: Sequence[KeptRows], bar_seconds: int | None, options: Options, tally: Tally
) -> int | None:
    """Restamps one market's rows if each is a day, a week or months. Gives that length, if it is over a day."""
    sample = np.unique(np.concatenate([part.time for part in parts]))
    if len(sample) < 2 or np.median(np.diff(sample)) < DAY_SECONDS - _HOUR:
        return None
    phase, local = _usual_time_of_day(sample), at_local_midnight(parts[0], options)
    if phase is None:
        return None
    days = _nearest_days(sample, phase)
    seconds = bar_seconds or infer_bar_seconds(np.unique(days)) if days[0] < days[-1] else DAY_SECONDS
    if seconds == DAY_SECONDS:
        shift = _shift_to_local_date(days, phase, local)
        if shift and not local and _open_at_the_rollover(parts, sample):
            return None
        if shift is not None and (days + shift != sample).any():
            for part in parts:
                part.time = _nearest_days(part.time, phase) + shift
            tally.note("Each daily bar is stamped 00:00 UTC on its local date.")
        return None
    if not is_period(seconds):
        return None
    if bar_seconds and np.median(np.diff(days)) < 0.75 * seconds:
        return None

    shift = DAY_SECONDS * (phase >= 10 * _HOUR if local else _is_evening(phase) and not _ends(parts[0]))
    days = days + shift
    side = options.dated or _side(parts[0], days, seconds)
    if side == "start" and seconds == WEEK_SECONDS and phase and not local:
        return seconds  # An exchange's own opening times.
    for part in parts:
        part.time = _openings(_nearest_days(part.time, phase) + shift, days, seconds, side)
    if side == "end":
        tally.note(
            f"Each date is the last day of its {timeframe_label(seconds)} bar, which is stamped with its first."
        )
    return seconds


def is_period(seconds: int | None) -> bool:
    """Whether bars of this length are weeks or months."""
    return seconds == WEEK_SECONDS or bool(seconds and months_in(seconds))


def _usual_time_of_day(times: Ints) -> int | None:
    """In seconds, if nearly all keep to it, give or take summer time and a half day's early close."""
    values, counts = np.unique(times % DAY_SECONDS, return_counts=True)
    phase = int(values[counts.argmax()])
    return phase if np.mean(np.abs(times - phase - _nearest_days(times, phase)) <= 2 * _HOUR) >= 0.9 else None


def _nearest_days(times: Ints, phase: int) -> Ints:
    return (times - phase + DAY_SECONDS // 2) // DAY_SECONDS * DAY_SECONDS


def _is_evening(phase: int) -> bool:
    return 22 * _HOUR <= phase <= 23 * _HOUR


def _shift_to_local_date(days: Ints, phase: int, at_local_midnight: bool) -> int | None:
    """East of Greenwich a day starts on the UTC date before, which the weekends show.

    None for a market that never closes: its bars fill their 24 hours, so moving them would leak some.
    """
    if {SATURDAY, SATURDAY + 1, FRIDAY} <= set(weekdays(days).tolist()):
        return None
    if phase < 10 * _HOUR:
        return 0
    same, later = (int((weekdays(days + shift) >= SATURDAY).sum()) for shift in (0, DAY_SECONDS))
    return DAY_SECONDS * (at_local_midnight or later < same or (later == same and _is_evening(phase)))


def _open_at_the_rollover(parts: Sequence[KeptRows], times: Ints) -> bool:
    """Currencies and futures start a day in New York's evening, where the last one closed.

    Stamped on the next date, such a bar could be bought at its open by a rule that had seen the hours until midnight.
    """
    time, values = joined(parts)
    if len(values) == 2 or (times % DAY_SECONDS < 21 * _HOUR).any():
        return False
    opening, _, _, close, _ = (each[np.argsort(time)] for each in values[:5])
    if np.median(np.abs(opening[1:] - close[:-1])) > _MOST_ROLLOVER_GAP * np.median(np.abs(np.diff(close))):
        return False
    return any(
        len({datetime.fromtimestamp(each, ZoneInfo(zone)).time() for each in times.tolist()}) == 1
        for zone in ("UTC", "America/New_York")
    )


def at_local_midnight(part: KeptRows, options: Options) -> bool:
    cell = part.first_time.strip()
    is_date = not re.search(r"[1-9]\d?:\d\d|:(?!00)\d\d|^\d{9}", cell)
    return bool(_MIDNIGHT_IN_A_ZONE.search(cell) or (options.timezone and is_date))


def _ends(part: KeptRows) -> bool:
    key = aliases.key(part.time_heading)
    return (
        "close_time" in part.table.given or key in aliases.END or key.endswith(("ending", "ended", "enddate"))
    )


def _side(part: KeptRows, days: Ints, seconds: int) -> Side:
    """Whether the dates are the first or the last days of their periods."""
    if _ends(part):
        return "end"
    if re.search("open|start|begin", aliases.key(part.time_heading)):
        return "start"
    if seconds == WEEK_SECONDS:
        usual = _usual_weekday(days)
        if usual in (MONDAY, FRIDAY):
            return "start" if usual == MONDAY else "end"
    else:
        if np.mean(days - bar_opens(days, seconds // months_in(seconds)) < _LONGEST_HOLIDAY_SECONDS) > 0.5:
            return "start"
        if _near_month_ends(days):
            return "end"
    if len(part.values) == 2:  # A single price is that of its own date.
        return "end"
    if re.fullmatch(r"\d{9,}(\.0*)?", part.first_time):  # Exchanges give Unix times, of the opening.
        return "start"
    raise DataError(
        f"{part.table.label} has {timeframe_label(seconds)} bars with dates such as {iso(days[0])[:10]}, which "
        "could be the first day of each or the last. Pass --dated start or --dated end."
    )


def _usual_weekday(days: Ints) -> int:
    return int(np.bincount(weekdays(days)).argmax())


def _near_month_ends(days: Ints) -> bool:
    months = [
        each.astype("datetime64[s]").astype("datetime64[M]")
        for each in (days, days + _LONGEST_HOLIDAY_SECONDS)
    ]
    return bool(np.mean(months[0] != months[1]) > 0.5)


def _openings(days: Ints, all_days: Ints, seconds: int, side: Side) -> Ints:
    """A holiday moves a date into its period, so each is taken to the usual boundary beyond it."""
    if not (months := months_in(seconds)):
        first_day = _usual_weekday(all_days) + (side == "end")
        return bar_opens(days, seconds, (first_day + 4) * DAY_SECONDS)  # 1970 began on a Thursday.
    month = seconds // months
    into_month = int(np.median(all_days - bar_opens(all_days, month)))
    if side == "start":
        offset = 0 if into_month < _LONGEST_HOLIDAY_SECONDS else min(into_month, 27 * DAY_SECONDS)
        return bar_opens(days - offset + (offset > 0) * _LONGEST_HOLIDAY_SECONDS, month) + offset
    offset = 0 if _near_month_ends(all_days) else (into_month // DAY_SECONDS + 1) * DAY_SECONDS
    last_month = bar_opens(days - offset - (offset > 0) * _LONGEST_HOLIDAY_SECONDS, month)
    return months_later(last_month, 1 - months) + offset


def without_fillers(bars: Bars, bar_seconds: int | None, tally: Tally) -> Bars:
    """Less the rows with which a vendor fills weekends, holidays and nights, where nothing could be traded."""
    if len(bars) < 3:
        return bars
    flat = bars.high == bars.low
    repeats = np.logical_and.reduce(
        [each[1:] == each[:-1] for each in (bars.open, bars.high, bars.low, bars.close)]
    )
    unmoved = np.append(weekdays(bars.timestamp[:1]) >= SATURDAY, bars.close[1:] == bars.close[:-1])
    idle = (flat & unmoved & (bars.volume == 0)) | np.append(False, repeats & ~flat[1:])
    if not idle.any() or (seconds := bar_seconds or infer_bar_seconds(bars.timestamp)) > DAY_SECONDS:
        return bars
    day = weekdays(bars.timestamp)
    rows, idle_rows = np.bincount(day, minlength=7), np.bincount(day[idle], minlength=7)
    shut = idle_rows >= 0.95 * rows
    if not shut[SATURDAY] or (shut & (rows > 0)).sum() > 2 or (~shut).sum() < 2:
        return bars
    fillers = idle & shut[day]
    # Where bars have a range, a long stretch with none is a closure too. An unchanged close alone is not.
    has_weekends = rows[SATURDAY] > 0
    if not flat[~idle].all() and (has_weekends or idle.mean() < _MOST_HOLIDAYS):
        run = np.cumsum(~idle)
        fillers |= idle & (np.bincount(run, idle)[run] * seconds >= _SHORTEST_CLOSURE_SECONDS)
    if not fillers.any():
        return bars
    tally.note("Rows that only repeat the last price while the market was shut were left out.")
    return bars[~fillers]
