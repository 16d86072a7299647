"""The archetypes' ideas as genomes. Every new population starts with those that its grammar can express."""

from collections.abc import Iterator

from deap import gp

from evolution.genes import Gene
from evolution.genome import Genome
from evolution.grammar import Grammar

Sketch = tuple[str, *tuple[float, ...]]  # a gene's family, and the numbers that it should be nearest to

# The exit, then the entry in prefix order. `copy` is missing: an operator's habits are not in the grammar.
FOUNDERS: dict[str, list[Sketch]] = {
    "momentum": [("linger", 48), ("breakout>", 168)],
    "mean_reversion": [("release",), ("zscore<", 24, 2)],
    "market_maker": [("quotes", 1, 4, 0.5), ("efficiency<", 24, 1.1)],
    "arbitrage": [("release",), ("spread0<", 168, 2)],
    "volatility": [("timed", 24), ("and",), ("breakout>", 24), ("volatility<", 96, 0.8)],
    "event_driven": [("timed", 24), ("and",), ("hours_since0", 2), ("steer>", 2)],
    "macro": [("release",), ("series0<", 720, 1)],
    "liquidation": [("timed", 12), ("and",), ("move<", 3, 2.5), ("volume>", 3, 2)],
}


def founders(grammar: Grammar) -> Iterator[Genome]:
    for sketches in FOUNDERS.values():
        genes = [_nearest(grammar, *sketch) for sketch in sketches]
        if all(genes):
            yield gp.PrimitiveTree([grammar.root, grammar.by_name["both"], *grammar.plain, *genes])


def _nearest(grammar: Grammar, family: str, *numbers: float) -> Gene | None:
    def distance(gene: Gene) -> list[float]:
        return [abs(value - wanted) for value, wanted in zip(gene.values.values(), numbers, strict=True)]

    return min(grammar.by_family.get(family, ()), key=distance, default=None)
