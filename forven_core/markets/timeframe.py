"""The length of a bar, as a label and in seconds."""

import re
from datetime import date, timedelta

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError

WEEK_SECONDS = 7 * DAY_SECONDS
MONTH_SECONDS = 2_629_746
"""The mean month. A multiple of it stands for that many calendar months, whatever their real lengths."""

_UNIT_SECONDS = {"mo": MONTH_SECONDS, "w": WEEK_SECONDS, "d": DAY_SECONDS, "h": 3600, "m": 60, "s": 1}


def timeframe_label(seconds: int) -> str:
    """In the largest unit that divides it: 3600 is `1h` and 5400 is `90m`."""
    unit = next(unit for unit, length in _UNIT_SECONDS.items() if seconds % length == 0)
    return f"{seconds // _UNIT_SECONDS[unit]}{unit}"


def timeframe_seconds(label: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,8})(mo|[wdhms])", label)
    if match is None:
        raise DataError(
            f"{label!r} is not a timeframe. Give a count and one of s, m, h, d, w or mo, as in 4h."
        )
    return int(match[1]) * _UNIT_SECONDS[match[2]]


def months_in(seconds: int) -> int:
    """How many calendar months a timeframe stands for, or 0 if it has a fixed length."""
    return 0 if seconds % MONTH_SECONDS else seconds // MONTH_SECONDS


def bar_close(opened: int, bar_seconds: int) -> int:
    """When the bar that opened then closes. `bars.bar_closes` does the same for an array."""
    if not (months := months_in(bar_seconds)):
        return opened + bar_seconds
    first = (date(1970, 1, 1) + timedelta(opened // DAY_SECONDS)).replace(day=1)
    year, month = divmod(12 * first.year + first.month - 1 + months, 12)
    return opened + (date(year, month + 1, 1) - first).days * DAY_SECONDS


def bar_close_sql(opened: str) -> str:
    """`bar_close` as an expression in a query on `markets`."""
    months = f"(bar_seconds / {MONTH_SECONDS}) || ' months'"
    later = f"CAST(strftime('%s', {opened}, 'unixepoch', {months}) AS INTEGER)"
    return f"iif(bar_seconds % {MONTH_SECONDS}, {opened} + bar_seconds, {later})"
