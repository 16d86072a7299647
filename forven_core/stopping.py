"""Ends long work, inside the kernel too, once its caller no longer wants it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cpp_ext import _kernel

_unwanted: ContextVar[Callable[[], bool]] = ContextVar("unwanted", default=lambda: False)


class Stopped(BaseException):
    """Unwinds work as Ctrl-C would, so that a search saves its progress and nothing counts it a failure."""


@contextmanager
def stopping_when(unwanted: Callable[[], bool]) -> Iterator[None]:
    """Once `unwanted` is true, the kernel raises `Stopped` in this thread within about a tenth of a second."""
    token = _unwanted.set(unwanted)
    try:
        yield
    finally:
        _unwanted.reset(token)


def stop_if_unwanted() -> None:
    if _unwanted.get()():
        raise Stopped


_kernel.set_interrupt_check(stop_if_unwanted)
