"""Scored genomes, and NSGA-II survival among them (Deb et al. 2002) by pymoo's sorting and crowding."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from evolution.archive import Elite, cells
from forven_core.markets.bars import Floats, Ints
from forven_core.strategies.backtester import Scores

Genome = Any  # a deap.gp.PrimitiveTree of genes
_NAME = attrgetter("name")
_SORTING = NonDominatedSorting()


def encode(genome: Genome) -> str:
    return " ".join(map(_NAME, genome))


@dataclass
class Population:
    """Genomes, with a row of each array for each."""

    genomes: list[Genome]
    scores: Scores
    bits: Floats
    merit: Floats
    niches: Ints

    def __getitem__(self, rows: Ints) -> "Population":
        return Population(
            [self.genomes[row] for row in rows.tolist()],
            self.scores[rows],
            self.bits[rows],
            self.merit[rows],
            self.niches[rows],
        )

    @staticmethod
    def join(*groups: "Population") -> "Population":
        return Population(
            [genome for group in groups for genome in group.genomes],
            np.concatenate([group.scores for group in groups], dtype=groups[0].scores.dtype),
            np.concatenate([group.bits for group in groups]),
            np.concatenate([group.merit for group in groups]),
            np.concatenate([group.niches for group in groups]),
        )

    def best_rows(self, keys: Ints) -> Ints:
        """The feasible row of highest merit for each key, best first."""
        order = np.argsort(-self.merit, kind="stable")[: np.isfinite(self.merit).sum()]
        return order[np.sort(np.unique(keys[order], return_index=True)[1])]

    def ranked(self, banned: Sequence[int]) -> "Population":
        """The best genome of each behaviour that is not banned, by falling merit."""
        rows = self.best_rows(self.scores["behaviour"])
        return self[rows[~np.isin(self.scores["behaviour"][rows], np.array(banned, np.uint64))]]

    def elites(self) -> list[Elite]:
        where, scores = cells(self.scores), self.scores
        rows = self.best_rows(where)
        columns = (where, self.merit, scores["skill_sharpe"], scores["behaviour"])
        cell, merit, skill, behaviour = (column[rows].tolist() for column in columns)
        return list(map(Elite, cell, map(encode, self[rows].genomes), merit, skill, behaviour))


def objectives(scores: Scores, bits: Floats) -> Floats:
    """Rows to minimise: skill Sharpe negated, drawdown, and the length of the description."""
    return np.column_stack([-scores["skill_sharpe"], scores["daily_drawdown"], bits])


def survivors(points: Floats, count: int, *, first_front_only: bool = False) -> Ints:
    """Up to `count` row numbers: whole fronts, best first, then the least crowded of the front that overflows."""
    chosen = [np.empty(0, np.int64)]
    for front in _SORTING.do(points, n_stop_if_ranked=1 if first_front_only else count):
        if len(front) > count:
            front = front[np.argsort(-calc_crowding_distance(points[front]), kind="stable")[:count]]
        chosen.append(front)
        count -= len(front)
    return np.concatenate(chosen)
