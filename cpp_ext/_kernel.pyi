"""Malformed arguments raise ValueError or TypeError.

A program is postfix instructions of 16 bytes: uint32 operation, uint32 window, float64 value.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final, TypedDict, type_check_only

import numpy as np
from numpy.typing import ArrayLike, NDArray

OPERATIONS: list[tuple[str, int, int, bool]]  # name, inputs, longest window (0 for none), stateless
SLOTS: list[str]
EXIT_REASONS: list[str]
MAX_INSTRUCTIONS: int
MAX_DEPTH: int
MAX_SIZE: float
MAX_LOTS: float
CHECKS: list[str]  # by code; the first, for an order that passes, is empty
SCORE: np.dtype[np.void]  # the fields of `Score` in marks.hpp
MEMBER_BAR: np.dtype[np.void]  # the fields of `MemberBar` in portfolio.hpp

def allow_vectors(allowed: bool, /) -> bool:
    """Choose between vector and portable instructions; says whether vectors are now in use."""

def set_interrupt_check(check: Callable[[], None], /) -> None:
    """Long work calls it some ten times a second, in the caller's thread, and ends with whatever it raises."""

def cost(program: bytes, /) -> int:
    """The operations that it takes on each bar of each market."""

def apply(operation: int, inputs: Sequence[float], /) -> float:
    """A stateless operation's value for three inputs, of which it reads as many as it takes."""

def slot_hash(program: bytes, slot: int, /) -> int:
    """The key under which a table can be given in place of the value that the program stores in this slot."""

def panel_values(
    program: bytes,
    slots: Sequence[int],
    keys: Sequence[int],
    groups: ArrayLike,
    status: ArrayLike,
    tables: Sequence[ArrayLike],
    /,
) -> list[NDArray[np.float64]]:
    """Each slot's values. `status` and the `tables`, one for each key, are shaped (rows, members)."""

def share_account(
    bars: NDArray[np.void], listed: ArrayLike, members: int, /
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The equity on each row, and the stake after each of `bars`."""

@type_check_only
class _Portfolio:
    def __init__(
        self,
        programs: Sequence[bytes],
        keys: Sequence[int],
        groups: ArrayLike,
        costs: ArrayLike,
        ledger: bool,
        /,
    ) -> None:
        """`costs` are the fields of `MemberCosts` in weights.hpp, end to end. A ledger is for one exact program."""

    def advance(
        self,
        moves: Sequence[ArrayLike],
        years: ArrayLike,
        marked: ArrayLike,
        tables: Sequence[ArrayLike],
        finish: bool,
        /,
    ) -> tuple[NDArray[np.float64], NDArray[np.float32], NDArray[np.float32]]:
        """Further rows: the tables of `Moves`, and one for each key. With `finish`, all is closed at the last.

        Gives the fields of `AccountMark` for each program and marked row and, with a ledger, the weights and
        the values traded. Tables of the portfolio's own precision are not copied.
        """

    def restart(self) -> None: ...

class SinglePrecisionPortfolio(_Portfolio): ...

class Portfolio(_Portfolio):
    def take_ledger(self) -> tuple[NDArray[np.void], NDArray[np.void]]:
        """Each member's `MemberTotals`, and each `MemberTrip` not yet taken."""

    def weights(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Of the first program: those held, and those due or NaN."""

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
    def withdraw(self, key: float, /) -> None: ...
    def provide_leg(self, key: float, open: ArrayLike, close: ArrayLike, terms: Terms, /) -> None:
        """A hedge on this simulator's bars. Where it has none, its open is NaN and its close is its last."""

    def tabulate(
        self, programs: Sequence[bytes], max_bytes: int, /
    ) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
        """The programs' comparisons, as many as fit: their keys, and their rows of bits end to end."""

    def adopt(self, keys: ArrayLike, rows: ArrayLike, /) -> None:
        """Reads a table of the same bars and inputs in place, instead of working its comparisons out."""

    def score(
        self,
        programs: Sequence[bytes],
        start: int,
        stop: int,
        costs: tuple[float, float, float],
        keep_days: bool,
        pessimistic: bool,
        /,
    ) -> tuple[NDArray[np.void], NDArray[np.float64]]:
        """A score for each program and, if kept, their daily skill returns end to end."""

    def run(
        self,
        program: bytes,
        start: int,
        stop: int,
        costs: tuple[float, float, float],
        skip: bool,
        pessimistic: bool,
        /,
    ) -> Statement: ...
    def values(self, program: bytes, slot: int, as_bits: bool, /) -> NDArray[np.float64]: ...

class Stream:
    def __init__(self, program: bytes, keys: Sequence[float], /) -> None: ...
    def feed(self, rows: ArrayLike, /) -> NDArray[np.float64]:
        """Step through rows of inputs, in the order of `keys`; gives a row of slot values for each."""

_Verdict = tuple[int, float, float]  # a place in CHECKS, the value found and its limit
_Quote = tuple[float, float]  # bid, ask

class Engine:
    """`costs` are the fields of `Costs` in fills.hpp, and `limits` those of `Limits` in risk.hpp."""

    def __init__(
        self,
        capital: float,
        costs: tuple[float, float, float],
        limits: Sequence[float],
        binary: Sequence[bool],
        /,
    ) -> None: ...
    def submit(
        self, side: int, quantity: float, price: float | None, time: float | None, /
    ) -> int | _Verdict:
        """The order's id, or why it was refused."""

    def amend(self, id: int, quantity: float | None, price: float | None, time: float | None, /) -> _Verdict:
        """This and `cancel` raise IndexError for an order that is not open."""

    def cancel(self, id: int, /) -> None: ...
    def check(self, signed_quantities: ArrayLike, prices: ArrayLike, /) -> NDArray[np.int8]: ...
    def bar(
        self, time: float, seconds: float, open: float, high: float, low: float, close: float, /
    ) -> None: ...
    def quote(self, time: float, bid: float, ask: float, /) -> None: ...
    def take_fills(self) -> list[tuple[float, int, float, float, float, int]]:
        """The fields of `Execution` in engine.hpp."""

    def orders(self) -> list[dict[str, Any]]: ...
    def holding(self, leg: int, /) -> tuple[float, float, float, float]:
        """Signed quantity, entry price, mark and value."""

    def set_capital(self, capital: float, /) -> None: ...
    def halt(self) -> None: ...
    def resume(self) -> None: ...
    def reset_drawdown(self) -> None: ...
    capital: Final[float]
    equity: Final[float]
    pnl: Final[float]
    fees: Final[float]
    growth: Final[float]
    drawdown: Final[float]
    time: Final[float]
    halted: Final[bool]

class Stretch:
    """`inputs` are rows for a Stream, end to end. `hedge` is as for `Simulator.provide_leg`."""

    def __init__(
        self,
        stamps: ArrayLike,
        open: ArrayLike,
        high: ArrayLike,
        low: ArrayLike,
        close: ArrayLike,
        inputs: ArrayLike,
        terms: Terms,
        hedge: tuple[ArrayLike, ArrayLike, Terms] | None,
        /,
    ) -> None: ...

class Trader:
    """Described in trader.hpp. It works on a copy of the engine that it is given."""

    def __init__(
        self, program: bytes, keys: Sequence[float], engine: Engine, funded: bool, bar_seconds: float, /
    ) -> None: ...
    def warm(self, bars: Stretch, /) -> None: ...
    def advance(self, bars: Stretch, first: int, scale: float, /) -> NDArray[np.void]: ...
    def act(self, time: float, main: _Quote, hedge: _Quote | None, scale: float, /) -> None: ...
    def touch(self, time: float, main: _Quote, /) -> None: ...
    def flatten(self, time: float, main: _Quote | None, hedge: _Quote | None, /) -> None: ...
    def resume(self) -> None: ...
    def set_capital(self, capital: float, /) -> None: ...
    def take_trades(self) -> list[tuple[int, float, float, float, float, str, float, float, float]]: ...
    def take_withheld(self) -> list[tuple[float, float, float, float, _Verdict]]: ...
    def levels(self) -> tuple[float, float, float, float, float]: ...
    def save(self) -> dict[str, Any]: ...
    def load(self, fields: dict[str, Any], /) -> None: ...
    engine: Final[Engine]
    capital: Final[float]
    finished: Final[bool]
