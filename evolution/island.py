"""One population, bred for some generations at a time."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evolution import stress
from evolution.archive import Elite, cells
from evolution.fitness import Scorer, Yardstick
from evolution.genome import MAX_GENES, Genome, decode, description_bits, encode, program
from evolution.grammar import Grammar
from evolution.outcomes import Epoch, Found
from evolution.seen import Seen
from evolution.selection import objectives, survivors
from evolution.variation import fresh, seeded, vary
from evolution.wording import source
from forven_core.config import Costs, EvolutionConfig
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.strategies.backtester import Scores
from forven_core.strategies.language import version_of

FRESH_SHARE = 0.2  # of each generation, so that a population never stops exploring
_ATTEMPTS = 30  # per child; only a grammar with almost nothing left in it uses them up


@dataclass
class Group:
    """Genomes, with a row of each array for each."""

    genomes: list[Genome]
    scores: Scores
    bits: Floats
    merit: Floats

    def __getitem__(self, rows: Ints) -> "Group":
        return Group(
            [self.genomes[row] for row in rows.tolist()], self.scores[rows], self.bits[rows], self.merit[rows]
        )

    @staticmethod
    def join(*groups: "Group") -> "Group":
        return Group(
            [genome for group in groups for genome in group.genomes],
            np.concatenate([group.scores for group in groups], dtype=groups[0].scores.dtype),
            np.concatenate([group.bits for group in groups]),
            np.concatenate([group.merit for group in groups]),
        )

    def best_rows(self, keys: Ints) -> Ints:
        """The feasible row of highest merit for each key, best first."""
        order = np.argsort(-self.merit, kind="stable")[: np.isfinite(self.merit).sum()]
        return order[np.sort(np.unique(keys[order], return_index=True)[1])]

    def elites(self) -> list[Elite]:
        where, scores = cells(self.scores), self.scores
        rows = self.best_rows(where)
        columns = (where, self.merit, scores["skill_sharpe"], scores["behaviour"])
        cell, merit, skill, behaviour = (column[rows].tolist() for column in columns)
        return list(map(Elite, cell, map(encode, self[rows].genomes), merit, skill, behaviour))


class Island:
    """Its next epoch depends only on its arguments, `population` and `seen`, so it can be rebuilt from those."""

    def __init__(
        self,
        markets: Sequence[Market],
        costs: Costs,
        config: EvolutionConfig,
        population: Sequence[str] = (),
        seen: bytes = b"",
    ) -> None:
        self._markets, self._costs, self._config = markets, costs, config
        self._grammar = Grammar(markets)
        self._scorer = Scorer(markets, costs, config.cache_megabytes)
        self._yardstick = Yardstick.of(markets, config)
        self._seen = Seen(seen)
        self._population = self._scored(population)

    def advance(
        self, generations: int, seed: str, immigrants: Sequence[str], news: Ints | None, restart: bool = False
    ) -> Epoch:
        """`news` are the places that other islands have claimed; None forgets all that was seen.

        `restart` drops the population before the immigrants land.
        """
        if news is None:
            self._seen = Seen()
        else:
            self._seen.update(news)
        self._select(self._scored(immigrants), keep=not restart)
        broods, places, repeats = [], [], 0
        with seeded(seed):
            for _ in range(generations):
                genomes, programs, skipped = self._breed(places)
                broods.append(self._group(genomes, programs))
                self._select(broods[-1])
                repeats += skipped
        bred = Group.join(*broods)
        population = [encode(genome) for genome in self._population.genomes]
        skill = bred.scores["skill_sharpe"].copy()
        return Epoch(population, np.array(places, np.int64), skill, repeats, bred.elites())

    def elites(self, genomes: Sequence[str]) -> list[Elite]:
        return self._scored(genomes).elites()

    def stressed(self, genomes: Sequence[str], scenario: int, seed: Sequence[int]) -> Floats:
        """Each genome's skill Sharpe in one of the stress scenarios."""
        scorer = Scorer(
            *stress.scenario(scenario, self._markets, self._costs, seed), self._config.cache_megabytes // 8
        )
        return scorer.score(self._decoded(genomes)[1])["skill_sharpe"]

    def describe(
        self, genomes: Sequence[str], banned: Sequence[int], front_size: int, best: int
    ) -> list[Found]:
        """Of these genomes, the Pareto front and the `best` by merit, in order of merit."""
        group = self._scored(genomes)
        group.merit[np.isin(group.scores["behaviour"], np.array(banned, np.uint64))] = -np.inf
        group = group[group.best_rows(group.scores["behaviour"])]
        front = set(
            survivors(objectives(group.scores, group.bits), front_size, first_front_only=True).tolist()
        )
        found = []
        for row in sorted(front.union(range(min(best, len(group.genomes))))):
            text, bits, merit = source(group.genomes[row]), int(group.bits[row]), float(group.merit[row])
            found.append(Found(text, version_of(text), group.scores[row], bits, merit, row in front))
        return found

    def _breed(self, places: list[int]) -> tuple[list[Genome], list[bytes], int]:
        """A generation of genomes that no island has backtested, their programs, and the repeats met on the way."""
        grammar, claim, parents = self._grammar, self._seen.claim, self._population.genomes
        draw, count = random.random, len(parents)
        genomes, programs, repeats = [], [], 0
        for _ in range(self._config.population):
            if not count or draw() < FRESH_SHARE:
                child = mate = fresh(grammar)
            else:
                # Parents are in order of merit, so squaring a uniform draw favours the best.
                mate = parents[int(draw() * count)]
                child = vary(parents[int(draw() ** 2 * count)], mate, grammar)
            for _ in range(_ATTEMPTS):
                if len(child) > MAX_GENES:
                    child = fresh(grammar)
                if code := program(child):
                    if (place := claim(code)) is not None:
                        genomes.append(child)
                        programs.append(code)
                        places.append(place)
                        break
                    repeats += 1
                child = vary(child, mate, grammar)
        return genomes, programs, repeats

    def _select(self, arrivals: Group, keep: bool = True) -> None:
        """Only one genome of each behaviour lives on. The best by merit always do, and NSGA-II picks the rest."""
        pool = Group.join(self._population, arrivals) if keep else arrivals
        rows = pool.best_rows(pool.scores["behaviour"])
        size = self._config.population
        if len(rows) > size:
            safe, rest = rows[: size // 5], rows[size // 5 :]
            chosen = survivors(objectives(pool.scores, pool.bits)[rest], size - len(safe))
            rows = np.concatenate([safe, rest[np.sort(chosen)]])
        self._population = pool[rows]

    def _decoded(self, texts: Sequence[str]) -> tuple[list[Genome], list[bytes]]:
        genomes = [genome for text in texts if (genome := decode(text, self._grammar))]
        return genomes, [program(genome) or b"" for genome in genomes]

    def _scored(self, texts: Sequence[str]) -> Group:
        return self._group(*self._decoded(texts))

    def _group(self, genomes: list[Genome], programs: list[bytes]) -> Group:
        scores = self._scorer.score(programs)
        bits = np.array([description_bits(genome) for genome in genomes], float)
        return Group(genomes, scores, bits, self._yardstick.merit(scores, bits))
