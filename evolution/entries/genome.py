"""A genome is a typed tree in prefix order: rule(sides, size, stop, target, exit, entry)."""

from collections.abc import Iterator
from operator import attrgetter

from deap import gp

from evolution.entries.genes import Clause, Gene, Pair
from evolution.entries.grammar import Grammar
from evolution.population import Genome
from forven_core.strategies.code import instruction, store

EXIT_AT = 5
MAX_GENES = 20

_LONG_ENTRY, _LONG_EXIT, _SHORT_ENTRY, _SHORT_EXIT = map(
    store, ("long_entry", "long_exit", "short_entry", "short_exit")
)
_NOT, _AND = instruction("not"), instruction("and")
_BITS = attrgetter("bits")


def decode(text: str, grammar: Grammar) -> Genome | None:
    """None when the genome uses a gene that this grammar lacks."""
    genes = [grammar.by_name.get(name) for name in text.split()]
    return gp.PrimitiveTree(genes) if all(genes) else None


def description_bits(genome: Genome) -> int:
    return sum(map(_BITS, genome))


def niche(genome: Genome) -> int:
    """Equal for genomes whose first clause measures the same thing in the same direction."""
    at = EXIT_AT + 1
    while genome[at].arity:
        at += 1
    number: int = genome[at].family_number
    return number


def lead(genome: Genome) -> Clause | None:
    """The first clause of the entry that can unwind, for the `release` exit."""
    clauses: list[Gene] = genome[EXIT_AT + 1 :]
    return next((gene for gene in clauses if isinstance(gene, Clause) and gene.release), None)


def as_terms(genome: Genome, grammar: Grammar) -> Iterator[tuple[Gene, ...]]:
    """The rules nearest to it that can be terms of a blend, whose positions depend on nothing but recent signals.

    They have no stop or target, one size, and hold until some bars after the entry was last true.
    """
    root, sides, *_, leave = genome[: EXIT_AT + 1]
    if lingering := grammar.by_name.get(f"linger:{leave.numbers.get('hold')}"):
        head, entry = (root, sides, grammar.steady_size, *grammar.plain[1:], lingering), genome[EXIT_AT + 1 :]
        yield (*head, *entry)
        if (
            leave.family == "timed" and entry[0].family != "onset"
        ):  # a timed hold counts from the first signal
            yield (*head, grammar.by_name["onset"], *entry)


def program(genome: Genome) -> bytes | None:
    """The kernel program for what `wording.source` writes; None for a genome that could never trade."""
    root, sides, size, stop, target, leave = genome[: EXIT_AT + 1]
    if root.narrowed and all(
        gene.arity or gene.steers for gene in genome[genome.searchSubtree(EXIT_AT).stop :]
    ):
        return None
    both = sides.family == "both"
    stack: list[Pair] = []
    for gene in genome[:EXIT_AT:-1]:
        if not gene.arity:
            stack.append(gene.pair)
        elif gene.arity == 1:
            long, short = stack.pop()
            stack.append((long.join(gene.pieces), short.join(gene.pieces)))
        else:
            # Sorted, so that "a and b" is the same program as "b and a".
            first, second = sorted((stack.pop(), stack.pop()))
            # On both sides, "filter or direction" would make both entries true at once, and so mean "not filter".
            if first == second or (
                both and gene.family == "or" and (first[0] == first[1] or second[0] == second[1])
            ):
                return None
            joint = gene.pieces[-1]
            stack.append((first[0] + second[0] + joint, first[1] + second[1] + joint))

    long, short = stack[0]
    if root.guard:
        long, short = (side + root.guard.pair[0] + _AND for side in stack[0])
    if leave.lines:  # quotes, which rest on each side while its condition holds
        return b"".join([leave.stored, size.stored, long, _NOT, _LONG_EXIT, short, _NOT, _SHORT_EXIT])
    if both and long == short:
        return None
    if leave.arity:
        exits = stack[1]
    elif leave.slot:
        exits = None
    elif leave.template:
        exits = long.join(leave.pieces), short.join(leave.pieces)
    else:
        clause = lead(genome)
        exits = clause.release.pair if clause and clause.release else (long + _NOT, short + _NOT)

    parts = [root.stored, size.stored, stop.stored, target.stored, leave.stored]
    if sides.family != "short":
        parts += (long, _LONG_ENTRY, exits[0], _LONG_EXIT) if exits else (long, _LONG_ENTRY)
    if sides.family != "long":
        parts += (short, _SHORT_ENTRY, exits[1], _SHORT_EXIT) if exits else (short, _SHORT_ENTRY)
    return b"".join(parts)
