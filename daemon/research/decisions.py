"""What the brain decided and why, and later what came of it."""

import builtins
from enum import StrEnum

from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.market_info import Time
from forven_core.store.rows import check_page, matching, storable


class Action(StrEnum):
    DEVELOP = "develop"
    PARK = "park"
    LOOK = "look"
    PASS_OVER = "pass_over"
    QUEUE = "queue"
    PROMOTE = "promote"
    STAFF = "staff"
    RETIRE = "retire"


class Decision(Model):
    id: int
    action: Action
    subject: str
    reason: str
    outcome: str | None
    at: Time


class Decisions:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def record(self, action: Action, subject: str, reason: str, outcome: str | None = None) -> None:
        """While one awaits its outcome, the same decision is not recorded again."""
        sql = (
            "INSERT INTO research_decisions VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id"
        )
        now = int(self._store.clock.now())
        with self._database.transaction():
            if self._database.value(sql, action, subject, storable(reason), outcome, now):
                self._store.events.add("decision", f"{action}: {reason}", subject=subject)

    def settle(self, action: Action, subject: str, outcome: str) -> None:
        sql = "UPDATE research_decisions SET outcome = ? WHERE action = ? AND subject = ? AND outcome IS NULL"
        self._database.write(sql, storable(outcome), action, subject)

    def unsettled(self, action: Action) -> builtins.list[Decision]:
        sql = "SELECT * FROM research_decisions WHERE action = ? AND outcome IS NULL ORDER BY id"
        return [Decision(**dict(row)) for row in self._database.rows(sql, action)]

    def list(self, subject: str | None = None, limit: int = 100, offset: int = 0) -> builtins.list[Decision]:
        """Newest first."""
        check_page("decisions", limit, offset)
        condition, parameters = matching(subject=subject)
        sql = f"SELECT * FROM research_decisions WHERE {condition} ORDER BY id DESC LIMIT ? OFFSET ?"
        return [Decision(**dict(row)) for row in self._database.rows(sql, *parameters, limit, offset)]
