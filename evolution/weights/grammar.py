"""Typed trees for `weight`, and how they are varied.

A genome is in prefix order: term(side, smoothing, signal). A signal is a simple one, or an operator on signals.
Sums are left to the blend, so operators do only what a sum cannot.
"""

import random
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, product
from math import log2

from deap import gp

from evolution.population import Genome
from evolution.weights.signals import Signal, Timescale
from forven_core.strategies.code import instruction, read_input, store
from forven_core.strategies.language import compile_expression

TERM, SIDE, SMOOTHING, SIGNAL = range(4)  # DEAP's types
SIGNAL_AT = 3
MAX_GENES = 10
BUFFER = 0.1  # of a target weight: smaller changes are not traded

_HOLES = {name: read_input(name) for name in ("first", "second")}
_ENDING = instruction("multiply") + store("weight") + instruction("constant", value=BUFFER) + store("buffer")
_NEWCOMERS = 8
_SCANNED_SMOOTHINGS = (1, 5, 20)
_SMOOTHINGS = (1, 2, 3, 5, 10, 20, 40)


@dataclass(eq=False, repr=False)
class WeightGene:
    """In `template` and `words`, {0} and {1} stand for its children. `bits` is minus the log of its prior chance."""

    name: str
    ret: int
    bits: float = 0
    template: str = ""
    words: str = ""
    args: tuple[int, ...] = ()
    bars: int = 0  # of a smoothing or a delay
    signal: Signal | None = None
    neighbours: Sequence["WeightGene"] = ()
    # The instructions before, between and after its children's.
    pieces: list[bytes] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.arity, self.family = len(self.args), self.name.partition(":")[0]
        if self.signal:
            self.pieces = [read_input(self.name).instructions]
        elif self.template:
            code = compile_expression(self.template.format(*_HOLES), _HOLES).instructions
            first, second = (each.instructions for each in _HOLES.values())
            self.pieces = code.replace(second, first).split(first)


class WeightGrammar:
    """Programs read each simple signal from a table named as its gene is, and a table of sizes named as their side."""

    def __init__(self, signals: Sequence[Signal], scale: Timescale) -> None:
        self.root = WeightGene("term", TERM, args=(SIDE, SMOOTHING, SIGNAL))
        self.sides = _ladder([WeightGene(name, SIDE, 1) for name in ("with", "against")])
        spans = [each for each in _SMOOTHINGS if each <= scale.risk]
        self.smoothings = _ladder(
            [
                WeightGene(f"smooth:{n}", SMOOTHING, log2(3), f"ema({{0}}, {n})" if n > 1 else "{0}", bars=n)
                for n in spans
            ]
        )
        leaves = [
            WeightGene(f"{each.family}:{each.window}", SIGNAL, each.bits, signal=each) for each in signals
        ]
        self.leaves = [
            gene for _, family in groupby(leaves, lambda g: g.family) for gene in _ladder(list(family))
        ]
        ladders = list(_operators(scale))
        self.operators = [gene for ladder in ladders for gene in ladder]
        self._leaf_odds = list(accumulate(2**-gene.bits for gene in self.leaves))
        self._operator_odds = list(accumulate(2**-gene.bits for gene in self.operators))
        genes = (self.root, *self.sides, *self.smoothings, *self.leaves, *self.operators)
        self._by_name = {gene.name: gene for gene in genes}
        self._newcomers = self.leaves
        self._sizes = {side: read_input(side.name).instructions for side in self.sides}

    def simple(self) -> Iterator[Genome]:
        """Every simple signal, on each side and at a few smoothings."""
        smoothings = [gene for gene in self.smoothings if gene.bars in _SCANNED_SMOOTHINGS]
        for leaf, smoothing, side in product(self.leaves, smoothings, self.sides):
            yield gp.PrimitiveTree([self.root, side, smoothing, leaf])

    def decode(self, text: str) -> Genome | None:
        genes = [self._by_name.get(name) for name in text.split()]
        return gp.PrimitiveTree(genes) if all(genes) else None

    def start_generation(self) -> None:
        """Each generation brings in only a few simple signals, since reading a table costs more than using it."""
        self._newcomers = random.choices(self.leaves, cum_weights=self._leaf_odds, k=_NEWCOMERS)

    def fresh(self) -> Genome:
        head = [self.root, random.choice(self.sides), random.choice(self.smoothings)]
        return gp.PrimitiveTree([*head, *self._wrapped([self._leaf()])])

    def vary(self, parent: Genome, mate: Genome) -> Genome:
        child, draw = gp.PrimitiveTree(parent), random.random()
        at = random.randrange(SIGNAL_AT, len(child))
        branch = child.searchSubtree(at)
        if draw < 0.35:
            at = random.randrange(1 if draw < 0.03 else 2, len(child))
            child[at] = random.choice(child[at].neighbours or [child[at]])
        elif draw < 0.7:
            child[branch] = self._wrapped(child[branch])
        elif draw < 0.8:
            child[branch] = [self._leaf()]
        elif draw < 0.9 and child[at].arity:
            child[branch] = child[child.searchSubtree(at + 1)]
        else:
            gp.cxOnePoint(child, gp.PrimitiveTree(mate))
        return child

    def program(self, genome: Genome) -> bytes | None:
        """None where a shorter genome would hold the same weights, or none would be held."""
        stack: list[tuple[bytes, WeightGene]] = []
        for gene in genome[: SIGNAL_AT - 1 : -1]:
            children = [stack.pop() for _ in range(gene.arity)]
            if gene.arity == 1 and children[0][1].family == gene.family:
                return None
            if (
                gene.family == "delay"
            ):  # of a simple signal alone, whose table is then read from an earlier row
                if not children[0][1].signal:
                    return None
                stack.append((read_input(delayed(children[0][1].name, gene.bars)).instructions, gene))
                continue
            codes = [code for code, _ in children]
            if gene.arity == 2 and gene.family == "times":
                codes.sort()
            if len(set(codes)) < len(codes):
                return None
            stack.append((_filled(gene, codes), gene))
        return _filled(genome[2], [stack[0][0]]) + self._sizes[genome[1]] + _ENDING

    def _leaf(self) -> WeightGene:
        return random.choice(self._newcomers)

    def _wrapped(self, signal: list[WeightGene]) -> list[WeightGene]:
        (operator,) = random.choices(self.operators, cum_weights=self._operator_odds)
        return [operator, *signal, *(self._leaf() for _ in operator.args[1:])]


def delayed(table: str, bars: int) -> str:
    return f"{table} {bars} bars before"


def description_bits(genome: Genome) -> float:
    return float(sum(gene.bits for gene in genome))


def lead(genome: Genome) -> WeightGene:
    """The simple signal that gives a genome its direction. Any others only qualify it."""
    found: WeightGene = next(gene for gene in genome if gene.signal)
    return found


def niche(genome: Genome) -> int:
    return zlib.crc32(f"{genome[1].name} {lead(genome).family}".encode())


def _filled(gene: WeightGene, children: Sequence[bytes]) -> bytes:
    return b"".join(piece + child for piece, child in zip(gene.pieces, [*children, b""], strict=True))


def _ladder(genes: list[WeightGene]) -> list[WeightGene]:
    for place, gene in enumerate(genes):
        gene.neighbours = genes[max(place - 1, 0) : place] + genes[place + 1 : place + 2]
    return genes


def _operators(scale: Timescale) -> Iterator[list[WeightGene]]:
    """Ladders of them. Each template reads each child once, and in order."""

    def ladder(family: str, bits: float, rungs: Sequence[tuple[str, str]]) -> list[WeightGene]:
        args = (SIGNAL,) * (1 + ("{1}" in rungs[0][0]))
        return _ladder(
            [
                WeightGene(f"{family}:{number}", SIGNAL, bits + log2(len(rungs)), template, words, args)
                for number, (template, words) in enumerate(rungs)
            ]
        )

    yield ladder(
        "part",
        2,
        [
            ("min({0} + 1, 0)", "{0} (counted only where it is very low)"),
            ("min({0}, 0)", "{0} (counted only where it is low)"),
            ("sign({0})", "{0} (by its sign alone)"),
            ("max({0}, 0)", "{0} (counted only where it is high)"),
            ("max({0} - 1, 0)", "{0} (counted only where it is very high)"),
        ],
    )
    yield ladder(
        "when",
        1.5,
        [
            (f"{{0}} * ({{1}} {test})", f"{{0}} (counted only while {{1}} is {state})")
            for test, state in (("< -1", "very low"), ("< 0", "low"), ("> 0", "high"), ("> 1", "very high"))
        ],
    )
    yield ladder("times", 3, [("{0} * {1}", "the product of {0} and {1}")])
    yield _ladder(
        [
            WeightGene(
                f"delay:{n}",
                SIGNAL,
                3 + log2(len(scale.delays)),
                f"or_else(lag({{0}}, {n}), 0)",
                f"{{0}} (as it was {n} {scale.unit}{'s' * (n > 1)} before)",
                (SIGNAL,),
                n,
            )
            for n in scale.delays
        ]
    )
