"""Spreads independent jobs over the cluster's cores, one at a time on each."""

import gc
import os
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import ray
from ray.util import ActorPool

from forven_actors.actors.islands import NICENESS
from forven_actors.cluster.connection import node_cores, placement
from forven_core.errors import ForvenError

T = TypeVar("T")


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3)
class WorkerActor:
    def __init__(self) -> None:
        os.nice(NICENESS)
        gc.set_threshold(50_000)

    def run(self, job: Callable[[Any], T], item: Any) -> T | ForvenError:
        """A user's error is returned, so that it arrives without Ray's traceback."""
        try:
            return job(item)
        except ForvenError as error:
            return error
        finally:
            gc.collect()


def run_unordered(job: Callable[[Any], T], items: Sequence[Any]) -> Generator[T, None, None]:
    """The results as they come. A job whose worker dies is done again, and closing this stops the rest."""
    count = min(len(items), max(1, sum(node_cores().values())))
    workers = [WorkerActor.options(**placement(number)).remote() for number in range(count)]  # type: ignore[attr-defined]
    try:
        shared = ray.put(job)
        for result in ActorPool(workers).map_unordered(
            lambda worker, item: worker.run.remote(shared, item), list(items)
        ):
            if isinstance(result, ForvenError):
                raise result
            yield result
    finally:
        for worker in workers:
            ray.kill(worker)
