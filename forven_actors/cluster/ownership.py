"""One hive owns a workspace at a time. If it is hosted, it leaves word there of how to reach it."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from forven_actors.cluster.connection import Address
from forven_core.errors import ForvenError

_ADDRESS, _OWNER = "hive.address", "hive.owner"


@contextmanager
def owning(home: Path, patience_seconds: float = 1) -> Iterator[None]:
    """The operating system drops the lock when its process ends, however it ends.

    It waits a moment, for a hive that is still dying or a command that is only looking for one.
    """
    lock, owner = filelock.FileLock(home / "hive.lock", thread_local=False), home / _OWNER
    try:
        lock.acquire(timeout=patience_seconds)
    except filelock.Timeout:
        holder = (owner.exists() and owner.read_text()) or "another hive"
        raise ForvenError(
            f"The workspace {home} is held by {holder}. Wait for it or close it, or set another FORVEN_HOME."
        ) from None
    try:
        (home / _ADDRESS).unlink(missing_ok=True)  # left by a hive that was killed
        owner.write_text(_this_process())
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
    with suppress(ForvenError), owning(home, 0):
        return None
    return address


def _this_process() -> str:
    program = Path(sys.argv[0]).name
    if program == "default_worker.py":  # Ray's, and the only actor that takes a workspace is the host
        return f"a hosted hive (process {os.getpid()})"
    return f"process {os.getpid()} ({' '.join([program, *sys.argv[1:2]])})"
