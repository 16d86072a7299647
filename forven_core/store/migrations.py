"""The schema's history. `PRAGMA user_version` counts the migrations applied. Add new ones at the end."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from forven_core.store.schema import chat, control, floor, laboratory, research, swarm

if TYPE_CHECKING:
    from sqlite_utils import Database


def migrate(connection: sqlite3.Connection, lock: Path) -> None:
    import filelock
    import sqlite_utils

    migrations = sqlite_utils.Migrations("forven")
    for migration in MIGRATIONS:
        migrations()(migration)
    database = sqlite_utils.Database(connection, execute_plugins=False)
    # SQLite does not wait its turn to change the journal mode, so processes queue here instead.
    with filelock.FileLock(lock):
        database.enable_wal()
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            migrations.apply(database)
            database.execute(f"PRAGMA user_version = {len(migrations.applied(database))}")


MIGRATIONS: list[Callable[["Database"], None]] = [
    laboratory.create_markets,
    laboratory.create_strategies,
    laboratory.create_ledger,
    laboratory.create_checkpoints,
    laboratory.create_likenesses,
    laboratory.create_series,
    control.create_control,
    swarm.create_swarm,
    floor.create_floor,
    chat.create_chat,
    research.create_research,
]
