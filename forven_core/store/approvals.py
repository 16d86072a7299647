"""The queue of what only a person may decide. An approved live request is the grant to trade real money."""

import builtins
import json
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from forven_core.clock import Clock
from forven_core.errors import ForvenError, NotFoundError
from forven_core.model import Model
from forven_core.store.database import Database
from forven_core.store.events import Events
from forven_core.store.market_info import Time
from forven_core.store.rows import MAX_INTEGER, check_page, document, matching, storable
from forven_core.store.sqlite import sqlite3

GO_LIVE = "GO LIVE"
MAX_CEILING = 1e12
Choice = TypeVar("Choice", bound=StrEnum)


class ApprovalKind(StrEnum):
    PAPER = "paper"
    LIVE = "live"
    CRUCIBLE = "crucible"


class ApprovalStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    WITHDRAWN = "withdrawn"
    REVOKED = "revoked"


# A person's no, which stands until a person asks again.
REFUSED = (ApprovalStatus.DENIED, ApprovalStatus.REVOKED)


class Approval(Model):
    """`subject_id` names a crucible, or a strategy: one version on given markets, timeframe and costs."""

    id: int
    kind: ApprovalKind
    subject_id: str
    reason: str
    details: dict[str, Any]
    status: ApprovalStatus
    requested_at: Time
    decided_at: Time | None
    note: str
    venue: str | None
    ceiling: float | None


class Grant(NamedTuple):
    venue: str
    ceiling: float


def ceiling_fault(ceiling: float | None) -> str | None:
    if isinstance(ceiling, bool) or not isinstance(ceiling, int | float) or not 0 < ceiling <= MAX_CEILING:
        return f"The capital ceiling is {_found(ceiling)}; give an amount above 0, up to {MAX_CEILING:g}."
    return None


def missing_terms(confirmation: str | None, ceiling: float | None, venue: str | None) -> list[str]:
    """What a person has yet to give for a live grant."""
    missing = []
    if confirmation != GO_LIVE:
        missing.append(f"The confirmation is {_found(confirmation)}; type {GO_LIVE} exactly.")
    if fault := ceiling_fault(ceiling):
        missing.append(fault)
    if not isinstance(venue, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", venue):
        missing.append(f"The venue is {_found(venue)}; give its name in lower case, such as hyperliquid.")
    return missing


class Approvals:
    def __init__(self, database: Database, events: Events, clock: Clock) -> None:
        self._database = database
        self._events = events
        self._clock = clock

    def request(
        self,
        kind: str,
        subject_id: str,
        reason: str,
        details: Mapping[str, Any] | None = None,
        *,
        again: bool = False,
    ) -> Approval:
        """Queues it, or returns the request that stands. So does a refusal, unless a person asks `again`."""
        kind, subject_id = _choice(ApprovalKind, kind, "kind"), storable(subject_id)
        with self._database.transaction():
            last = self.latest(kind, subject_id)
            replaceable = [ApprovalStatus.WITHDRAWN, *REFUSED * again]
            if last and last.status not in replaceable:
                return last
            self._database.insert(
                "approvals",
                kind=kind,
                subject_id=subject_id,
                reason=storable(reason),
                details=document("An approval's details", dict(details or {})),
                status=ApprovalStatus.PENDING,
                requested_at=self._clock.now(),
                note="",
            )
            return self._announce(self._database.value("SELECT last_insert_rowid()"), reason)

    def get(self, id: int | str) -> Approval:
        number = int(id) if re.fullmatch(r"[0-9]{1,19}", str(id)) else 0
        row = self._database.row("SELECT * FROM approvals WHERE id = ?", min(number, MAX_INTEGER))
        if row is None:
            raise NotFoundError(f"There is no approval {_found(id)}. See `forven approvals` for their ids.")
        return _approval(row)

    def pending(self, id: int | str) -> Approval:
        """Refuses one that is already decided."""
        approval = self.get(id)
        if approval.status is not ApprovalStatus.PENDING:
            raise ForvenError(
                f"Approval {approval.id} is already {approval.status}. See `forven approvals` for those pending."
            )
        return approval

    def latest(self, kind: str, subject_id: str) -> Approval | None:
        condition, parameters = matching(kind=kind, subject_id=subject_id)
        row = self._database.row(f"SELECT * FROM approvals WHERE {condition} ORDER BY id DESC", *parameters)
        return None if row is None else _approval(row)

    def list(
        self, status: str | None = None, *, limit: int = 100, offset: int = 0
    ) -> builtins.list[Approval]:
        """Newest first."""
        check_page("approvals", limit, offset)
        condition, parameters = _filter(status)
        sql = f"SELECT * FROM approvals WHERE {condition} ORDER BY id DESC LIMIT ? OFFSET ?"
        return [_approval(row) for row in self._database.rows(sql, *parameters, limit, offset)]

    def count(self, status: str | None = None) -> int:
        condition, parameters = _filter(status)
        return self._database.value(f"SELECT count(*) FROM approvals WHERE {condition}", *parameters) or 0

    def live_grant(self, strategy_id: str) -> Grant | None:
        last = self.latest(ApprovalKind.LIVE, strategy_id)
        if last and last.status is ApprovalStatus.APPROVED and last.venue and last.ceiling:
            return Grant(last.venue, last.ceiling)
        return None

    def granted_symbols(self, strategy_id: str) -> dict[str, str] | None:
        """By market, all that the grant of a strategy on a universe covers. None for any other strategy."""
        sql = "SELECT details ->> 'symbols' FROM approvals WHERE kind = 'live' AND subject_id = ? ORDER BY id DESC"
        symbols: dict[str, str] | None = json.loads(self._database.value(sql, strategy_id) or "null")
        return symbols

    def record_symbols(self, strategy_id: str, symbols: Mapping[str, str]) -> None:
        self._database.write(
            "UPDATE approvals SET details = json_set(details, '$.symbols', json(?)) "
            "WHERE subject_id = ? AND kind = 'live' AND status = 'approved'",
            json.dumps(dict(symbols)),
            strategy_id,
        )

    def record_approval(
        self,
        id: int | str,
        *,
        confirmation: str | None = None,
        ceiling: float | None = None,
        venue: str | None = None,
    ) -> Approval:
        """The writing half of `promotion.approve`, which first checks the strategy's evidence and record."""
        with self._database.transaction():
            approval, note = self.pending(id), ""
            if approval.kind is ApprovalKind.LIVE:
                if missing := missing_terms(confirmation, ceiling, venue):
                    raise ForvenError(" ".join(missing))
                sql = "UPDATE approvals SET venue = ?, ceiling = ? WHERE id = ?"
                self._database.write(sql, venue, ceiling, approval.id)
                note = f"Live on {venue}, with at most {ceiling:,.2f}."
            return self._decide(approval.id, ApprovalStatus.APPROVED, note)

    def record_denial(self, id: int | str, note: str = "") -> Approval:
        with self._database.transaction():
            return self._decide(self.pending(id).id, ApprovalStatus.DENIED, note)

    def record_ceiling(self, strategy_id: str, ceiling: float, note: str) -> None:
        """The writing half of `promotion.set_ceiling`, which first asks for a person's word on a rise."""
        with self._database.transaction():
            sql = (
                "UPDATE approvals SET ceiling = ?, note = ? "
                "WHERE subject_id = ? AND kind = 'live' AND status = 'approved' RETURNING id"
            )
            for row in self._database.rows(sql, ceiling, note, strategy_id):
                self._announce(row["id"], note)

    def withdraw(self, subject_id: str, note: str, status: ApprovalStatus = ApprovalStatus.WITHDRAWN) -> None:
        """Ends the subject's pending requests, and its live grant."""
        with self._database.transaction():
            for row in self._database.rows(
                "SELECT id FROM approvals WHERE subject_id = ? "
                "AND (status = 'pending' OR (kind = 'live' AND status = 'approved'))",
                subject_id,
            ):
                self._decide(row["id"], status, note)

    def _decide(self, id: int, status: ApprovalStatus, note: str) -> Approval:
        sql = "UPDATE approvals SET status = ?, note = ?, decided_at = ? WHERE id = ?"
        self._database.write(sql, status, storable(note), self._clock.now(), id)
        return self._announce(id, note)

    def _announce(self, id: int, remark: str) -> Approval:
        approval = self.get(id)
        self._events.add(
            "approval",
            f"Approval {id} ({approval.kind}) is {approval.status}. {remark}".rstrip(),
            subject=approval.subject_id,
            data={"id": id, "kind": approval.kind, "status": approval.status},
        )
        return approval


def _found(value: object) -> str:
    return "missing" if value is None else repr(value)[:100]


def _choice(choices: type[Choice], name: str, what: str) -> Choice:
    try:
        return choices(name)
    except ValueError:
        raise ForvenError(
            f"There is no approval {what} {_found(name)}. Choose from {', '.join(choices)}."
        ) from None


def _filter(status: str | None) -> tuple[str, list[str]]:
    return matching(status=None if status is None else _choice(ApprovalStatus, status, "status"))


def _approval(row: sqlite3.Row) -> Approval:
    times = {name: None if row[name] is None else int(row[name]) for name in ("requested_at", "decided_at")}
    return Approval(**dict(row) | times | {"details": json.loads(row["details"])})
