"""What islands send back. Light to import, since the driver needs neither DEAP nor pymoo."""

from typing import NamedTuple

import numpy as np

from evolution.archive import Elite
from forven_core.markets.bars import Floats, Ints


class Epoch(NamedTuple):
    """What an island did between two migrations."""

    population: list[str]  # by falling merit
    places: Ints  # in `Seen`, of each genome backtested
    skill_sharpe: Floats  # of each
    repeats: int  # children that had been backtested before
    elites: list[Elite]


class Found(NamedTuple):
    """A genome as others use it."""

    source: str
    version: str
    score: np.void
    bits: int
    merit: float
    on_front: bool
