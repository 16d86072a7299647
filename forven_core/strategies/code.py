"""Pieces of kernel programs. Programs are postfix, so pieces combine by concatenation."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import xxhash

from cpp_ext import _kernel

_INSTRUCTION = struct.Struct("IId")
_OPERATIONS = {row[0]: number for number, row in enumerate(_kernel.OPERATIONS)}
_CROSS = {number for name, number in _OPERATIONS.items() if name.startswith("cross_")}


InputKind = Literal[
    "other", "hedge", "series", "hours_until", "hours_since", "funding", "higher", "column", "pushed"
]


@dataclass(frozen=True)
class Input:
    """A column from outside a market's own bars. `name` is a market's, a series' or a timeframe's."""

    kind: InputKind
    name: str = ""
    column: str = (
        ""  # of another market; for `higher`, a hash of `inner`; for `pushed`, how long a push lasts
    )
    inner: "Code | None" = field(default=None, compare=False, repr=False)

    @property
    def label(self) -> str:
        return f"{self.kind}({self.name!r}, {self.column!r})"


class Code(NamedTuple):
    """Instructions that leave one value on the stack, and the outside inputs that they read."""

    instructions: bytes
    is_condition: bool = False
    constant: float | None = None
    depth: int = 0
    inputs: frozenset[Input] = frozenset()

    @property
    def length(self) -> int:
        return len(self.instructions) // _INSTRUCTION.size


def instruction(operation: str, window: int = 0, value: float = 0.0) -> bytes:
    return _INSTRUCTION.pack(_OPERATIONS[operation], window, value)


def operations(program: bytes) -> Iterable[tuple[int, int, float]]:
    """Each instruction's place in the kernel's OPERATIONS, its window and its value."""
    return _INSTRUCTION.iter_unpack(program)


def longest_window(operation: str) -> int:
    """0 for an operation that takes no window."""
    return _kernel.OPERATIONS[_OPERATIONS[operation]][2]


def longest_lookback(program: bytes) -> int:
    """The most bars that any one of its operations needs before it has a value."""
    lag = _OPERATIONS["lag"]
    return max(
        (window + (number == lag) for number, window, _ in _INSTRUCTION.iter_unpack(program)), default=0
    )


def reads(program: bytes) -> set[float]:
    """The keys of its inputs."""
    return {key for number, _, key in _INSTRUCTION.iter_unpack(program) if number == _OPERATIONS["input"]}


def compares_members(program: bytes) -> bool:
    """Whether it has a `cross_` function, or `members`."""
    return any(number in _CROSS for number, _, _ in _INSTRUCTION.iter_unpack(program))


def constant(value: float, is_condition: bool = False) -> Code:
    return Code(instruction("constant", value=value), is_condition, value)


def input_key(name: str) -> float:
    """The number by which programs and simulators know an input; 52 bits, so exact as a float."""
    return float(xxhash.xxh3_64_intdigest(name.encode()) >> 12)


def read_input(name: str) -> Code:
    return Code(instruction("input", value=input_key(name)))


def read_outside(wanted: Input, is_condition: bool = False) -> Code:
    return Code(read_input(wanted.label).instructions, is_condition, inputs=frozenset([wanted]))


def names_read(inputs: Iterable[Input], *kinds: InputKind) -> tuple[str, ...]:
    """The names in inputs of these kinds, those inside `higher` included, in order."""
    nested = [each for outer in inputs for each in (outer.inner.inputs if outer.inner else [outer])]
    return tuple(sorted({each.name for each in nested if each.kind in kinds}))


def apply(operation: str, *inputs: Code, window: int = 0, is_condition: bool = False) -> Code:
    """An operation on `inputs`, worked out now if it has no memory and they are all constant."""
    number = _OPERATIONS[operation]
    known = [each.constant for each in inputs if each.constant is not None]
    if len(known) == len(inputs) and _kernel.OPERATIONS[number][3]:
        return constant(_kernel.apply(number, [*known, 0.0, 0.0][:3]), is_condition)
    instructions = b"".join(each.instructions for each in inputs) + instruction(operation, window)
    depth, outside = 0, inputs[0].inputs
    for each in inputs:
        depth = max(depth, each.depth)
        if each.inputs:
            outside |= each.inputs
    return Code(instructions, is_condition, None, 1 + depth, outside)


def table_key(code: Code) -> int:
    """The number by which the kernel knows a table of this code's values."""
    return _kernel.slot_hash(code.instructions + store(_kernel.SLOTS[0]), 0)


def store(slot: str) -> bytes:
    """The instruction that puts the value on the stack into one of a strategy's slots."""
    return instruction("store", value=_kernel.SLOTS.index(slot))
