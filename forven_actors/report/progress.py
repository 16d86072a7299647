"""A long task's progress in a notebook: one line under the running cell, which is cleared at the end."""

import sys
import threading
import time
from html import escape
from typing import Any

from forven_core.display import Reporter, silent

_SECONDS_BETWEEN = 0.25


def kernel_shell() -> Any:
    """IPython's shell if this process is a notebook's kernel, and else None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def usual_progress() -> Reporter:
    """For a hive that is given no reporter."""
    return _CellProgress() if kernel_shell() else silent


class _CellProgress:
    def __init__(self) -> None:
        self._line: Any = None
        self._cell, self._drawn = -1, 0.0

    def __call__(self, task: str, done: int, total: int, note: str) -> None:
        from IPython.display import display

        if threading.current_thread() is not threading.main_thread():
            return  # it would land under whichever cell happened to be running
        if (cell := kernel_shell().execution_count) != self._cell:
            self._cell, self._line = cell, display({"text/plain": ""}, raw=True, display_id=True)
        if done >= total:
            self._line.update({"text/plain": ""}, raw=True)
            self._drawn = 0.0
        elif time.monotonic() - self._drawn >= _SECONDS_BETWEEN:
            text = f"{task} {done:,} of {total:,} {note}"
            bar = f'<progress value="{done}" max="{total}"></progress> {escape(text)}'
            self._line.update({"text/plain": text, "text/html": bar}, raw=True)
            self._drawn = time.monotonic()
