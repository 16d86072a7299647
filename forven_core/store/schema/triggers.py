"""Invariants that the database itself enforces."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database


def append_only(database: "Database", *tables: str) -> None:
    for table in tables:
        for action in ("update", "delete"):
            database.execute(
                f"CREATE TRIGGER {table}_no_{action} BEFORE {action} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
            )
