"""Scoring on several cores for one island."""

from concurrent.futures import ThreadPoolExecutor

from evolution.genome import Genome
from evolution.ground import Ground
from evolution.group import Group
from evolution.tables import Share
from evolution.terrain import Terrain


class ThreadedTerrain(Terrain):
    """Each thread scores a slice with a cache of its own, while the kernel has released the GIL.

    A score depends on nothing but its genome, so the count of threads never changes a result.
    """

    def __init__(self, ground: Ground, threads: int) -> None:
        super().__init__(ground)
        self._twins = [Terrain(ground) for _ in range(threads - 1)]
        self._pool = ThreadPoolExecutor(threads)

    def adopt(self, share: Share) -> None:
        super().adopt(share)
        for twin in self._twins:
            twin.adopt(share)

    def group(self, genomes: list[Genome], programs: list[bytes]) -> Group:
        size = len(genomes) // (len(self._twins) + 1)
        if not self._twins or not size:
            return super().group(genomes, programs)
        slices = [slice(number * size, (number + 1) * size) for number in range(len(self._twins))]
        pending = [
            self._pool.submit(twin.group, genomes[part], programs[part])
            for twin, part in zip(self._twins, slices, strict=True)
        ]
        last = super().group(genomes[slices[-1].stop :], programs[slices[-1].stop :])
        return Group.join(*(each.result() for each in pending), last)
