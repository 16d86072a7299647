"""How much memory this process and its children may use."""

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
