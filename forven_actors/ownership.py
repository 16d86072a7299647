"""One hive owns a workspace at a time."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from forven_core.errors import ForvenError


@contextmanager
def owning(home: Path) -> Iterator[None]:
    """The operating system drops the lock when its process ends, however it ends."""
    lock, owner = filelock.FileLock(home / "hive.lock", thread_local=False), home / "hive.owner"
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        holder = owner.read_text() if owner.exists() else "another hive"
        raise ForvenError(
            f"The workspace {home} is held by {holder}. Wait for it or close it, or set another FORVEN_HOME."
        ) from None
    try:
        owner.write_text(f"process {os.getpid()} ({' '.join([Path(sys.argv[0]).name, *sys.argv[1:2]])})")
        yield
    finally:
        lock.release()
