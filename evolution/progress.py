"""Where a search stands between two epochs: all that is needed to carry on exactly as it would have."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from evolution.archive import Elite
from evolution.outcomes import Epoch
from forven_core.markets.bars import Ints
from forven_core.model import Model

_SAMPLE_SIZE = 160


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
        """The progress once every island has done these generations, and the places that they added to `Seen`."""
        # Two islands may have bred one genome in the same epoch. It counts once.
        places, first = np.unique(np.concatenate([epoch.places for epoch in epochs]), return_index=True)
        skill = np.concatenate([epoch.gross_sharpe for epoch in epochs])
        changes = {
            "generation": self.generation + generations,
            "done": self.done + generations,
            "populations": [epoch.population for epoch in epochs],
            "sample": [*self.sample, *(each for epoch in epochs for each in epoch.sample)][-_SAMPLE_SIZE:],
            "evaluated": self.evaluated + len(places),
            "cache_hits": self.cache_hits + sum(epoch.repeats for epoch in epochs) + len(skill) - len(places),
            "trials": self.trials.plus(len(places), skill[first].sum(), np.square(skill[first]).sum()),
            "marked": len(places) + (0 if forgetting else self.marked),
        }
        return self.model_copy(update=changes), places
