"""Who lands on which island at the start of an epoch."""

import random
from typing import NamedTuple

from evolution.progress import Progress
from forven_core.config import EvolutionConfig

_EPOCHS_BETWEEN_RESTARTS = 10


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
