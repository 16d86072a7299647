"""The changes from format 1."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database


def upgrade_to_format_2(database: "Database") -> None:
    database.execute("ALTER TABLE strategies ADD COLUMN binary_fee_bps REAL NOT NULL DEFAULT 0")
    _add_universes(database)


def _add_universes(database: "Database") -> None:
    for column in (
        "closes_only INTEGER NOT NULL DEFAULT 0",
        "terms TEXT NOT NULL DEFAULT '{}'",
        "column_files TEXT NOT NULL DEFAULT '{}'",
        "member_count INTEGER NOT NULL DEFAULT 0",
    ):
        database.execute(f"ALTER TABLE markets ADD COLUMN {column}")
    database.execute("ALTER TABLE likenesses ADD COLUMN shared INTEGER NOT NULL DEFAULT 1")
    of_market = "TEXT NOT NULL REFERENCES markets (name) ON DELETE CASCADE"
    database.execute(
        f"CREATE TABLE members (universe {of_market}, market {of_market}, added_at INTEGER, "
        "PRIMARY KEY (universe, market))"
    )
    database.table("members").create_index(["market"])
