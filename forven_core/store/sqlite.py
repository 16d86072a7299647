"""The `sqlite3` module, on a build of SQLite that is installed with this package.

Python's own uses the system's SQLite. Before 3.51.3, that can lose commits when one process writes while another
checkpoints the log, as ours do: https://sqlite.org/wal.html#walresetbug. Two builds in one process also cancel each
other's file locks, so the lint rules forbid importing Python's own.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import sqlite3  # noqa: TID251
else:
    import sqlean as sqlite3

__all__ = ["sqlite3"]
