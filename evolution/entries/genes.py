"""The nodes of a genome. Each is a phrase of the strategy language, compiled once and then only concatenated.

Conditions are written for the long side, with a mirror image for the short side.
"""

import math
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple, TypeVar

from deap import gp

from forven_core.strategies.code import Code, instruction, read_input, store
from forven_core.strategies.language import compile_expression, number_text, parse

# DEAP's types. Numbers, not classes: its crossover walks a set of them, and classes hash by address.
RULE, SIDES, SIZE, STOP, TARGET, EXIT, CONDITION = range(7)

Pair = tuple[bytes, bytes]  # instructions for the long side and for the short side

_HOLE = read_input("hole")._replace(is_condition=True)
_LESS = instruction("less")


@lru_cache(maxsize=1 << 14)
def compiled(expression: str) -> Code:
    return compile_expression(expression, {"hole": _HOLE})


def plain(name: str) -> str:
    """A user's name for something, safe inside a template."""
    return name.replace("{", "{{").replace("}", "}}")


def literal(name: str) -> str:
    return plain(repr(name))


class Comparison(NamedTuple):
    """Sides are compiled apart, since thousands of comparisons share a few hundred of them."""

    left: str
    operator: str  # < or >
    right: str

    def __str__(self) -> str:
        return " ".join(self)

    def instructions(self, values: Mapping[str, str]) -> bytes:
        left = compiled(self.left.format_map(values)).instructions
        right = compiled(self.right.format_map(values)).instructions
        return left + right + _LESS if self.operator == "<" else right + left + _LESS


@dataclass(eq=False, repr=False)
class Gene:
    """`values` fill the named holes of a gene's text, and become the strategy's parameters.

    `bits` is the cost of describing it: about log2 of the really different choices that it stands for.
    """

    family: str
    ret: int
    bits: int
    values: Mapping[str, float] = field(default_factory=dict)
    neighbours: Sequence["Gene"] = ()  # one rung away on a ladder
    common: bool = False  # a condition that is true on a large share of bars
    coarse: bool = True  # on every second rung of its ladder, if that is a long one
    arity = 0
    args = ()  # type: tuple[int, ...]

    def __post_init__(self) -> None:
        self.numbers = {name: number_text(value) for name, value in self.values.items()}
        # How checkpoints and messages between actors refer to the gene.
        self.name = ":".join([self.family, *self.numbers.values()])

    @property
    def steers(self) -> bool:
        return self.family.startswith("steer")

    @property
    def indicator(self) -> str:
        """The name by which a thesis asks for a clause."""
        return re.split(r"[^a-z]", self.family)[0].replace("hours", "event")

    @cached_property
    def family_number(self) -> int:
        return zlib.crc32(self.family.partition(":")[0].encode())


@dataclass(eq=False, repr=False, kw_only=True)
class Clause(Gene):
    """Comparisons that all hold, or with `joint` "or", of which one does."""

    long: Sequence[Comparison]
    short: Sequence[Comparison]
    joint: str = "and"
    release: "Clause | None" = None  # the measure has crossed back over its centre
    words: tuple[str, str] = ("", "")
    unit: str = "bar"  # of the lengths in its words

    @cached_property
    def pair(self) -> Pair:
        return self._instructions(self.long), self._instructions(self.short)

    def text(self, side: int) -> str:
        return f" {self.joint} ".join(map(str, (self.long, self.short)[side]))

    def _instructions(self, comparisons: Sequence[Comparison]) -> bytes:
        first, *rest = [each.instructions(self.numbers) for each in comparisons]
        return first + b"".join([each + instruction(self.joint) for each in rest]) if rest else first


@dataclass(eq=False, repr=False, kw_only=True)
class Phrase(Gene):
    """Sets `slot` to `template`, in which {0} and {1} stand for conditions. With no template it sets nothing."""

    template: str = ""
    slot: str = ""
    words: str = ""
    lines: str = ""  # whole lines of the strategy, for settings that one slot cannot hold

    @cached_property
    def pieces(self) -> list[bytes]:
        """The instructions on each side of every condition."""
        code = compiled(self.template.format("hole", "hole", **self.numbers))
        return code.instructions.split(_HOLE.instructions)

    @cached_property
    def stored(self) -> bytes:
        if self.lines:
            # A strategy needs an entry or a quote to be read. This entry is stored first, and so replaced.
            entry = "" if self.ret == EXIT else "long_entry = False\n"
            return parse(entry + self.lines.format_map(self.numbers)).program
        return self.pieces[0] + store(self.slot) if self.slot else b""


@dataclass(eq=False, repr=False, kw_only=True)
class Operator(Phrase, gp.Primitive):  # type: ignore[misc]
    """A phrase whose conditions are its children in the tree."""

    args: tuple[int, ...] = ()
    guard: Clause | None = None  # of the root: what every entry needs too
    narrowed: bool = False  # of the root: a steer alone is no entry

    def __post_init__(self) -> None:
        super().__post_init__()
        self.arity = len(self.args)

    __eq__ = object.__eq__
    __hash__ = object.__hash__


WINDOWS = (1, 2, 3, 4, 6, 8, 11, 14, 18, 24, 30, 38, 48, 60, 76, 96, 120, 168, 240, 336, 480, 720)
COARSE_WINDOWS = (1, 3, 6, 12, 24, 48, 96, 168, 336)
LEVELS = (-1, -0.5, 0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 3)
FILTER_LEVELS = (-0.7, -0.3, 0, 0.3, 0.6, 0.9, 1.2, 1.4, 1.6, 1.8, 2.1)

_LONG_LADDER = 10
_SHORTEST_BASIS = 14  # bars, for an average that others are measured against


class Spans(NamedTuple):
    """Fits lengths that were chosen for hourly bars to other bars.

    They change by the square root of the bars in an hour. That is halfway between keeping the count of bars, on which
    an estimate's precision depends, and keeping the time, in which a move must outgrow its costs.
    """

    stretch: float
    longest: int  # that the history allows

    @classmethod
    def of(cls, bar_seconds: int, bars: int) -> "Spans":
        return cls(math.sqrt(3600 / bar_seconds), max(8, bars // 10))

    def basis(self, hours: int) -> int:
        return min(max(round(hours * self.stretch), _SHORTEST_BASIS), self.longest)

    def rungs(self, hourly: Sequence[int]) -> list[int]:
        """A ladder, carried on for shorter bars. Longer bars keep its lower part, to a year or so of days."""
        top, rungs = hourly[-1] * max(self.stretch, 0.5), list(hourly)
        while 2 * rungs[-1] <= top:
            rungs.append(2 * rungs[-1])
        return [each for each in rungs if each <= min(top, self.longest)]


G = TypeVar("G", bound=Gene)


def ladder(make: Callable[..., G], *axes: Sequence[float], wraps: bool = False) -> list[G]:
    """A gene for each point of a grid, each knowing the points next to it. `wraps` makes the first axis a ring."""
    grid = {
        point: make(*(axis[i] for axis, i in zip(axes, point, strict=True)))
        for point in product(*(range(len(axis)) for axis in axes))
    }
    steps = [step for step in product((-1, 0, 1), repeat=len(axes)) if any(step)]
    strides = [1 if len(axis) < _LONG_LADDER else 2 for axis in axes]
    strides[0] = 1 if wraps else strides[0]
    for (first, *rest), gene in grid.items():
        gene.coarse = not any(map(int.__mod__, (first, *rest), strides))
        near = (
            (
                (first + step[0]) % len(axes[0]) if wraps else first + step[0],
                *map(int.__add__, rest, step[1:]),
            )
            for step in steps
        )
        gene.neighbours = [grid[point] for point in near if point in grid]
    return list(grid.values())
