"""What islands send back. Light to import, since the driver needs neither DEAP nor pymoo."""

from typing import NamedTuple

import numpy as np

from evolution.archive import Elite
from forven_core.markets.bars import Floats, Ints


class Epoch(NamedTuple):
    """What an island did between two migrations."""

    population: list[str]  # by falling merit
    places: Ints  # in `Seen`, of each genome backtested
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
