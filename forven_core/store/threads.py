"""Deep-dive threads and their transcripts."""

import builtins
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import Field

from forven_core.errors import ForvenError, NotFoundError
from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.market_info import Time
from forven_core.store.rows import MAX_PAGE, check_page
from forven_core.store.spend import DEEPDIVE, Payer, Spend
from forven_core.store.sqlite import sqlite3

Role = Literal["user", "assistant", "tool", "note", "error"]
_BATCH = 100
CUT_OFF = "The hive stopped during this turn, so no reply will come. Send the message again."
_READERS = "deepdive.readers."


class ArchivedError(ForvenError):
    """The thread is read-only."""


class ThreadBusyError(ForvenError):
    """A turn is running in the thread."""


class Thread(Model):
    id: str
    strategy_id: str = Field(description="The strategy that it was opened on, which it never changes.")
    current_id: str = Field(description="The version that its edits have led to.")
    cost_usd: float
    created_at: Time
    archived_at: Time | None

    @property
    def account(self) -> Payer:
        return Payer(DEEPDIVE, self.id)


class StoredCall(Model):
    id: str
    name: str
    arguments: dict[str, Any]


class Message(Model):
    """A note tells the model of an undo. An error says why a turn ended early, and is for people only."""

    id: int
    role: Role
    content: str
    tool_calls: list[StoredCall]
    call_id: str | None = Field(description="The call that a tool's message answers.")
    ok: bool = Field(description="False for a call that failed, and for a reply that is incomplete.")
    cost_usd: float
    created_at: Time


class Threads:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._spend = Spend(store)

    def open(self, strategy_id: str, by_reader: bool = False) -> Thread:
        """The strategy's active thread, made if there is none."""
        with self._database.transaction():
            if found := self.active(strategy_id):
                return found
            thread_id = uuid.uuid4().hex[:16]
            self._database.insert(
                "chat_threads",
                id=thread_id,
                strategy_id=strategy_id,
                current_id=strategy_id,
                created_at=self._store.clock.now(),
            )
            if by_reader:
                self._store.control.set(_READERS + thread_id, True)
            return self.get(thread_id)

    def is_readers(self, thread_id: str) -> bool:
        """Whether it was opened without the operator key, and the operator has not taken it over."""
        return bool(self._store.control.get(_READERS + self.get(thread_id).id))

    def take_over(self, thread_id: str) -> None:
        if self.is_readers(thread_id):
            self._store.control.take(_READERS + thread_id)

    def active(self, strategy_id: str) -> Thread | None:
        sql = "SELECT * FROM chat_threads WHERE strategy_id = ? AND archived_at IS NULL"
        row = self._database.row(sql, self._store.strategies.get(strategy_id).id)
        return None if row is None else self._thread(row)

    def list(self, strategy_id: str, limit: int = 100, offset: int = 0) -> builtins.list[Thread]:
        """Archived ones too, newest first."""
        check_page("threads", limit, offset)
        sql = "SELECT * FROM chat_threads WHERE strategy_id = ? ORDER BY rowid DESC LIMIT ? OFFSET ?"
        rows = self._database.rows(sql, self._store.strategies.get(strategy_id).id, limit, offset)
        return [self._thread(row) for row in rows]

    def count(self, strategy_id: str) -> int:
        return (
            self._database.value("SELECT count(*) FROM chat_threads WHERE strategy_id = ?", strategy_id) or 0
        )

    def get(self, thread_id: str) -> Thread:
        sql = "SELECT * FROM chat_threads WHERE id = ?"
        row = self._database.row(sql, thread_id) if thread_id.isprintable() else None
        if row is None:
            raise NotFoundError(f"There is no thread {thread_id[:100]!r}. Open one on a strategy.")
        return self._thread(row)

    def writable(self, thread_id: str) -> Thread:
        thread = self.get(thread_id)
        if thread.archived_at is not None:
            raise ArchivedError(f"Thread {thread.id} is archived. Open a new one on {thread.current_id}.")
        return thread

    def hold(self, thread_id: str) -> BaseFileLock:
        """The thread's lock, acquired, for any Python thread to release. The system frees it if the process dies."""
        lock = FileLock(self._store.home / "chat" / f"{self.get(thread_id).id}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ThreadBusyError(
                f"Thread {thread_id} is in the middle of a turn. Wait for it to end."
            ) from None
        return lock

    def close_cut_off_turn(self, thread_id: str) -> None:
        """If the last turn has no end and nothing is running it, the transcript is made to say so."""
        if not self._awaits_reply(thread_id):
            return
        with suppress(ThreadBusyError, ArchivedError):
            lock = self.hold(thread_id)
            try:
                if self._awaits_reply(thread_id):  # or else it has only just ended
                    self.add_message(thread_id, "error", CUT_OFF, ok=False)
            finally:
                lock.release()

    def archive(self, thread_id: str) -> Thread:
        """Archiving again changes nothing."""
        lock = self.hold(thread_id)
        try:
            sql = "UPDATE chat_threads SET archived_at = ? WHERE id = ? AND archived_at IS NULL"
            self._database.write(sql, self._store.clock.now(), thread_id)
        finally:
            lock.release()
        return self.get(thread_id)

    def add_message(
        self,
        thread_id: str,
        role: Role,
        content: str,
        *,
        tool_calls: Sequence[StoredCall] = (),
        call_id: str | None = None,
        ok: bool = True,
        cost_usd: float = 0,
    ) -> int:
        with self._database.transaction():
            self._database.insert(
                "chat_messages",
                thread_id=self.writable(thread_id).id,
                role=role,
                content=content,
                tool_calls=json.dumps([call.model_dump() for call in tool_calls]),
                call_id=call_id,
                ok=ok,
                cost_usd=cost_usd,
                created_at=self._store.clock.now(),
            )
            return int(self._database.value("SELECT last_insert_rowid()"))

    def messages(self, thread_id: str, limit: int = MAX_PAGE, offset: int = 0) -> builtins.list[Message]:
        """Oldest first."""
        return self._messages(thread_id, "ASC", limit, offset)

    def latest(self, thread_id: str, limit: int, offset: int = 0) -> builtins.list[Message]:
        """The last `limit` but for `offset`, oldest first."""
        return self._messages(thread_id, "DESC", limit, offset)[::-1]

    def backwards(self, thread_id: str) -> Iterator[Message]:
        """Newest first, read only as far as they are asked for. Call it inside a transaction."""
        for offset in range(0, self.length(thread_id), _BATCH):
            yield from self._messages(thread_id, "DESC", _BATCH, offset)

    def length(self, thread_id: str) -> int:
        return self._database.value("SELECT count(*) FROM chat_messages WHERE thread_id = ?", thread_id) or 0

    def _awaits_reply(self, thread_id: str) -> bool:
        last = self.latest(thread_id, 1)
        return any(each.role in ("user", "tool") or (each.tool_calls and each.ok) for each in last)

    def _messages(self, thread_id: str, order: str, limit: int, offset: int) -> builtins.list[Message]:
        check_page("messages", limit, offset)
        rows = self._database.rows(
            "SELECT id, role, content, tool_calls, call_id, ok, cost_usd, CAST(created_at AS INTEGER) AS created_at "
            f"FROM chat_messages WHERE thread_id = ? ORDER BY id {order} LIMIT ? OFFSET ?",
            *(self.get(thread_id).id, limit, offset),
        )
        return [Message(**dict(row) | {"tool_calls": json.loads(row["tool_calls"])}) for row in rows]

    def _thread(self, row: sqlite3.Row) -> Thread:
        times = {
            name: None if row[name] is None else int(row[name]) for name in ("created_at", "archived_at")
        }
        return Thread(**dict(row) | times, cost_usd=self._spend.of(Payer(DEEPDIVE, row["id"])))
