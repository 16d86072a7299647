"""One hive owns a workspace at a time. If it is hosted, it leaves word there of how to reach it."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from forven_actors.cluster import Address
from forven_core.errors import ForvenError

_ADDRESS, _OWNER = "hive.address", "hive.owner"


@contextmanager
def owning(home: Path) -> Iterator[None]:
    """The operating system drops the lock when its process ends, however it ends."""
    lock, owner = filelock.FileLock(home / "hive.lock", thread_local=False), home / _OWNER
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        holder = owner.read_text() if owner.exists() else "another hive"
        raise ForvenError(
            f"The workspace {home} is held by {holder}. Wait for it or close it, or set another FORVEN_HOME."
        ) from None
    try:
        (home / _ADDRESS).unlink(missing_ok=True)  # left by a hive that was killed
        owner.write_text(f"process {os.getpid()} ({' '.join([Path(sys.argv[0]).name, *sys.argv[1:2]])})")
        yield
    finally:
        (home / _ADDRESS).unlink(missing_ok=True)
        lock.release()


def publish(home: Path, address: Address) -> None:
    """For the workspace's owner to call. The token lets its reader run code, so the file is the user's alone."""
    handle, draft = tempfile.mkstemp(dir=home, prefix=_ADDRESS)  # mode 600
    with os.fdopen(handle, "w") as file:
        json.dump(address._asdict(), file)
    Path(draft).replace(home / _ADDRESS)
    (home / _OWNER).write_text(f"a hosted hive (process {os.getpid()})")


def published(home: Path) -> Address | None:
    """Where the hosted hive that holds this workspace runs, if one does."""
    try:
        address = Address(**json.loads((home / _ADDRESS).read_text()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        raise ForvenError(
            f"Another user's hive holds {home}. Run as that user, or use its HTTP API."
        ) from None
    with suppress(ForvenError), owning(home):
        return None
    return address
