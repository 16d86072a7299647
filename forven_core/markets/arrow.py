"""Arrow columns to and from NumPy, through their buffers: Arrow's own converters import pandas."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from forven_core.markets.bars import Floats, Ints

T = TypeVar("T", bound=np.generic)


def to_floats(column: pa.Array) -> Floats:
    """A float64 column, with NaN for null."""
    return _values(column, np.float64, np.nan)


def to_ints(column: pa.Array) -> Ints:
    """An int64 or timestamp column, with 0 for null."""
    return _values(column, np.int64, 0)


def from_numpy(values: Floats | Ints, kind: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(np.ascontiguousarray(values))])


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = list(map(str.encode, texts))
    offsets = np.append(0, np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded))))
    return pa.Array.from_buffers(
        pa.large_string(), len(encoded), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def nulls(column: pa.Array) -> NDArray[np.bool_]:
    if column.null_count in (0, len(column)):
        return np.full(len(column), column.null_count > 0)
    valid = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
    return np.logical_not(valid[column.offset : column.offset + len(column)])


def as_text(column: pa.Array) -> pa.Array:
    return column.cast(pa.large_string())


def matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Where the regular expression is found. A null matches nothing."""
    import pyarrow.compute as pc

    if not len(text):
        return np.zeros(0, bool)
    return _values(pc.match_substring_regex(text, pattern).cast(pa.uint8()), np.uint8, 0).view(np.bool_)


def _values(column: pa.Array, dtype: type[T], null: float) -> NDArray[T]:
    values = np.frombuffer(column.buffers()[1], dtype, count=column.offset + len(column))[column.offset :]
    if column.null_count:
        values = values.copy()
        values[nulls(column)] = null
    return values
