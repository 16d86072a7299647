"""The knowledge graph: what agents have found, linked to the markets, rules and agents that it concerns."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.market_info import Time

Kind = Literal["insight", "post_mortem"]
Relation = Literal["market", "version", "family", "agent"]

MAX_CHARACTERS = 4000
MAX_RESULTS = 200
# Few findings share a version or an agent, so a search starts from those. Other links are checked row by row.
_FROM_LINK = " AND id IN (SELECT finding_id FROM finding_links WHERE relation = ? AND name = ?)"
_LINKED = " AND EXISTS (SELECT 1 FROM finding_links WHERE relation = ? AND name = ? AND finding_id = id)"


class Finding(Model):
    id: int
    kind: Kind
    author: str
    text: str
    data: dict[str, Any]
    time: Time
    links: dict[str, list[str]]


class KnowledgeGraph:
    """Findings are never changed. They hold forward results and verdicts, and no figure from sealed bars."""

    def __init__(self, store: Store) -> None:
        self._database, self._clock = store.database, store.clock

    def add(
        self,
        kind: Kind,
        author: str,
        text: str,
        links: Mapping[Relation, Sequence[str]],
        data: Mapping[str, Any] | None = None,
    ) -> int:
        check_text("A finding", text)
        with self._database.transaction():
            self._database.insert(
                "findings",
                kind=kind,
                author=author,
                text=text,
                data=json.dumps(dict(data or {})),
                time=int(self._clock.now()),
            )
            number: int = self._database.value("SELECT last_insert_rowid()")
            for relation, names in links.items():
                for name in set(names):
                    self._database.insert("finding_links", relation=relation, name=name, finding_id=number)
            return number

    def query(
        self, text: str = "", *, kind: Kind | None = None, limit: int = 20, **linked: str | None
    ) -> list[Finding]:
        """The newest findings that contain `text` and have every link given, as in `market="BTC"`."""
        if not 1 <= limit <= MAX_RESULTS:
            raise ForvenError(f"limit is {limit}. Ask for 1 to {MAX_RESULTS} findings.")
        where, names = _linking(linked)
        sql = f"""
            SELECT * FROM findings WHERE instr(lower(text), lower(?)) AND kind = coalesce(?, kind) {where}
            ORDER BY id DESC LIMIT ?
        """
        with self._database.snapshot():
            rows = self._database.rows(sql, text, kind, *names, limit)
            return [
                Finding(**dict(row) | {"data": json.loads(row["data"]), "links": self._links(row["id"])})
                for row in rows
            ]

    def failures(self, market: str, since: float, **linked: str | None) -> int:
        """How many agents with these links the hive has culled in this market, from `since` on."""
        where, names = _linking({"market": market} | linked)
        sql = f"""
            SELECT count(*) FROM findings
            WHERE time >= ? AND kind = 'post_mortem' AND data ->> 'culled' {where}
        """
        return self._database.value(sql, since, *names) or 0

    def _links(self, finding_id: int) -> dict[str, list[str]]:
        links: dict[str, list[str]] = {}
        sql = "SELECT relation, name FROM finding_links WHERE finding_id = ? ORDER BY relation, name"
        for relation, name in self._database.rows(sql, finding_id):
            links.setdefault(relation, []).append(name)
        return links


def _linking(linked: Mapping[str, str | None]) -> tuple[str, list[str]]:
    """Conditions to add to a query on findings, and their parameters."""
    links = [(relation, name) for relation, name in linked.items() if name]
    where = "".join(_FROM_LINK if relation in ("version", "agent") else _LINKED for relation, _ in links)
    return where, [each for link in links for each in link]


def check_text(what: str, text: str) -> None:
    if not text.strip() or len(text) > MAX_CHARACTERS or text.encode(errors="ignore").decode() != text:
        raise ForvenError(f"{what} has {len(text):,} characters. Give 1 to {MAX_CHARACTERS:,} of plain text.")
