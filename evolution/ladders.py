"""The rungs that windows and thresholds are drawn from, so that genomes share their comparisons."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeVar

from evolution.genes import Gene

WINDOWS = (1, 2, 3, 4, 6, 8, 11, 14, 18, 24, 30, 38, 48, 60, 76, 96, 120, 168, 240, 336, 480, 720)
COARSE_WINDOWS = (1, 3, 6, 12, 24, 48, 96, 168, 336)
LEVELS = (-1, -0.5, 0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 3)
FILTER_LEVELS = (-0.7, -0.3, 0, 0.3, 0.6, 0.9, 1.2, 1.4, 1.6, 1.8, 2.1)

G = TypeVar("G", bound=Gene)


def ladder(make: Callable[..., G], *axes: Sequence[float], wraps: bool = False) -> list[G]:
    """A gene for each point of a grid, each knowing the points next to it. `wraps` makes the first axis a ring."""
    grid = {
        point: make(*(axis[i] for axis, i in zip(axes, point, strict=True)))
        for point in product(*(range(len(axis)) for axis in axes))
    }
    steps = [step for step in product((-1, 0, 1), repeat=len(axes)) if any(step)]
    for (first, *rest), gene in grid.items():
        near = (
            (
                (first + step[0]) % len(axes[0]) if wraps else first + step[0],
                *map(int.__add__, rest, step[1:]),
            )
            for step in steps
        )
        gene.neighbours = [grid[point] for point in near if point in grid]
    return list(grid.values())
