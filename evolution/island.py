"""One population, bred for some generations at a time."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np

from evolution.evaluator import Evaluator
from evolution.population import Genome, Population, encode, objectives, survivors
from evolution.progress import Epoch
from evolution.seen import Seen
from forven_core.markets.bars import Ints

FRESH_SHARE = 0.3  # of each generation, so that a population never stops exploring
_ATTEMPTS = 30  # per child; only a grammar with almost nothing left in it uses them up
_SAMPLED = 8
_REMEMBERED = 20_000


@contextmanager
def seeded(seed: str) -> Iterator[None]:
    """DEAP draws from the `random` module, so all breeding runs under this."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


class Island:
    """Its next epoch depends only on its arguments, `population` and `seen`, so it can be rebuilt from those."""

    def __init__(self, evaluator: Evaluator, population: Sequence[str] = (), seen: bytes = b"") -> None:
        self._evaluator = evaluator
        self._seen = Seen(seen)
        # Recent children, and whether each could trade. `Seen` would refuse them too, but only once compiled.
        self._tried: dict[tuple[object, ...], bool] = {}
        self._population = evaluator.scored(population)

    def advance(
        self,
        generations: int,
        seed: str,
        immigrants: Sequence[str],
        claimed: Ints | None,
        restart: bool = False,
        scan: slice = slice(0),
    ) -> Epoch:
        """`claimed` are the hash slots of genomes that other islands have tested; None forgets all tests.

        `restart` drops the population before the immigrants land. `scan` is its share of the simple genomes.
        """
        if claimed is None:
            self._seen, self._tried = Seen(), {}
        else:
            self._seen.update(claimed)
        self._select(self._evaluator.scored(immigrants), keep=not restart)
        offspring, repeats = [], 0
        slots: list[int] = []
        if simple := list(islice(self._evaluator.simple_genomes(), scan.start, scan.stop, scan.step)):
            offspring.append(self._scan(simple, slots))
            self._select(offspring[-1])
        with seeded(seed):
            for _ in range(generations):
                genomes, programs, skipped = self._breed(slots)
                offspring.append(self._evaluator.evaluate(genomes, programs))
                self._select(offspring[-1])
                repeats += skipped
        bred = Population.join(*offspring)
        return Epoch(
            population=[encode(genome) for genome in self._population.genomes],
            slots=np.array(slots, np.int64),
            gross_sharpe=bred.scores["skill_sharpe"] + bred.scores["cost_sharpe"],
            repeats=repeats,
            elites=bred.elites(),
            sample=[encode(genome) for genome in bred.genomes[:: len(slots) // _SAMPLED + 1]],
        )

    def _scan(self, simple: Sequence[Genome], slots: list[int]) -> Population:
        genomes, programs = [], []
        for genome in simple:
            if (code := self._evaluator.program(genome)) and (slot := self._seen.claim(code)) is not None:
                genomes.append(genome)
                programs.append(code)
                slots.append(slot)
        return self._evaluator.evaluate(genomes, programs)

    def _breed(self, slots: list[int]) -> tuple[list[Genome], list[bytes], int]:
        """A generation of genomes that no island has backtested, their programs, and the repeats met on the way."""
        evaluator, claim, parents = self._evaluator, self._seen.claim, self._population.genomes
        fresh, vary, program = evaluator.fresh, evaluator.vary, evaluator.program
        draw, count = random.random, len(parents)
        genomes, programs, repeats = [], [], 0
        if len(tried := self._tried) > _REMEMBERED:
            tried.clear()
        evaluator.start_generation()
        first = iter(()) if count else evaluator.first_genomes()
        for _ in range(self._evaluator.config.population):
            if not count or draw() < FRESH_SHARE:
                child = mate = next(first, None) or fresh()
            else:
                # Parents are in order of merit, so squaring a uniform draw favours the best.
                mate = parents[int(draw() * count)]
                child = vary(parents[int(draw() ** 2 * count)], mate)
            for _ in range(_ATTEMPTS):
                if len(child) > evaluator.max_genes:
                    child = fresh()
                if (tradable := tried.get(genes := tuple(child))) is None:
                    tradable = tried[genes] = bool(code := program(child))
                    if code and (slot := claim(code)) is not None:
                        genomes.append(child)
                        programs.append(code)
                        slots.append(slot)
                        break
                repeats += tradable
                child = vary(child, mate)
        return genomes, programs, repeats

    def _select(self, arrivals: Population, keep: bool = True) -> None:
        """Only one genome of each behaviour lives on, and NSGA-II picks most of those.

        The best by merit always live. So does the best of each niche, since a narrow edge looks poor until
        its numbers are nearly right, and needs time to climb.
        """
        pool = Population.join(self._population, arrivals) if keep else arrivals
        rows = pool.best_rows(pool.scores["behaviour"])
        size = self._evaluator.config.population
        if len(rows) > size:
            lives = np.arange(len(rows)) < size // 10
            lives[np.sort(np.unique(pool.niches[rows], return_index=True)[1])[: size // 3]] = True
            rest = np.flatnonzero(~lives)
            lives[
                rest[survivors(objectives(pool.scores, pool.bits)[rows[rest]], size - int(lives.sum()))]
            ] = True
            rows = rows[lives]
        self._population = pool[rows]
