"""Keeps a job to one runner at a time, across threads and processes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock


@contextmanager
def turn(home: Path, name: str) -> Iterator[bool]:
    """Whether the turn was free. The lock dies with its process, so whatever its holder finds begun is orphaned."""
    (home / "locks").mkdir(exist_ok=True)
    lock = filelock.FileLock(home / "locks" / f"{name}.lock")
    with suppress(filelock.Timeout):
        lock.acquire(timeout=0)
    try:
        yield lock.is_locked
    finally:
        lock.release()
