"""Scores entry-and-exit genomes, from tables of the grammar's clauses that are worked out once for all islands.

A comparison takes one bit a bar, where the indicators behind it take 64 each. So the few thousand that a grammar can
make fit in less memory than one island's cache of indicators would, and a genome then needs no indicator at all.
"""

from collections.abc import Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from cpp_ext import _kernel
from evolution import stress
from evolution.entries.consensus import VOTERS, outlook
from evolution.entries.genes import Pair
from evolution.entries.genome import MAX_GENES, decode, description_bits, niche, program
from evolution.entries.grammar import Grammar
from evolution.entries.variation import archetype_genomes, fresh, vary
from evolution.entries.wording import source
from evolution.evaluator import Evaluator
from evolution.population import Genome, Population
from evolution.problem import Problem
from evolution.progress import Found
from forven_core.config import Costs
from forven_core.markets.bars import Floats, Market
from forven_core.strategies.backtester import Backtester, Scores, Table
from forven_core.strategies.code import Input, store
from forven_core.strategies.language import version_of

MAX_BYTES = 512 << 20  # over all shares and markets; what does not fit is worked out when a genome needs it
_CACHED_SERIES = 16  # enough, since clauses come in the order of what they measure
_STORE = store("long_entry")
_MEANS = [name for name in _kernel.SCORE.names or () if name != "behaviour"]


class TablePart(NamedTuple):
    """One island's part of the work."""

    clauses: slice  # of the grammar's
    pairs: list[Pair]  # their instructions
    tables: list[Table]  # one for each market


class Scorer:
    """Over several markets, each figure is the mean of theirs."""

    def __init__(
        self, markets: Sequence[Market], costs: Costs, cache_megabytes: int, inputs: Set[Input]
    ) -> None:
        share = max(1, cache_megabytes // len(markets))
        self._backtesters = [Backtester(market, costs, share, pessimistic=True) for market in markets]
        for backtester in self._backtesters:
            backtester.require(inputs)

    def adopt(self, tables: Sequence[Table]) -> None:
        """A table for each market."""
        for backtester, table in zip(self._backtesters, tables, strict=True):
            backtester.adopt(table)

    def score(self, programs: Sequence[bytes], pessimistic: bool = True) -> Scores:
        """Ranking needs pessimistic fills. The figures shown to people are a backtest's."""
        pooled, *others = (each.with_fills(pessimistic).score(programs) for each in self._backtesters)
        if others:
            for name in _MEANS:
                pooled[name] = np.mean([scores[name] for scores in (pooled, *others)], axis=0)
            pooled["behaviour"] += sum(scores["behaviour"] for scores in others)
        return pooled

    def skill_returns(self, programs: Sequence[bytes]) -> Floats:
        """Shaped (programs, days), with each market's days after the last one's."""
        return np.hstack([backtester.skill_returns(programs) for backtester in self._backtesters])


class EntryEvaluator(Evaluator):
    """Each thread scores a slice with a cache of its own, while the kernel has released the GIL.

    A score depends on nothing but its genome, so the count of threads never changes a result.
    """

    max_genes = MAX_GENES
    program = staticmethod(program)

    def __init__(self, problem: Problem, threads: int = 1) -> None:
        super().__init__(problem)
        self.grammar = Grammar(problem)
        self._scorers = [
            Scorer(problem.markets, problem.costs, self.config.cache_megabytes, self.grammar.inputs)
            for _ in range(threads)
        ]
        self._scorer, self._threads = self._scorers[0], ThreadPoolExecutor(threads)

    def tabulate(self, part: int, parts: int) -> TablePart:
        count, markets = len(self.grammar.clauses), self.problem.markets
        clauses = slice(count * part // parts, count * (part + 1) // parts)
        pairs = [clause.pair for clause in self.grammar.clauses[clauses]]
        programs = [side + _STORE for pair in pairs for side in pair]
        room = min(self.config.cache_megabytes << 20, MAX_BYTES // parts) // len(markets)
        tables = []
        for market in markets:
            backtester = Backtester(market, cache_megabytes=_CACHED_SERIES * market.bars.close.nbytes >> 20)
            backtester.require(self.grammar.inputs)
            tables.append(backtester.tabulate(programs, room))
        return TablePart(clauses, pairs, tables)

    def adopt(self, part: TablePart) -> None:
        for clause, pair in zip(self.grammar.clauses[part.clauses], part.pairs, strict=True):
            clause.pair = pair
        for scorer in self._scorers:
            scorer.adopt(part.tables)

    def first_genomes(self) -> Iterator[Genome]:
        return archetype_genomes(self.grammar)

    def fresh(self) -> Genome:
        return fresh(self.grammar)

    def vary(self, parent: Genome, mate: Genome) -> Genome:
        return vary(parent, mate, self.grammar)

    def decode(self, text: str) -> Genome | None:
        return decode(text, self.grammar)

    def evaluate(self, genomes: list[Genome], programs: list[bytes]) -> Population:
        size = len(programs) // len(self._scorers)
        pending = [
            self._threads.submit(scorer.score, programs[number * size : (number + 1) * size])
            for number, scorer in enumerate(self._scorers[1:])
        ]
        last = self._scorer.score(programs[len(pending) * size :])
        scores = np.concatenate([*(each.result() for each in pending), last], dtype=last.dtype)
        bits = np.array([description_bits(genome) for genome in genomes], float)
        niches = np.array([niche(genome) for genome in genomes], np.int64)
        return Population(genomes, scores, bits, self.fitness.merit(scores, bits), niches)

    def stressed(self, texts: Sequence[str], scenario: int, seed: Sequence[int]) -> Floats:
        markets, costs = stress.scenario(scenario, self.problem.markets, self.problem.costs, seed)
        scorer = Scorer(markets, costs, self.config.cache_megabytes // 8, self.grammar.inputs)
        return scorer.score(self.programs(self.decoded(texts)))["skill_sharpe"]

    def skill_returns(self, genomes: Sequence[Genome]) -> Floats:
        return self._scorer.skill_returns(self.programs(genomes))

    def found(self, genome: Genome, support: float) -> Found:
        text = source(genome)
        (score,) = self._scorer.score(self.programs([genome]), pessimistic=False)
        return Found(text, version_of(text), score, description_bits(genome), support)

    def shortlist(self, ranked: Population, count: int) -> list[Found]:
        voters = ranked[np.arange(min(VOTERS, len(ranked.genomes)))]
        expected, support = outlook(
            self.skill_returns(voters.genomes), voters.scores, voters.bits, voters.merit
        )
        rows = np.argsort(-expected, kind="stable")[:count].tolist()
        return [self.found(voters.genomes[row], float(support[row])) for row in rows]
