"""The store and the settings that a command works with."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from forven_actors.cli.options import settings

if TYPE_CHECKING:
    from forven_core.config import HiveConfig
    from forven_core.store import Store


@contextmanager
def workspace(file: Path | None) -> Iterator[tuple["Store", "HiveConfig"]]:
    """With no file, the settings are those that the hive last ran under."""
    from forven_actors.operations.remembered import recalled
    from forven_core.store import Store

    given = settings(file) if file else None
    with Store(given.home if given else None) as store:
        yield store, given or recalled(store)
