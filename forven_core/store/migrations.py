"""The schema's history. A store's format, `PRAGMA user_version`, counts the migrations applied.

A released migration never changes. Add a new one at the end, and a fixture with tests/store/workspace_fixture.py.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from forven_core.store.schema import chat, control, floor, format_2, laboratory, research, swarm
from forven_core.store.sqlite import sqlite3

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


def create_tables(database: "Database") -> None:
    laboratory.create_laboratory(database)
    control.create_control(database)
    swarm.create_swarm(database)
    floor.create_floor(database)
    chat.create_chat(database)
    research.create_research(database)


MIGRATIONS: list[Callable[["Database"], None]] = [create_tables, format_2.upgrade_to_format_2]
