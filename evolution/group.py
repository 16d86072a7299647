"""Scored genomes."""

from dataclasses import dataclass

import numpy as np

from evolution.archive import Elite, cells
from evolution.genome import Genome, encode
from forven_core.markets.bars import Floats, Ints
from forven_core.strategies.backtester import Scores


@dataclass
class Group:
    """Genomes, with a row of each array for each."""

    genomes: list[Genome]
    scores: Scores
    bits: Floats
    merit: Floats
    niches: Ints

    def __getitem__(self, rows: Ints) -> "Group":
        return Group(
            [self.genomes[row] for row in rows.tolist()],
            self.scores[rows],
            self.bits[rows],
            self.merit[rows],
            self.niches[rows],
        )

    @staticmethod
    def join(*groups: "Group") -> "Group":
        return Group(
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

    def elites(self) -> list[Elite]:
        where, scores = cells(self.scores), self.scores
        rows = self.best_rows(where)
        columns = (where, self.merit, scores["skill_sharpe"], scores["behaviour"])
        cell, merit, skill, behaviour = (column[rows].tolist() for column in columns)
        return list(map(Elite, cell, map(encode, self[rows].genomes), merit, skill, behaviour))
