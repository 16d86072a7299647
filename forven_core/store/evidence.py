"""Every verdict reached. Newer evidence is added beside the old, which is kept."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from forven_core.clock import Clock
from forven_core.evidence import Evidence, Verdict, first_fault
from forven_core.store.certificates import certificate_fault
from forven_core.store.database import Database
from forven_core.store.events import Events
from forven_core.store.rows import MAX_PAGE, check_page, storable
from forven_core.store.stages import Stage
from forven_core.store.strategies import Strategies


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    fell_at: str | None


class Rulings:
    """Each judged strategy's newest verdict in brief, so that listings need not read the evidence."""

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


class EvidenceLog:
    def __init__(
        self, database: Database, strategies: Strategies, rulings: Rulings, events: Events, clock: Clock
    ) -> None:
        self._database = database
        self._strategies = strategies
        self._rulings = rulings
        self._events = events
        self._clock = clock

    def put(self, evidence: Evidence) -> None:
        with self._database.transaction():
            self._database.insert(
                "evidence",
                strategy_id=self._strategies.get(evidence.strategy_id).id,
                data=evidence.data,
                engine=evidence.engine,
                # pydantic's own JSON would turn an infinite figure into null.
                document=json.dumps(evidence.model_dump()),
                stored_at=self._clock.now(),
            )
            self._rulings.note(evidence)
            self._alert(evidence.strategy_id)

    def get(self, strategy_id: str, data: str, engine: str) -> Evidence | None:
        """The newest evidence from exactly these bars and this engine."""
        return self._newest("strategy_id = ? AND data = ? AND engine = ?", strategy_id, data, engine)

    def latest(self, strategy_id: str) -> Evidence | None:
        """The newest evidence, stale or not."""
        return self._newest("strategy_id = ?", strategy_id)

    def certificate_fault(self, strategy_id: str) -> str | None:
        """Why it holds no certificate today; None when it holds one."""
        return certificate_fault(self._database, strategy_id)

    def certified_sharpe(self, strategy_id: str) -> float | None:
        """Its skill Sharpe on sealed bars, from the newest verdict that certified it."""
        evidence = next(
            (each for each in reversed(self.history(strategy_id)) if each.verdict == "certified"), None
        )
        checks = (each for each in (evidence.checks if evidence else ()) if each.name == "deflated_sharpe")
        found = next((each.metrics.get("skill_sharpe") for each in checks), None)
        return found if isinstance(found, int | float) else None

    def reduce_only(self, strategy_id: str) -> str | None:
        """Why a live strategy may add no risk: it holds no certificate today. None for any other."""
        sql = "SELECT 1 FROM strategies WHERE id = ? AND stage = ?"
        if not self._database.row(sql, strategy_id, Stage.LIVE_GRADUATED):
            return None
        fault = self.certificate_fault(strategy_id)
        return (
            fault
            and f"Live strategy {strategy_id} may only reduce. {fault} Run `forven gauntlet {strategy_id}`."
        )

    def alert_reduce_only(self) -> None:
        """Of each live strategy that has lost its certificate, as all do when a release changes the checks."""
        for strategy in self._strategies.list(Stage.LIVE_GRADUATED, MAX_PAGE):
            self._alert(strategy.id)

    def history(self, strategy_id: str) -> list[Evidence]:
        """All of it, oldest first."""
        rows = self._database.rows(
            "SELECT document FROM evidence WHERE strategy_id = ? ORDER BY id", strategy_id
        )
        return [Evidence(**json.loads(row["document"])) for row in rows]

    def _alert(self, strategy_id: str) -> None:
        if reason := self.reduce_only(strategy_id):
            self._events.add("floor.reduce_only", reason, subject=strategy_id)

    def _newest(self, condition: str, *parameters: str) -> Evidence | None:
        sql = f"SELECT document FROM evidence WHERE {condition} ORDER BY id DESC LIMIT 1"
        document = self._database.value(sql, *parameters)
        return None if document is None else Evidence(**json.loads(document))
