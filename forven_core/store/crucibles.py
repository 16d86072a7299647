"""Crucibles: theses under research. The store holds each wording, and each search, only once."""

import builtins
import json
from collections import Counter
from enum import StrEnum

from pydantic import Field

from forven_core.config import Scope
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.market_info import Time
from forven_core.store.rows import check_page, matching, storable
from forven_core.store.sqlite import sqlite3
from forven_core.text import digest, words

MAX_CLAIM_CHARACTERS = 2000


class Origin(StrEnum):
    AGENT = "agent"
    HARVEST = "harvest"
    OPERATOR = "operator"


class CrucibleStatus(StrEnum):
    PROPOSED = "proposed"  # for a person to approve
    ACTIVE = "active"
    HELD = "held"  # for data
    TESTING = "testing"  # its finalist waits for a look
    PROVEN = "proven"
    PARKED = "parked"
    UNTESTABLE = "untestable"  # no search or rule would test it
    DUPLICATE = "duplicate"
    DENIED = "denied"


class Idea(Model):
    """A claimed edge, and the search that would find it."""

    claim: str = Field(min_length=1, max_length=MAX_CLAIM_CHARACTERS)
    markets: list[str] = Field(default_factory=list, max_length=20)
    scope: Scope = Field(default_factory=Scope)
    rule: str | None = Field(None, max_length=20_000, description="Strategy text that came with it.")

    @property
    def narrows(self) -> bool:
        """Whether its scope says what a rule must do. If not, whatever a search finds is no test of the claim."""
        return bool(self.scope.thesis.indicators or self.scope.quotes or self.scope.hedge)


class Crucible(Idea):
    id: str
    origin: Origin
    source: str = Field(description="The note, page, skill or model that it came from.")
    status: CrucibleStatus
    note: str
    refined: bool = Field(description="Its markets and scope are settled, so it can be searched.")
    attempts: int
    fruitless: int
    created_at: Time

    @property
    def searchable(self) -> bool:
        """The loop's own open search claims no more than that some pattern exists."""
        return self.narrows or self.origin is Origin.AGENT


class Crucibles:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def add(
        self,
        idea: Idea,
        origin: Origin,
        source: str,
        *,
        refined: bool,
        status: CrucibleStatus = CrucibleStatus.ACTIVE,
    ) -> tuple[Crucible, bool]:
        """The crucible, and whether it is new. A repeat gives the one that it repeats."""
        with self._database.transaction():
            if twin := self.twin(idea, refined=refined):
                return twin, False
            id = _wording(idea)
            self._database.insert(
                "crucibles",
                id=id,
                search=_search(idea) if refined else None,
                idea=idea.model_dump_json(),
                origin=origin,
                source=storable(source),
                status=status,
                note="",
                stamp="",
                attempts=0,
                fruitless=0,
                created_at=int(self._store.clock.now()),
            )
            self._store.events.add("crucible", f"A new crucible, from the {origin}, is {status}.", subject=id)
            return self.get(id), True

    def twin(self, idea: Idea, *, refined: bool = True) -> Crucible | None:
        sql = "SELECT * FROM crucibles WHERE id = ? OR search = ?"
        row = self._database.row(sql, _wording(idea), _search(idea) if refined else None)
        return None if row is None else _crucible(row)

    def refine(self, id: str, idea: Idea) -> Crucible:
        """Settles its search. If another crucible has that search, this one becomes a duplicate."""
        with self._database.transaction():
            search = _search(idea)
            if twin := self._database.value(
                "SELECT id FROM crucibles WHERE search = ? AND id != ?", search, id
            ):
                self.move(id, CrucibleStatus.DUPLICATE, f"It was read as the same search as {twin}.")
            sql = "UPDATE crucibles SET idea = ?, search = ? WHERE id = ?"
            self._database.write(sql, idea.model_dump_json(), None if twin else search, id)
            return self.get(id)

    def move(self, id: str, status: CrucibleStatus, note: str = "", stamp: str = "") -> None:
        """`stamp` is the state of the data that a hold was made on, or the seal at which it was parked."""
        with self._database.transaction():
            before = self.get(id)
            sql = "UPDATE crucibles SET status = ?, note = ?, stamp = ? WHERE id = ?"
            self._database.write(sql, status, storable(note), stamp, id)
            if status is not before.status:
                self._store.events.add("crucible", f"The crucible is {status}. {note}".rstrip(), subject=id)

    def tally(self, id: str, *, attempts: int = 0, fruitless: int = 0) -> Crucible:
        sql = "UPDATE crucibles SET attempts = attempts + ?, fruitless = fruitless + ? WHERE id = ?"
        self._database.write(sql, attempts, fruitless, id)
        return self.get(id)

    def get(self, id: str) -> Crucible:
        row = self._database.row("SELECT * FROM crucibles WHERE id = ?", storable(id))
        if row is None:
            ids = (each["id"] for each in self._database.rows("SELECT id FROM crucibles"))
            hint = did_you_mean(id[:100], ids) or " See `forven crucibles`."
            raise NotFoundError(f"There is no crucible {id[:100]!r}.{hint}")
        return _crucible(row)

    def list(self, status: str | None = None, limit: int = 100, offset: int = 0) -> builtins.list[Crucible]:
        """Newest first."""
        check_page("crucibles", limit, offset)
        condition, parameters = _in_status(status)
        sql = f"SELECT * FROM crucibles WHERE {condition} ORDER BY rowid DESC LIMIT ? OFFSET ?"
        return [_crucible(row) for row in self._database.rows(sql, *parameters, limit, offset)]

    def having(self, status: CrucibleStatus) -> builtins.list[Crucible]:
        """All of them, oldest first."""
        rows = self._database.rows("SELECT * FROM crucibles WHERE status = ? ORDER BY rowid", status)
        return [_crucible(row) for row in rows]

    def held_before(self, stamp: str) -> builtins.list[Crucible]:
        sql = "SELECT * FROM crucibles WHERE status = ? AND stamp != ? ORDER BY rowid"
        return [_crucible(row) for row in self._database.rows(sql, CrucibleStatus.HELD, stamp)]

    def parked_before(self, market: str, seal: int) -> builtins.list[Crucible]:
        sql = (
            "SELECT crucibles.* FROM crucibles, json_each(idea, '$.markets') AS market "
            "WHERE status = ? AND market.value = ? AND CAST(stamp AS INTEGER) < ? ORDER BY crucibles.rowid"
        )
        return [_crucible(row) for row in self._database.rows(sql, CrucibleStatus.PARKED, market, seal)]

    def revive(self, id: str, note: str = "") -> None:
        """Back into the pool, with its fruitless attempts forgotten."""
        with self._database.transaction():
            self._database.write("UPDATE crucibles SET fruitless = 0 WHERE id = ?", id)
            self.move(id, CrucibleStatus.ACTIVE, note)

    def count(self, status: str | None = None) -> int:
        condition, parameters = _in_status(status)
        return self._database.value(f"SELECT count(*) FROM crucibles WHERE {condition}", *parameters) or 0

    def __contains__(self, id: str) -> bool:
        return self._database.row("SELECT 1 FROM crucibles WHERE id = ?", storable(id)) is not None

    def attempts(self) -> int:
        return self._database.value("SELECT sum(attempts) FROM crucibles") or 0

    def count_by_market(self) -> Counter[str]:
        sql = (
            "SELECT market.value, count(*) FROM crucibles, json_each(idea, '$.markets') AS market GROUP BY 1"
        )
        return Counter({row[0]: row[1] for row in self._database.rows(sql)})

    def sources_on(self, market: str) -> builtins.list[str]:
        """Where each crucible on this market came from."""
        sql = "SELECT source FROM crucibles, json_each(idea, '$.markets') AS market WHERE market.value = ?"
        return [row["source"] for row in self._database.rows(sql, market)]

    def is_harvested(self, item_digest: str) -> bool:
        return self._database.row("SELECT 1 FROM harvested WHERE digest = ?", item_digest) is not None

    def mark_harvested(self, item_digest: str) -> None:
        self._database.write("INSERT OR IGNORE INTO harvested VALUES (?)", item_digest)


def _wording(idea: Idea) -> str:
    """Equal whatever the case, spacing and punctuation of the claim."""
    return digest(words(idea.claim), _search(idea))


def _search(idea: Idea) -> str:
    scope, thesis = idea.scope, idea.scope.thesis
    lists = [sorted(set(each)) for each in (idea.markets, scope.inputs, thesis.indicators)]
    seconds = thesis.timeframe and timeframe_seconds(thesis.timeframe)
    rule = idea.rule and "".join(idea.rule.split())
    return digest(lists, scope.hedge, scope.quotes, thesis.regime, seconds, rule)


def _in_status(status: str | None) -> tuple[str, list[str]]:
    if status is not None and status not in list(CrucibleStatus):
        raise ForvenError(
            f"There is no crucible status {status[:100]!r}. Choose from {', '.join(CrucibleStatus)}."
        )
    return matching(status=status)


def _crucible(row: sqlite3.Row) -> Crucible:
    fields = dict(row)
    del fields["stamp"]
    return Crucible(**json.loads(fields.pop("idea")), refined=fields.pop("search") is not None, **fields)
