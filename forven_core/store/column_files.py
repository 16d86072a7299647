"""Bars and series on disk. A file is never changed, and counts only once a committed row names it."""

import os
import uuid
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from forven_core.errors import DataError
from forven_core.markets.arrow import from_numpy, to_floats, to_ints
from forven_core.markets.bars import Bars, Series

T = TypeVar("T", Bars, Series)
_TIMES = ("timestamp", "time", "known_at")


def write_columns(folder: Path, columns: Bars | Series) -> str:
    """Returns the new file's name, once it is safely on disk."""
    folder.mkdir(exist_ok=True)
    arrays = [
        from_numpy(values.astype("int64", copy=False), pa.int64())
        if name in _TIMES
        else from_numpy(values.astype(float, copy=False), pa.float64())
        for name, values in vars(columns).items()
    ]
    path = folder / f"{uuid.uuid4().hex}.parquet"
    with path.open("wb") as file:
        table = pa.Table.from_arrays(arrays, names=list(vars(columns)))
        pq.write_table(table, file, use_dictionary=False, write_page_checksum=True)
        file.flush()
        os.fsync(file.fileno())
    if os.name == "posix":
        entry = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(entry)
        finally:
            os.close(entry)
    return path.name


def read_columns(path: Path, kind: type[T]) -> T:
    columns: dict[str, Any] = {}
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            for name in (field.name for field in fields(kind)):
                column = file.read([name]).column(0).combine_chunks()
                columns[name] = to_ints(column) if name in _TIMES else to_floats(column)
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{path} is missing or damaged. Restore the file from a backup.") from error
    return kind(**columns)


def delete_others(folder: Path, keep: Collection[str]) -> None:
    """Deletes the files that were replaced, or that a crash left behind."""
    for path in folder.glob(f"{'[0-9a-f]' * 32}.parquet"):
        if path.name not in keep:
            path.unlink(missing_ok=True)
