"""Makes new genomes from old."""

import random
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from deap import gp

from evolution.entries.genes import CONDITION, EXIT, SIDES, Gene
from evolution.entries.genome import EXIT_AT
from evolution.entries.grammar import Grammar
from evolution.population import Genome

_COMPOUND_SHARE = 0.3
_REDRAWS = 30  # bounded, since a short history has no exit slow enough
_PLAIN_LENGTH = EXIT_AT + 2


def fresh(grammar: Grammar) -> Genome:
    """Mostly a rule of one clause, since real edges tend to be found by way of their simplest form."""
    terminals, choose = grammar.terminals, random.choice
    clause: Any = choose(terminals[CONDITION])
    leave: Any = choose(terminals[EXIT])
    for _ in range(_REDRAWS if clause.common else 0):
        if not _churns(clause, leave):
            break
        leave = choose(terminals[EXIT])
    sides, entry = choose(terminals[SIDES]), [clause]
    if sides.family == "both" and clause.long == clause.short and not leave.lines:
        entry = [grammar.by_name["and"], clause, choose(grammar.steers)]
    elif random.random() < _COMPOUND_SHARE:
        operator = choose(grammar.primitives[CONDITION])
        entry = [operator, clause, *(choose(terminals[CONDITION]) for _ in operator.args[1:])]
    head = [grammar.root, sides, choose(grammar.sizes), *grammar.plain[1:]]
    return gp.PrimitiveTree([*head, leave, *entry])


def _churns(clause: Gene, leave: Gene) -> bool:
    """Whether a condition that is often true would trade every few bars, which few edges could pay for."""
    hold, lookback = leave.values.get("hold", 1), clause.values.get("lookback", 24)
    return hold < 30 if leave.family == "timed" else leave.family != "quotes" and hold * lookback < 24


def vary(parent: Genome, mate: Genome, grammar: Grammar) -> Genome:
    child = gp.PrimitiveTree(parent)
    draw = random.random()
    if draw < 0.5:
        _nudge(child)
    elif draw < 0.68:
        gp.mutNodeReplacement(child, grammar)
    elif draw < 0.78:
        gp.cxOnePoint(child, gp.PrimitiveTree(mate))
    elif draw < 0.88 and len(child) > _PLAIN_LENGTH:
        gp.mutShrink(child)
    elif draw < 0.97 or not grammar.primitives[EXIT]:
        entry_at = child.searchSubtree(EXIT_AT).stop
        # DEAP would scan the whole draw list to make this choice.
        operator = random.choice(grammar.primitives[CONDITION])
        offered = SimpleNamespace(primitives={CONDITION: [operator]}, terminals=grammar.terminals)
        (entry,) = gp.mutInsert(gp.PrimitiveTree(child[entry_at:]), offered)
        child[entry_at : len(child)] = entry
    else:
        child[child.searchSubtree(EXIT_AT)] = gp.genFull(grammar, 1, 1, EXIT)
    return child


def _nudge(genome: Genome) -> None:
    """Moves one gene a rung along its ladder, most often in the entry or the exit."""
    first = 1 if random.random() < 0.3 else EXIT_AT
    at = first + int(random.random() * (len(genome) - first))
    if near := genome[at].neighbours:
        list.__setitem__(genome, at, random.choice(near))


Sketch = tuple[str, *tuple[float, ...]]  # a gene's family, and the numbers that it should be nearest to

# The exit, then the entry in prefix order. `copy` is missing: an operator's habits are not in the grammar.
ARCHETYPES: dict[str, list[Sketch]] = {
    "momentum": [("linger", 48), ("breakout>", 168)],
    "mean_reversion": [("release",), ("zscore<", 24, 2)],
    "market_maker": [("quotes", 1, 4, 0.5), ("efficiency<", 24, 1.1)],
    "arbitrage": [("release",), ("spread0<", 168, 2)],
    "volatility": [("timed", 24), ("and",), ("breakout>", 24), ("volatility<", 96, 0.8)],
    "event_driven": [("timed", 24), ("and",), ("hours_since0", 2), ("steer>", 2)],
    "macro": [("release",), ("series0<", 720, 1)],
    "liquidation": [("timed", 12), ("and",), ("move<", 3, 2.5), ("volume>", 3, 2)],
}


def archetype_genomes(grammar: Grammar) -> Iterator[Genome]:
    """Every new population starts with the archetypes that its grammar can express."""
    for sketches in ARCHETYPES.values():
        genes = [_nearest(grammar, *sketch) for sketch in sketches]
        if all(genes):
            yield gp.PrimitiveTree([grammar.root, grammar.by_name["both"], *grammar.plain, *genes])


def _nearest(grammar: Grammar, family: str, *numbers: float) -> Gene | None:
    def distance(gene: Gene) -> list[float]:
        return [abs(value - wanted) for value, wanted in zip(gene.values.values(), numbers, strict=True)]

    return min(grammar.by_family.get(family, ()), key=distance, default=None)
