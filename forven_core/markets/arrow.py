"""Arrow columns to and from NumPy, through their buffers: Arrow's own converters import pandas."""

from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from forven_core.markets.bars import Floats, Ints

T = TypeVar("T", bound=np.generic)


def to_floats(column: pa.Array) -> Floats:
    """A float64 column, with NaN for null."""
    return _values(column, np.float64, np.nan)


def to_ints(column: pa.Array, null: int = 0) -> Ints:
    """An int64 or timestamp column."""
    return _values(column, np.int64, null)


def from_numpy(values: Floats | Ints, kind: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(np.ascontiguousarray(values))])


def _values(column: pa.Array, dtype: type[T], null: float) -> NDArray[T]:
    validity, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data, dtype, count=rows.stop)[rows]
    if column.null_count:
        values = values.copy()
        values[np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows] == 0] = null
    return values
