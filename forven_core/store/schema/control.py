"""Tables."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database


def create_control(database: "Database") -> None:
    pass
