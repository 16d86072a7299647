"""Temporary folders that do not pile up, even when their processes are killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MARK = "forven.scratch"


@contextmanager
def scratch_folder(kind: str) -> Iterator[Path]:
    """Deleted after the block. If this process is killed first, the next to ask for one deletes it."""
    for mark in Path(tempfile.gettempdir()).glob(f"forven-*/{_MARK}"):
        with suppress(OSError), _held(mark.parent):
            if mark.stat().st_uid == os.getuid():
                shutil.rmtree(mark.parent)
    folder = Path(tempfile.mkdtemp(prefix=f"forven-{kind}-"))
    with _held(folder):
        try:
            (folder / _MARK).touch()  # only now, so that no other process takes it for abandoned
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
