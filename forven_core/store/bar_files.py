"""Bars on disk. A file is never changed, and counts only once a committed row names it."""

import os
import uuid
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from forven_core.errors import DataError
from forven_core.markets.arrow import from_numpy, to_floats, to_ints
from forven_core.markets.bars import COLUMNS, Bars


def write_bars(folder: Path, bars: Bars) -> str:
    """Returns the new file's name, once it is safely on disk."""
    folder.mkdir(exist_ok=True)
    columns = [from_numpy(bars.timestamp.astype("int64", copy=False), pa.int64())]
    columns += [
        from_numpy(getattr(bars, name).astype(float, copy=False), pa.float64()) for name in COLUMNS[1:]
    ]
    path = folder / f"{uuid.uuid4().hex}.parquet"
    with path.open("wb") as file:
        table = pa.Table.from_arrays(columns, names=COLUMNS)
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


def read_bars(path: Path) -> Bars:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            times, *values = (column.combine_chunks() for column in file.read(COLUMNS).columns)
    except (OSError, pa.ArrowException) as error:
        raise DataError(
            f"The bars in {path} are missing or damaged. Restore the file from a backup."
        ) from error
    return Bars(to_ints(times), *map(to_floats, values))


def delete_others(folder: Path, keep: Collection[str]) -> None:
    """Deletes the files that were replaced, or that a crash left behind."""
    for path in folder.glob(f"{'[0-9a-f]' * 32}.parquet"):
        if path.name not in keep:
            path.unlink(missing_ok=True)
