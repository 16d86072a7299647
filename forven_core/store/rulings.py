"""Each judged strategy's newest verdict in brief, so that listings need not read the evidence."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from forven_core.evidence import Evidence, Verdict, first_fault
from forven_core.store.database import Database
from forven_core.store.rows import check_page, storable


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    fell_at: str | None


class Rulings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def note(self, evidence: Evidence) -> None:
        """For `EvidenceLog.put`, in its transaction."""
        fault = first_fault(evidence.checks)
        self._database.write(
            "INSERT INTO rulings VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
            "SET (verdict, reason, fell_at) = (excluded.verdict, excluded.reason, excluded.fell_at)",
            *(evidence.strategy_id, evidence.verdict, storable(evidence.reason), fault and fault.name),
        )

    def of(self, strategy_ids: Iterable[str]) -> dict[str, Ruling]:
        sql = "SELECT * FROM rulings WHERE strategy_id IN (SELECT value FROM json_each(?))"
        rows = self._database.rows(sql, json.dumps(list(strategy_ids)))
        return {id: Ruling(Verdict(verdict), reason, fell_at) for id, verdict, reason, fell_at in rows}

    def certified(self) -> list[str]:
        """In the order first judged. `certificate_fault` says whether a certificate still holds."""
        sql = "SELECT strategy_id FROM rulings WHERE verdict = ? ORDER BY rowid"
        return [row[0] for row in self._database.rows(sql, Verdict.CERTIFIED)]

    def falls(self) -> dict[str, int]:
        """How many fell at each check, the most first."""
        sql = "SELECT fell_at, count(*) FROM rulings WHERE fell_at IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"
        return {row[0]: row[1] for row in self._database.rows(sql)}

    def fallen_at(self, check: str, limit: int, offset: int) -> list[str]:
        """The latest to be first judged comes first."""
        check_page("strategies", limit, offset)
        sql = "SELECT strategy_id FROM rulings WHERE fell_at = ? ORDER BY rowid DESC LIMIT ? OFFSET ?"
        return [row[0] for row in self._database.rows(sql, storable(check), limit, offset)]
