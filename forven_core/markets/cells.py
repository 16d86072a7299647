"""The one reader of numbers and the one reader of times. A cell that cannot be read is marked, not raised."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forven_core.markets.arrow import nulls, to_floats, to_ints
from forven_core.markets.bars import Floats, Ints
from forven_core.markets.validation import NO_TIME

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# 1973 to 2100. Smaller counts are row numbers or dates such as 20200131, and the range is narrow enough
# that a count falls inside it in one unit only.
_FIRST_COUNT, _LAST_TIME = 10**8, 4_102_444_800
_FIRST_TIME = -5_364_662_400  # 1800


def read_numbers(column: pa.Array) -> Floats:
    """NaN where a cell is empty or is not a number."""
    with suppress(pa.ArrowInvalid):
        return to_floats(column.cast(pa.float64(), safe=False))
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return to_floats(pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast(pa.float64()))


def read_times(column: pa.Array) -> Ints:
    """Seconds since 1970 UTC, or NO_TIME. A time with no zone is UTC."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        seconds = to_ints(column) // _TICKS_PER_SECOND[column.type.unit]
        known = ~nulls(column) & (seconds >= _FIRST_TIME) & (seconds < _LAST_TIME)
        return np.where(known, seconds, NO_TIME)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _from_counts(read_numbers(column))
    return _from_text(column.cast(pa.string()))


def _from_counts(counts: Floats) -> Ints:
    seconds = np.full(len(counts), NO_TIME)
    for ticks in _TICKS_PER_SECOND.values():
        scaled = counts / ticks
        fits = (scaled >= _FIRST_COUNT) & (scaled < _LAST_TIME)
        # A float holds a count of nanoseconds only to within a microsecond.
        seconds[fits] = np.floor(scaled[fits] + 1e-6)
    return seconds


def _from_text(text: pa.Array) -> Ints:
    for kind in (pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.float64()):
        with suppress(pa.ArrowInvalid):
            text[:1].cast(kind)  # A cast that fails is slow for every cell, so try one first.
            return read_times(text.cast(kind))

    # Arrow casts a column whole or not at all. Only pandas marks single cells, and it is slow to import.
    import pandas as pd

    cells = pc.utf8_trim_whitespace(text).to_pandas()
    dates = pa.array(pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce"))
    numbers = read_numbers(text)
    written_as_date = np.isnan(numbers) & cells.str.match(r"\d", na=False).to_numpy(bool)
    return np.where(written_as_date, read_times(dates), _from_counts(numbers))
