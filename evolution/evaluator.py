"""All that an island needs of one problem: a grammar to breed from, and a way to score what it breeds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evolution.fitness import Fitness
from evolution.population import Genome, Population, objectives, survivors
from evolution.problem import Problem
from evolution.progress import Findings, Found
from forven_core.markets.bars import Floats


class Evaluator(ABC):
    """Genomes travel between processes as `texts`, which `population.encode` writes."""

    max_genes: int
    front_size = 30

    def __init__(self, problem: Problem) -> None:
        self.problem, self.config = problem, problem.config
        self.fitness = Fitness.of(problem.markets, self.config)

    @abstractmethod
    def tabulate(self, part: int, parts: int) -> Any:
        """One part of the tables that make scoring fast. Every island adopts every part."""

    @abstractmethod
    def adopt(self, part: Any) -> None: ...

    def first_genomes(self) -> Iterator[Genome]:
        """Those that each empty population starts with."""
        return iter(())

    def simple_genomes(self) -> Iterator[Genome]:
        """Those that the islands test between them, every one, before any is bred."""
        return iter(())

    def start_generation(self) -> None:  # noqa: B027
        """Called before each is bred."""

    @abstractmethod
    def fresh(self) -> Genome: ...

    @abstractmethod
    def vary(self, parent: Genome, mate: Genome) -> Genome: ...

    @abstractmethod
    def decode(self, text: str) -> Genome | None:
        """None when the genome uses a gene that this grammar lacks."""

    @abstractmethod
    def program(self, genome: Genome) -> bytes | None:
        """None for a genome that could never trade."""

    @abstractmethod
    def evaluate(self, genomes: list[Genome], programs: list[bytes]) -> Population: ...

    @abstractmethod
    def stressed(self, texts: Sequence[str], scenario: int, seed: Sequence[int]) -> Floats:
        """Each genome's skill Sharpe in one of the stress scenarios."""

    @abstractmethod
    def skill_returns(self, genomes: Sequence[Genome]) -> Floats:
        """Shaped (genomes, days)."""

    @abstractmethod
    def found(self, genome: Genome, support: float) -> Found:
        """As a strategy. On one market, its score is a backtest's."""

    @abstractmethod
    def shortlist(self, ranked: Population, count: int, banned: Sequence[int] = ()) -> list[Found]:
        """Up to `count` strategies to judge, the most promising first. `ranked` is by falling merit.

        `banned` are the behaviours that a dream found fragile.
        """

    def decoded(self, texts: Sequence[str]) -> list[Genome]:
        return [genome for text in texts if (genome := self.decode(text))]

    def programs(self, genomes: Sequence[Genome]) -> list[bytes]:
        return [self.program(genome) or b"" for genome in genomes]

    def scored(self, texts: Sequence[str]) -> Population:
        genomes = self.decoded(texts)
        return self.evaluate(genomes, self.programs(genomes))

    def findings(self, texts: Sequence[str], banned: Sequence[int], shortlist: int) -> Findings:
        """Of these genomes, the Pareto front, and the `shortlist` that promise most."""
        ranked = self.scored(texts).ranked(banned)
        front = survivors(
            objectives(ranked.scores, ranked.bits), self.front_size, first_front_only=True
        ).tolist()
        return Findings(
            [self.found(ranked.genomes[row], float(ranked.merit[row])) for row in front],
            self.shortlist(ranked, shortlist, banned) if shortlist and ranked.genomes else [],
            float(ranked.merit.max(initial=-np.inf)),
        )
