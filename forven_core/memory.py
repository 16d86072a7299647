"""How much memory this process and its children may use, and giving back what is free."""

import ctypes
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def memory_limit(root: Path = Path("/")) -> int:
    """In bytes: the machine's memory, or the lowest limit on this process's control group and those above it."""
    limits = [psutil.virtual_memory().total]
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):  # version 2, and version 1
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limits.append(int((root / "sys/fs/cgroup" / controllers / folder / name).read_text()))
    return min(limits)


def release_freed_memory() -> None:
    """A gauntlet or a search frees hundreds of megabytes of arrays, and the allocators would keep the most ever in use.

    glibc shrinks its heap only from the top, where one small object pins all below it.
    """
    if "pyarrow" in sys.modules:
        import pyarrow  # which waits, if another thread is still importing it

        pyarrow.default_memory_pool().release_unused()
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(0)
