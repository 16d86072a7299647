"""One population, bred for some generations at a time."""

import random
from collections.abc import Sequence

import numpy as np

from evolution.founders import founders
from evolution.genes import Gene
from evolution.genome import MAX_GENES, Genome, encode, program
from evolution.group import Group
from evolution.outcomes import Epoch
from evolution.seen import Seen
from evolution.selection import objectives, survivors
from evolution.terrain import Terrain
from evolution.variation import fresh, seeded, vary
from forven_core.markets.bars import Ints

FRESH_SHARE = 0.3  # of each generation, so that a population never stops exploring
_ATTEMPTS = 30  # per child; only a grammar with almost nothing left in it uses them up
_SAMPLED = 8
_REMEMBERED = 20_000


class Island:
    """Its next epoch depends only on its arguments, `population` and `seen`, so it can be rebuilt from those."""

    def __init__(self, terrain: Terrain, population: Sequence[str] = (), seen: bytes = b"") -> None:
        self._terrain = terrain
        self._seen = Seen(seen)
        # Recent children, and whether each could trade. `Seen` would refuse them too, but only once compiled.
        self._tried: dict[tuple[Gene, ...], bool] = {}
        self._population = terrain.scored(population)

    def advance(
        self, generations: int, seed: str, immigrants: Sequence[str], news: Ints | None, restart: bool = False
    ) -> Epoch:
        """`news` are the places that other islands have claimed; None forgets all that was seen.

        `restart` drops the population before the immigrants land.
        """
        if news is None:
            self._seen, self._tried = Seen(), {}
        else:
            self._seen.update(news)
        self._select(self._terrain.scored(immigrants), keep=not restart)
        broods, repeats = [], 0
        places: list[int] = []
        with seeded(seed):
            for _ in range(generations):
                genomes, programs, skipped = self._breed(places)
                broods.append(self._terrain.group(genomes, programs))
                self._select(broods[-1])
                repeats += skipped
        bred = Group.join(*broods)
        return Epoch(
            population=[encode(genome) for genome in self._population.genomes],
            places=np.array(places, np.int64),
            gross_sharpe=bred.scores["skill_sharpe"] + bred.scores["cost_sharpe"],
            repeats=repeats,
            elites=bred.elites(),
            sample=[encode(genome) for genome in bred.genomes[:: len(places) // _SAMPLED + 1]],
        )

    def _breed(self, places: list[int]) -> tuple[list[Genome], list[bytes], int]:
        """A generation of genomes that no island has backtested, their programs, and the repeats met on the way."""
        grammar, claim, parents = self._terrain.grammar, self._seen.claim, self._population.genomes
        draw, count = random.random, len(parents)
        genomes, programs, repeats = [], [], 0
        if len(tried := self._tried) > _REMEMBERED:
            tried.clear()
        first = iter(()) if count else founders(grammar)
        for _ in range(self._terrain.config.population):
            if not count or draw() < FRESH_SHARE:
                child = mate = next(first, None) or fresh(grammar)
            else:
                # Parents are in order of merit, so squaring a uniform draw favours the best.
                mate = parents[int(draw() * count)]
                child = vary(parents[int(draw() ** 2 * count)], mate, grammar)
            for _ in range(_ATTEMPTS):
                if len(child) > MAX_GENES:
                    child = fresh(grammar)
                if (tradable := tried.get(genes := tuple(child))) is None:
                    tradable = tried[genes] = bool(code := program(child))
                    if code and (place := claim(code)) is not None:
                        genomes.append(child)
                        programs.append(code)
                        places.append(place)
                        break
                repeats += tradable
                child = vary(child, mate, grammar)
        return genomes, programs, repeats

    def _select(self, arrivals: Group, keep: bool = True) -> None:
        """Only one genome of each behaviour lives on, and NSGA-II picks most of those.

        The best by merit always live. So does the best of each niche, since a narrow edge looks poor until
        its numbers are nearly right, and needs time to climb.
        """
        pool = Group.join(self._population, arrivals) if keep else arrivals
        rows = pool.best_rows(pool.scores["behaviour"])
        size = self._terrain.config.population
        if len(rows) > size:
            lives = np.arange(len(rows)) < size // 10
            lives[np.sort(np.unique(pool.niches[rows], return_index=True)[1])[: size // 3]] = True
            rest = np.flatnonzero(~lives)
            lives[
                rest[survivors(objectives(pool.scores, pool.bits)[rows[rest]], size - int(lives.sum()))]
            ] = True
            rows = rows[lives]
        self._population = pool[rows]
