"""A thread's edits. Each moves it to another stored version, and none alters a version."""

import builtins
from collections.abc import Iterator
from difflib import unified_diff
from typing import TYPE_CHECKING, Literal

from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.store import Store, StrategyRecord
from forven_core.store.market_info import Time
from forven_core.store.threads import Threads

if TYPE_CHECKING:
    from forven_core.strategies.language import Strategy

Kind = Literal["code", "parameters", "undo"]


class Edit(Model):
    id: int
    kind: Kind
    from_id: str
    to_id: str
    diff: str
    created_at: Time


class Edits:
    def __init__(self, store: Store, threads: Threads) -> None:
        self._store, self._database, self._threads = store, store.database, threads

    def current(self, thread_id: str) -> StrategyRecord:
        return self._store.strategies.get(self._threads.get(thread_id).current_id)

    def list(self, thread_id: str, limit: int = -1, offset: int = 0) -> builtins.list[Edit]:
        """Oldest first, undos included. By default, all."""
        rows = self._database.rows(
            "SELECT id, kind, from_id, to_id, diff, CAST(created_at AS INTEGER) AS created_at "
            "FROM chat_edits WHERE thread_id = ? ORDER BY id LIMIT ? OFFSET ?",
            *(self._threads.get(thread_id).id, limit, offset),
        )
        return [Edit(**dict(row)) for row in rows]

    def count(self, thread_id: str) -> int:
        return self._database.value("SELECT count(*) FROM chat_edits WHERE thread_id = ?", thread_id) or 0

    def diff(self, thread_id: str) -> str:
        """From the strategy that the thread was opened on to its current version."""
        return rule_diff(self._original(thread_id), self.current(thread_id))

    def apply(self, thread_id: str, kind: Kind, strategy: "Strategy", seen_until: int) -> Edit | None:
        """None if it is the current version already."""
        with self._database.transaction():
            current = self.current(thread_id)
            if strategy.version == current.version:
                return None
            # Going back to an earlier version must not make it a child of its own descendant.
            earlier = self._earlier(thread_id, current)
            target = next((each for each in earlier if each.version == strategy.version), None)
            # The model has read the original, even if the thread has since gone back to an ancestor of it.
            seen_until = max(seen_until, self._original(thread_id).seen_until or 0)
            # Quoting a text that the workspace already held must not cost it its sealed bars.
            new = not self._store.strategies.has_version(strategy.version)
            target = target or self._store.strategies.add(
                strategy.source,
                strategy.version,
                current.markets,
                current.costs,
                origin="deepdive",
                seen_until=seen_until if new else None,
                parent_id=current.id if new else None,
            )
            return self._move(thread_id, kind, current, target)

    def undo(self, thread_id: str) -> Edit:
        """Takes back the latest edit that still stands. The version that it made stays stored."""
        lock = self._threads.hold(thread_id)
        try:
            with self._database.transaction():
                self._threads.writable(thread_id)
                if not (standing := self._standing(thread_id)):
                    raise ForvenError(f"Thread {thread_id} has no edit to undo.")
                target = self._store.strategies.get(standing[-1].from_id)
                note = (
                    f"The edit that made {standing[-1].to_id} was undone. The strategy is {target.id} again."
                )
                self._threads.add_message(thread_id, "note", note)
                return self._move(thread_id, "undo", self.current(thread_id), target)
        finally:
            lock.release()

    def _original(self, thread_id: str) -> StrategyRecord:
        return self._store.strategies.get(self._threads.get(thread_id).strategy_id)

    def _earlier(self, thread_id: str, current: StrategyRecord) -> Iterator[StrategyRecord]:
        """The versions that the thread has held, and its ancestors on the same markets and costs."""
        yield from (self._store.strategies.get(edit.from_id) for edit in self._standing(thread_id))
        record = current
        while record.parent_id:
            record = self._store.strategies.get(record.parent_id)
            if (record.markets, record.costs) == (current.markets, current.costs):
                yield record

    def _standing(self, thread_id: str) -> builtins.list[Edit]:
        standing: builtins.list[Edit] = []
        for edit in self.list(thread_id):
            if edit.kind == "undo":
                standing.pop()
            else:
                standing.append(edit)
        return standing

    def _move(self, thread_id: str, kind: Kind, old: StrategyRecord, new: StrategyRecord) -> Edit:
        self._database.write("UPDATE chat_threads SET current_id = ? WHERE id = ?", new.id, thread_id)
        self._database.insert(
            "chat_edits",
            thread_id=thread_id,
            kind=kind,
            from_id=old.id,
            to_id=new.id,
            diff=rule_diff(old, new),
            created_at=self._store.clock.now(),
        )
        message = f"A deep-dive went from {old.id} to {new.id} ({kind})."
        self._store.events.add("deepdive_edit", message, subject=new.id, data={"thread_id": thread_id})
        return self.list(thread_id, 1, self.count(thread_id) - 1)[0]


def rule_diff(old: StrategyRecord, new: StrategyRecord, *, whole: bool = False) -> str:
    """With `whole`, the lines far from any change are shown too."""
    before, after = old.source.splitlines(), new.source.splitlines()
    return "\n".join(unified_diff(before, after, old.id, new.id, n=len(before) if whole else 3, lineterm=""))
