"""Tables."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database


def create_floor(database: "Database") -> None:
    pass
