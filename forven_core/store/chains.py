"""Stored option chains: a Parquet file each. NumPy and Arrow are imported only by the methods that use them."""

from __future__ import annotations

import builtins
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from forven_core.clock import iso
from forven_core.errors import DamagedFileError, DataError, NotFoundError, did_you_mean
from forven_core.model import Model
from forven_core.store.database import Database, explained, locked
from forven_core.store.market_info import Time
from forven_core.store.rows import check_name
from forven_core.store.series import StoredSeries

if TYPE_CHECKING:
    from forven_core.options.chain import Chain

_SERIES = ("IV", "SKEW", "SLOPE")
MAX_NAME_LENGTH = 90  # which leaves room for those


class ChainInfo(Model):
    name: str
    snapshots: int
    expiries: int
    quotes: int = Field(description="Of calls and puts, over all snapshots.")
    first_time: Time
    last_time: Time
    series: list[str] = Field(description="Its level, skew and term slope, as far as its expiries give them.")


class Chains:
    def __init__(self, database: Database, series: StoredSeries, folder: Path) -> None:
        self._database, self._series, self._folder = database, series, folder

    def add(self, name: str, chain: Chain) -> ChainInfo:
        """Stores a chain and the series of its surface, or extends them. A stored snapshot never changes."""
        import numpy as np
        import pyarrow as pa
        import pyarrow.parquet as pq

        from forven_core.markets.arrow import from_numpy
        from forven_core.options.surface import surface_series

        check_name(name, "chain")
        if len(name) > MAX_NAME_LENGTH:
            raise DataError(f"A chain's name has at most {MAX_NAME_LENGTH} characters. Shorten it.")
        names, path = [f"{name}-{each}" for each in _SERIES], self._path(name)
        series = {each: own for each, own in zip(names, surface_series(chain), strict=True) if len(own.time)}
        with self._writing():
            kept = self.info(name).series if path.exists() else []
            if taken := sorted(set(names).intersection(self._series.names()).difference(kept)):
                raise DataError(f"The chain would write to your series {taken[0]}. Give it another name.")
            whole = _extended(name, self.load(name), chain) if path.exists() else chain
            info = ChainInfo(
                name=name,
                snapshots=len(whole.snapshots()),
                expiries=len(np.unique(whole.expiry)),
                quotes=int((whole.call_ask > 0).sum() + (whole.put_ask > 0).sum()),
                first_time=int(whole.time[0]),
                last_time=int(whole.time[-1]),
                series=sorted({*kept, *series}),
            )
            arrays = [from_numpy(each, pa.from_numpy_dtype(each.dtype)) for each in vars(whole).values()]
            table = pa.Table.from_arrays(
                arrays, list(vars(whole)), metadata={"info": json.dumps(info.model_dump())}
            )
            with (draft := self._folder / "draft").open("wb") as file:
                pq.write_table(table, file, write_page_checksum=True)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            for each, own in series.items():
                self._series.add(each, own)
        return info

    def remove(self, name: str) -> None:
        """With its series, so not once a stored strategy reads one. Markets derived from it stay."""
        with self._writing(), self._database.transaction():
            for each in set(self.info(name).series).intersection(self._series.names()):
                self._series.remove(each)
            self._path(name).unlink()

    def load(self, name: str) -> Chain:
        import pyarrow.parquet as pq

        from forven_core.markets.arrow import to_floats, to_ints
        from forven_core.options.chain import Chain

        with (
            _readable(path := self._stored(name)),
            pq.ParquetFile(path, page_checksum_verification=True) as file,
        ):
            time, expiry, *prices = (column.combine_chunks() for column in file.read().columns)
            return Chain(to_ints(time), to_ints(expiry), *map(to_floats, prices))

    def info(self, name: str) -> ChainInfo:
        return _info(self._stored(name))

    def list(self) -> builtins.list[ChainInfo]:
        return sorted(map(_info, self._folder.glob("*.parquet")), key=lambda each: each.name)

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with explained(self._folder.parent):
            self._folder.mkdir(exist_ok=True)
            with locked(self._folder):
                yield

    def _path(self, name: str) -> Path:
        return self._folder / f"{sha256(name.encode(errors='replace')).hexdigest()[:32]}.parquet"

    def _stored(self, name: str) -> Path:
        if name not in self:
            hint = did_you_mean(name[:100], [each.name for each in self.list()])
            raise NotFoundError(
                f"There is no option chain {name[:100]!r}.{hint} Add one with `forven options import FILE --name NAME`."
            )
        return self._path(name)


def _info(path: Path) -> ChainInfo:
    import pyarrow.parquet as pq

    with _readable(path):
        return ChainInfo(**json.loads(pq.read_schema(path).metadata[b"info"]))


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DamagedFileError(
            f"The option chain in {path} is damaged. Restore that file, or delete it and import the chain again."
        ) from error


def _extended(name: str, stored: Chain, new: Chain) -> Chain:
    import numpy as np

    from forven_core.options.chain import Chain

    for rows in new.snapshots():
        time = new.time[rows.start]
        held = stored[slice(*stored.time.searchsorted([time, time + 1]))]
        pairs = zip(vars(held).values(), vars(new[rows]).values(), strict=True)
        if len(held) and not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            raise DataError(
                f"{name} has other quotes at {iso(time)}, and a stored snapshot never changes. Import all of a "
                "day's files together, under another name or after `forven options remove`."
            )
    columns = zip(vars(stored).values(), vars(new[~np.isin(new.time, stored.time)]).values(), strict=True)
    whole = Chain(*map(np.concatenate, columns))
    return whole[whole.time.argsort(kind="stable")]
