"""The loop's jobs, the lock that gives each one runner at a time, and the memory that they take and free."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from forven_core.errors import NotFoundError, did_you_mean


class _Job(NamedTuple):
    description: str
    minutes: int | None  # None for the throughput preset's


# In the order of a cycle.
JOBS = {
    "maintenance": _Job("Takes up answered crucibles, and releases data holds", 5),
    "discovery": _Job("Harvests notes, feeds and pages", 360),
    "planner": _Job("Proposes and refines crucibles, and queues searches", None),
    "testing": _Job("Runs searches and checks, and spends looks", 1),
    "graduation": _Job("Retires, promotes and staffs strategies", 5),
    "learning": _Job("Records outcomes, and updates the skills", 30),
    "direction": _Job("Lets the model direct the swarm", 240),
}


def check_job(id: str) -> None:
    if id not in JOBS:
        hint = did_you_mean(id[:100], JOBS) or f" Choose from {', '.join(JOBS)}."
        raise NotFoundError(f"There is no job {id[:100]!r}.{hint}")


@contextmanager
def job_lock(home: Path, name: str) -> Iterator[bool]:
    """Whether it was free. It dies with its process, so whatever its holder finds begun is orphaned."""
    import filelock

    (home / "locks").mkdir(exist_ok=True)
    lock = filelock.FileLock(home / "locks" / f"{name}.lock")
    with suppress(filelock.Timeout):
        lock.acquire(timeout=0)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def load_the_gauntlets_libraries() -> None:
    """They take 90 MB. Under a limit on memory, it is better to find that out now than weeks later, at a look."""
    import sklearn.cluster  # noqa: F401
