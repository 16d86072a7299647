"""The changes from format 1."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database


def upgrade_to_format_2(database: "Database") -> None:
    database.execute("ALTER TABLE strategies ADD COLUMN binary_fee_bps REAL NOT NULL DEFAULT 0")
