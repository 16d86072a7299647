"""Memory as the benchmarks count it."""

from contextlib import suppress

import psutil


def family_megabytes(process: psutil.Process | None = None) -> float:
    """Of a process, by default this one, and all that descend from it. Shared pages count once."""
    total, process = 0, process or psutil.Process()
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += each.memory_full_info().pss
    return total / 1e6
