"""The state that a long run resumes from. It is data only, so loading it never runs code."""

import json
from typing import Any

from forven_core.store.database import Database


class Checkpoints:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, key: str, state: dict[str, Any]) -> None:
        """Replaces the key's state, whole or not at all. Top-level values may be bytes; the rest is JSON."""
        blobs = {field: value for field, value in state.items() if isinstance(value, bytes)}
        document = json.dumps({field: value for field, value in state.items() if field not in blobs})
        with self._database.transaction():
            self._database.write("DELETE FROM checkpoints WHERE key = ?", key)
            self._database.insert("checkpoints", key=key, field=None, value=document.encode())
            for field, blob in blobs.items():
                self._database.insert("checkpoints", key=key, field=field, value=blob)

    def load(self, key: str) -> dict[str, Any] | None:
        rows = self._database.rows("SELECT field, value FROM checkpoints WHERE key = ?", key)
        if not rows:
            return None
        blobs = {row["field"]: row["value"] for row in rows}
        return {**json.loads(blobs.pop(None)), **blobs}
