"""A forked child has its parent's objects but none of its threads, and must not end what the parent still uses."""

import ctypes
import os
import weakref
from contextlib import ExitStack

_teardowns: weakref.WeakSet[ExitStack] = weakref.WeakSet()


def own_teardown() -> ExitStack:
    """One that a forked child finds empty."""
    _teardowns.add(teardown := ExitStack())
    return teardown


def never_finalize(thing: object) -> None:
    """A reference from Python would be dropped at exit, which runs destructors and generators' `finally`."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def skip_native_destructors() -> None:
    """Python exits as usual, and the process then ends with its status. Only glibc has the call."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)  # The last handler runs first, and is passed the status.


def _disown() -> None:
    for teardown in _teardowns:
        never_finalize(teardown.pop_all())


os.register_at_fork(after_in_child=_disown)
