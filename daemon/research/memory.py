"""Keeps a process that runs for weeks at one size."""

import ctypes
import sys


def load_the_gauntlets_libraries() -> None:
    """They take 90 MB. Under a limit on memory, it is better to find that out now than weeks later, at a look."""
    import sklearn.cluster  # noqa: F401


def release_freed_memory() -> None:
    """The gauntlet frees hundreds of megabytes of arrays, and the allocators would keep the most ever in use.

    glibc shrinks its heap only from the top, where one small object pins all below it.
    """
    if "pyarrow" in sys.modules:
        import pyarrow  # which waits, if another thread is still importing it

        pyarrow.default_memory_pool().release_unused()
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(0)
