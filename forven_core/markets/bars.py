"""Bars, and the market that they belong to. Light to import: actors receive these."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xxhash
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

DAY_SECONDS = 86_400
COLUMNS = ("timestamp", "open", "high", "low", "close", "volume")


@dataclass(frozen=True, eq=False)
class Bars:
    """Columns of one length, oldest first. `timestamp` is each bar's open, in seconds since 1970 UTC."""

    timestamp: Ints
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats

    def __len__(self) -> int:
        return len(self.timestamp)

    def __getitem__(self, rows: slice | Ints | NDArray[np.bool_]) -> "Bars":
        return Bars(*(getattr(self, column)[rows] for column in COLUMNS))

    def count_before(self, time: int) -> int:
        """How many bars open before `time`, which is also the index of the first that does not."""
        return int(np.searchsorted(self.timestamp, time))


@dataclass(frozen=True, eq=False)
class Market:
    """Everything that a backtest reads."""

    name: str
    bars: Bars
    bar_seconds: int
    days_per_year: float = 365.0
    generated: bool = False

    def before(self, time: int) -> Self:
        """The market as it was known at `time`: only the bars that had closed by then."""
        return replace(self, bars=self.bars[: self.bars.count_before(time - self.bar_seconds + 1)])

    def fingerprint(self) -> str:
        """Changes whenever anything that a backtest reads does."""
        digest = xxhash.xxh3_64(f"{self.bar_seconds} {self.days_per_year}".encode())
        for column in COLUMNS:
            digest.update(getattr(self.bars, column).tobytes())
        return digest.hexdigest()
