"""Pages that have arrived and are not yet part of a market.

Adding each page to the market would rewrite its file every time, and would place the seal, which may be
shared and final, by a fraction of the history.
"""

from pathlib import Path

import numpy as np

from forven_core.exchanges.paging import Span
from forven_core.markets.bars import Floats
from forven_core.store.failures import explained


class Spool:
    """A file of rows of `width` floats that only grows, so a page costs the same however many came before."""

    def __init__(self, path: Path, width: int) -> None:
        self._path = path
        self._width = width

    def append(self, rows: Floats) -> None:
        if not len(rows):
            return
        with explained(self._path.parent), self._path.open("ab") as file:
            size = file.tell()
            file.truncate(size - size % (self._width * rows.itemsize))  # a row that a crash cut short
            file.write(rows.tobytes())

    def rows(self, span: Span) -> Floats:
        """Those whose time lies in `span`, oldest first and each time once."""
        rows = self._all()
        rows = rows[span.holds(rows)]
        return rows[np.unique(rows[:, 0], return_index=True)[1]]

    def discard(self, span: Span) -> None:
        """Deletes the file, unless it holds rows outside `span` that a wider fetch can still use."""
        if span.holds(self._all()).all():
            self._path.unlink(missing_ok=True)

    def _all(self) -> Floats:
        values = np.fromfile(self._path, np.float64) if self._path.exists() else np.empty(0)
        return values[: len(values) - len(values) % self._width].reshape(-1, self._width)
