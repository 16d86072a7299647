"""The event bus and activity log. Ids rise in order of commit, so a reader resumes from the last it saw."""

import builtins
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from forven_core.clock import Clock
from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.store.database import Database
from forven_core.store.market_info import Time
from forven_core.store.rows import MAX_INTEGER, check_page, document, matching, storable

_YEAR_9999 = 253_370_764_800


@dataclass(frozen=True)
class NewEvent:
    """`subject` is the id or name of what it concerns. `at` is the store's clock unless given."""

    kind: str
    message: str
    subject: str = ""
    data: Mapping[str, Any] | None = None
    at: float | None = None


class Event(Model):
    id: int
    at: Time
    kind: str
    subject: str
    message: str
    data: dict[str, Any]


class Events:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def add(
        self,
        kind: str,
        message: str,
        *,
        subject: str = "",
        data: Mapping[str, Any] | None = None,
        at: float | None = None,
    ) -> None:
        self.add_many([NewEvent(kind, message, subject, data, at)])

    def add_many(self, events: Iterable[NewEvent]) -> None:
        """All of them or none."""
        rows = [self._row(event) for event in events]
        if rows:
            self._database.write_many("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", rows)

    def list(
        self,
        *,
        after: int = 0,
        kind: str | None = None,
        subject: str | None = None,
        limit: int = 100,
        offset: int = 0,
        newest_first: bool = True,
    ) -> builtins.list[Event]:
        """Events whose id is above `after`. To miss none, follow with `newest_first=False`."""
        check_page("events", limit, offset)
        if not 0 <= after <= MAX_INTEGER:
            raise ForvenError(f"Cannot list events after {after}. Give an event's id, or 0.")
        condition, parameters = matching(kind=kind, subject=subject)
        order = "DESC" if newest_first else "ASC"
        sql = f"SELECT * FROM events WHERE id > ? AND {condition} ORDER BY id {order} LIMIT ? OFFSET ?"
        return [
            Event(**dict(row) | {"at": int(row["at"]), "data": json.loads(row["data"])})
            for row in self._database.rows(sql, after, *parameters, limit, offset)
        ]

    def of_kinds(self, kinds: Sequence[str], after: int) -> builtins.list[tuple[float, str, str, str]]:
        """The time, kind, subject and message of each one whose id is above `after`, oldest first."""
        among = f"id > ? AND +kind IN ({', '.join('?' * len(kinds))})"
        rows = self._database.rows(
            f"SELECT at, kind, subject, message FROM events WHERE {among} ORDER BY id", after, *kinds
        )
        return [tuple(row) for row in rows]

    def count(self, kind: str) -> int:
        return self._database.value("SELECT count(*) FROM events WHERE kind = ?", storable(kind)) or 0

    def last_id(self) -> int:
        """0 while there are none."""
        return self._database.value("SELECT max(id) FROM events") or 0

    def _row(self, event: NewEvent) -> tuple[float, str, str, str, str]:
        at = float(self._clock.now() if event.at is None else event.at)
        # A row can never be removed, so one that could not be listed must not get in.
        if not -_YEAR_9999 / 10 < at < _YEAR_9999:
            raise ForvenError(f"An event cannot happen at {at}. Give seconds since 1970.")
        data = document("An event's data", dict(event.data or {}))
        return at, storable(event.kind), storable(event.subject), storable(event.message), data
