"""Where a search stands between two epochs: all that is needed to carry on exactly as it would have.

It is light to import, since the process that drives a search needs neither DEAP nor pymoo.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from evolution.archive import Elite
from forven_core.config import EvolutionConfig
from forven_core.markets.bars import Floats, Ints
from forven_core.model import Model

_SAMPLE_SIZE = 160
_EPOCHS_BETWEEN_RESTARTS = 10


class Epoch(NamedTuple):
    """What an island did between two migrations."""

    population: list[str]  # by falling merit
    slots: Ints  # in `Seen`, of each genome backtested
    gross_sharpe: Floats  # the skill Sharpe of each, before costs
    repeats: int  # children that had been backtested before
    elites: list[Elite]
    sample: list[str]  # a few of the genomes backtested, whatever their scores


class Found(NamedTuple):
    """A genome as others use it."""

    source: str
    version: str
    score: np.void
    bits: int
    support: float  # the highest merit among the rules that trade much as it does


class Findings(NamedTuple):
    front: list[Found]
    shortlist: list[Found]  # the most promising first
    best_merit: float


class Run(Model):
    """One request to search. Asking for the same again, before it has finished, resumes it."""

    dreaming: bool
    seed: int
    generations: int


class Trials(Model):
    """The distinct genomes backtested, and the spread of their skill Sharpe ratios before costs."""

    count: int = 0
    total: float = 0
    squares: float = 0

    def plus(self, count: int, total: float, squares: float) -> "Trials":
        return Trials(count=self.count + count, total=self.total + total, squares=self.squares + squares)

    @property
    def variance(self) -> float:
        return max(0.0, self.squares / self.count - (self.total / self.count) ** 2) if self.count else 0.0


class Progress(Model):
    data: str = Field(description="Fingerprint of the open bars and the engine that scored the genomes.")
    seen_until: int = Field(description="The latest bar that any genome here has seen.")
    generation: int = 0
    populations: list[list[str]] = Field(default_factory=list)
    elites: list[Elite] = Field(default_factory=list)
    banned: list[int] = Field(default_factory=list)
    sample: list[str] = Field(default_factory=list, description="Recent trials, whatever their scores.")
    trials: Trials = Field(default_factory=Trials)
    marked: int = Field(0, description="Programs marked in `Seen` since it was last emptied.")

    # Of the latest run alone.
    run: Run | None = None
    done: int = 0
    evaluated: int = 0
    cache_hits: int = 0
    evicted: int = 0
    seconds: float = 0

    def starting(self, run: Run) -> "Progress":
        if run == self.run and self.done < run.generations:
            return self
        counters = dict.fromkeys(("done", "evaluated", "cache_hits", "evicted", "seconds"), 0)
        return self.model_copy(update={"run": run, **counters})

    def after(self, generations: int, epochs: Sequence[Epoch], forgetting: bool) -> tuple["Progress", Ints]:
        """The progress once every island has done these generations, and the slots that they added to `Seen`."""
        # Two islands may have bred one genome in the same epoch. It counts once.
        slots, first = np.unique(np.concatenate([epoch.slots for epoch in epochs]), return_index=True)
        skill = np.concatenate([epoch.gross_sharpe for epoch in epochs])
        changes = {
            "generation": self.generation + generations,
            "done": self.done + generations,
            "populations": [epoch.population for epoch in epochs],
            "sample": [*self.sample, *(each for epoch in epochs for each in epoch.sample)][-_SAMPLE_SIZE:],
            "evaluated": self.evaluated + len(slots),
            "cache_hits": self.cache_hits + sum(epoch.repeats for epoch in epochs) + len(skill) - len(slots),
            "trials": self.trials.plus(len(slots), skill[first].sum(), np.square(skill[first]).sum()),
            "marked": len(slots) + (0 if forgetting else self.marked),
        }
        return self.model_copy(update=changes), slots


class Arrival(NamedTuple):
    immigrants: list[str]
    restart: bool


def arrivals(progress: Progress, config: EvolutionConfig, seed: str) -> list[Arrival]:
    """Each island gets the best of the one before it in the ring, and a few elites from the archive.

    In a dream the islands take turns to start again from elites alone, so that the search does not settle.
    """
    assert progress.run is not None
    rng, elites = random.Random(seed), [elite.genome for elite in progress.elites]
    turn, rest = divmod(progress.done // config.migrate_every, _EPOCHS_BETWEEN_RESTARTS)
    restarting = turn % config.islands if progress.run.dreaming and turn and not rest else None
    landed = []
    for island in range(config.islands):
        drawn = rng.sample(elites, min(config.migrants, len(elites)))
        ring = [] if island == restarting else progress.populations[island - 1][: config.migrants]
        landed.append(Arrival(ring + drawn, island == restarting))
    return landed
