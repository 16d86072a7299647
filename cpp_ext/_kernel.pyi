"""Malformed arguments raise ValueError or TypeError.

A program is postfix instructions of 16 bytes: uint32 operation, uint32 window, float64 value.
"""

from collections.abc import Sequence
from typing import TypedDict, type_check_only

import numpy as np
from numpy.typing import ArrayLike, NDArray

OPERATIONS: list[tuple[str, int, int, bool]]  # name, inputs, longest window (0 for none), stateless
SLOTS: list[str]
EXIT_REASONS: list[str]
MAX_INSTRUCTIONS: int
MAX_DEPTH: int
MAX_SIZE: float
MAX_LOTS: float
SCORE: np.dtype[np.void]  # the fields of `Score` in marks.hpp

def allow_vectors(allowed: bool, /) -> bool:
    """Choose between vector and portable instructions; says whether vectors are now in use."""

def apply(operation: int, inputs: Sequence[float], /) -> float:
    """A stateless operation's value for three inputs, of which it reads as many as it takes."""

@type_check_only
class Statement(TypedDict):
    score: NDArray[np.void]
    trades: NDArray[np.void]
    equity: NDArray[np.float64]
    held: NDArray[np.float64]
    fees: float
    slippage: float
    funding: float
    days: NDArray[np.int64]
    returns: NDArray[np.float64]
    skill: NDArray[np.float64]
    market: NDArray[np.float64]

class Terms:
    def __init__(self, funding: ArrayLike, binary: bool, resolution: tuple[int, float] | None, /) -> None:
        """`funding` has the fields of `Funding` in fills.hpp for each bar, or no rows.

        `resolution` is the bar after whose close the market resolves, and its outcome.
        """

class Simulator:
    def __init__(
        self,
        stamps: ArrayLike,
        open: ArrayLike,
        high: ArrayLike,
        low: ArrayLike,
        close: ArrayLike,
        days_per_year: float,
        cache_bytes: int,
        terms: Terms = ...,
        /,
    ) -> None: ...
    def provide(self, key: float, values: ArrayLike, /) -> None: ...
    def provide_leg(self, key: float, open: ArrayLike, close: ArrayLike, terms: Terms, /) -> None:
        """A hedge on this simulator's bars. Where it has none, its open is NaN and its close is its last."""

    def score(
        self,
        programs: Sequence[bytes],
        start: int,
        stop: int,
        fee: float,
        slippage: float,
        keep_days: bool,
        /,
    ) -> tuple[NDArray[np.void], NDArray[np.float64]]:
        """A score for each program and, if kept, their daily skill returns end to end."""

    def run(
        self, program: bytes, start: int, stop: int, fee: float, slippage: float, skip: bool, /
    ) -> Statement: ...
    def values(self, program: bytes, slot: int, as_bits: bool, /) -> NDArray[np.float64]: ...

class Stream:
    def __init__(self, program: bytes, keys: Sequence[float], /) -> None: ...
    def feed(self, rows: ArrayLike, /) -> NDArray[np.float64]:
        """Step through rows of inputs, in the order of `keys`; gives a row of slot values for each."""
