"""Each judged strategy's verdict and the check that felled it, without reading all the evidence for each page."""

import json
import threading
from collections import Counter
from typing import NamedTuple

from forven_core.evidence import Evidence, Verdict
from forven_core.store import Store
from gauntlet.checks import first_fault

_BATCH = 200  # so that other readers get their turn at the database


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    fell_at: str | None


class Rulings:
    """Evidence is append-only, so only the rows added since the last call are read."""

    def __init__(self, store: Store) -> None:
        self._database, self._lock = store.database, threading.Lock()
        self._last = 0
        self._by_strategy: dict[str, Ruling] = {}

    def current(self) -> dict[str, Ruling]:
        """By id, in the order first judged. Each is the newest, as in a dossier and for promotion."""
        sql = "SELECT id, document FROM evidence WHERE id > ? ORDER BY id LIMIT ?"
        with self._lock:
            while rows := self._database.rows(sql, self._last, _BATCH):
                for row in rows:
                    self._take(Evidence(**json.loads(row["document"])))
                self._last = rows[-1]["id"]
            return dict(self._by_strategy)

    def _take(self, evidence: Evidence) -> None:
        fault = first_fault(evidence.checks)
        ruling = Ruling(evidence.verdict, evidence.reason, fault.name if fault else None)
        self._by_strategy[evidence.strategy_id] = ruling


def falls(rulings: dict[str, Ruling]) -> list[tuple[str, int]]:
    """How many fell at each check, the most first."""
    return Counter(each.fell_at for each in rulings.values() if each.fell_at).most_common()
