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
def scratch_folder(kind: str, parent: str | None = None) -> Iterator[Path]:
    """Deleted after the block. If this process is killed first, the next to ask for one deletes it."""
    for mark in Path(parent or tempfile.gettempdir()).glob(f"forven-*/{_MARK}"):
        with suppress(OSError):
            if mark.parent.lstat().st_uid == os.getuid():
                with _held(mark, "r+"):
                    shutil.rmtree(mark.parent)
    folder = Path(tempfile.mkdtemp(prefix=f"forven-{kind}-", dir=parent))
    try:
        # A file is locked and not the folder, which a workspace in it must be able to lock.
        with _held(draft := folder / f"{_MARK}.new", "w"):
            draft.rename(folder / _MARK)  # only now, so that no other process takes it for abandoned
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _held(path: Path, mode: str) -> Iterator[None]:
    with path.open(mode) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
