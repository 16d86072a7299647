"""The length of a bar, as a label and in seconds."""

import re

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError

_UNIT_SECONDS = {"w": 7 * DAY_SECONDS, "d": DAY_SECONDS, "h": 3600, "m": 60, "s": 1}


def timeframe_label(seconds: int) -> str:
    """In the largest unit that divides it: 3600 is `1h` and 5400 is `90m`."""
    unit = next(unit for unit, length in _UNIT_SECONDS.items() if seconds % length == 0)
    return f"{seconds // _UNIT_SECONDS[unit]}{unit}"


def timeframe_seconds(label: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,8})([wdhms])", label)
    if match is None:
        raise DataError(f"{label!r} is not a timeframe. Give a count and one of s, m, h, d or w, as in 4h.")
    return int(match[1]) * _UNIT_SECONDS[match[2]]
