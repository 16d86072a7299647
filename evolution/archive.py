"""MAP-Elites (Mouret and Clune 2015): the best genome found for each measured behaviour."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forven_core.markets.bars import Ints


class Axis(NamedTuple):
    field: str  # of a score
    edges: tuple[float, ...]
    labels: tuple[str, ...]


AXES = {
    "holding": Axis(
        "mean_bars_held", (4, 12, 36, 100), ("under 4 bars", "4 to 12", "12 to 36", "36 to 100", "over 100")
    ),
    "direction": Axis("long_share", (0.2, 0.8), ("short", "both", "long")),
    "exposure": Axis("time_in_market", (0.1, 0.3, 0.6), ("under 10%", "10 to 30%", "30 to 60%", "over 60%")),
    "style": Axis("trend_share", (0.35, 0.65), ("reversal", "mixed", "trend")),
}
_SHAPE = tuple(len(axis.labels) for axis in AXES.values())
CELLS = math.prod(_SHAPE)
_MAX_BANNED = 20_000


def cells(scores: NDArray[np.void]) -> Ints:
    bins = [np.digitize(scores[axis.field], axis.edges) for axis in AXES.values()]
    return np.asarray(np.ravel_multi_index(bins, _SHAPE))


def labels(cell: int) -> dict[str, str]:
    bins = np.unravel_index(cell, _SHAPE)
    return {name: axis.labels[at] for (name, axis), at in zip(AXES.items(), bins, strict=True)}


class Elite(NamedTuple):
    cell: int
    genome: str
    merit: float
    skill_sharpe: float
    behaviour: int


class Archive:
    """`banned` are the behaviours found fragile, oldest first; no genome that trades like one gets back in."""

    def __init__(self, elites: Iterable[Elite] = (), banned: Iterable[int] = ()) -> None:
        self.reset(elites, banned)

    def reset(self, elites: Iterable[Elite], banned: Iterable[int]) -> None:
        self._cells: dict[int, Elite] = {}
        self._banned = dict.fromkeys(banned)
        self.offer(elites)

    def offer(self, elites: Iterable[Elite]) -> list[Elite]:
        """Keeps those that beat their cell's holder, and gives all that are now held."""
        for elite in elites:
            held = self._cells.get(elite.cell)
            if (held is None or elite.merit > held.merit) and elite.behaviour not in self._banned:
                self._cells[elite.cell] = elite
        return sorted(self._cells.values())

    def evict(self, fragile: Iterable[int]) -> tuple[list[Elite], list[int]]:
        """Empties these cells and bans what they held. Gives the elites left, and the banned."""
        self._banned.update((self._cells.pop(cell).behaviour, None) for cell in fragile)
        self._banned = dict.fromkeys(list(self._banned)[-_MAX_BANNED:])
        return sorted(self._cells.values()), list(self._banned)
