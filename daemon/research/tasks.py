"""The queue of work. A task stays open until the transaction that stores its result, so a crash loses none."""

import builtins
from enum import StrEnum
from typing import Literal

from pydantic import Field, computed_field

from forven_core.clock import DAY_SECONDS
from forven_core.errors import NotFoundError
from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.market_info import Time
from forven_core.store.rows import check_page, matching, storable

MAX_ERRORS = 3


class Kind(StrEnum):
    DISCOVER = "discover"
    PROPOSE = "propose_crucible"
    REFINE = "refine_crucible"
    DEVELOP = "develop_candidate"
    SCREEN = "screen_candidate"
    JUDGE = "judge_candidate"
    REVIEW = "review_strategy"
    DIRECT = "direct_swarm"


BUDGETED = (Kind.PROPOSE, Kind.REFINE, Kind.DEVELOP)
_SPECIALISTS = {
    Kind.DEVELOP: "strategy-developer",
    Kind.SCREEN: "simulation-agent",
    Kind.JUDGE: "simulation-agent",
    Kind.REVIEW: "risk-manager",
}


class Task(Model):
    id: int
    kind: Kind
    subject: str
    status: Literal["open", "done", "failed"]
    starts: int
    errors: int
    progress: str = Field(description="What it has done that a restart must not repeat.")
    result: str
    created_at: Time

    @computed_field  # type: ignore[prop-decorator]
    @property
    def specialist(self) -> str:
        return _SPECIALISTS.get(self.kind, "quant-researcher")


class Tasks:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def queue(self, kind: Kind, subject: str) -> tuple[Task, bool]:
        """The open task of this kind and subject, and whether it is new."""
        with self._database.transaction():
            added = self._database.value(
                "INSERT INTO research_tasks VALUES (NULL, ?, ?, 'open', 0, 0, '', '', ?) "
                "ON CONFLICT DO NOTHING RETURNING id",
                kind,
                subject,
                int(self._store.clock.now()),
            )
            return next(each for each in self.open(kind) if each.subject == subject), added is not None

    def open(self, kind: Kind) -> builtins.list[Task]:
        """Oldest first."""
        sql = "SELECT * FROM research_tasks WHERE status = 'open' AND kind = ? ORDER BY id"
        return [Task(**dict(row)) for row in self._database.rows(sql, kind)]

    def get(self, id: int) -> Task:
        row = self._database.row("SELECT * FROM research_tasks WHERE id = ?", id)
        if row is None:
            raise NotFoundError(f"There is no task {id}.")
        return Task(**dict(row))

    def list(self, subject: str | None = None, limit: int = 100, offset: int = 0) -> builtins.list[Task]:
        """Newest first."""
        check_page("tasks", limit, offset)
        condition, parameters = matching(subject=subject)
        sql = f"SELECT * FROM research_tasks WHERE {condition} ORDER BY id DESC LIMIT ? OFFSET ?"
        return [Task(**dict(row)) for row in self._database.rows(sql, *parameters, limit, offset)]

    def start(self, task: Task) -> Task:
        self._database.write("UPDATE research_tasks SET starts = starts + 1 WHERE id = ?", task.id)
        return self.get(task.id)

    def mark(self, task: Task, progress: str) -> None:
        self._database.write("UPDATE research_tasks SET progress = ? WHERE id = ?", progress, task.id)

    def finish(self, task: Task, result: str) -> None:
        """Call it in the transaction that stores the work's effects."""
        sql = "UPDATE research_tasks SET status = 'done', result = ? WHERE id = ?"
        self._database.write(sql, storable(result), task.id)
        message = f"{task.specialist} finished {task.kind}. {result}"
        self._store.events.add("task", message, subject=task.subject, data={"id": task.id})

    def stumble(self, task: Task, error: str) -> bool:
        """Counts an error, and says whether the task has now failed for good."""
        failed = task.errors + 1 >= MAX_ERRORS
        sql = "UPDATE research_tasks SET errors = errors + 1, status = ?, result = ? WHERE id = ?"
        self._database.write(sql, "failed" if failed else "open", storable(error), task.id)
        return failed

    def spent_today(self) -> int:
        """Tasks charged to the daily budget since midnight UTC."""
        midnight = self._store.clock.now() // DAY_SECONDS * DAY_SECONDS
        sql = "SELECT count(*) FROM research_tasks WHERE created_at >= ? AND kind IN (?, ?, ?)"
        return self._database.value(sql, midnight, *BUDGETED) or 0

    def searches_since_look(self, market: str) -> int:
        """Searches of this market that have ended since the loop last judged one of its strategies."""
        sql = """
            SELECT count(*) FROM research_tasks AS task
            JOIN crucibles ON crucibles.id = subject, json_each(idea, '$.markets') AS market
            WHERE kind = ?1 AND task.status = 'done' AND market.value = ?3 AND task.id > (
                SELECT coalesce(max(judging.id), 0) FROM research_tasks AS judging
                JOIN strategies ON strategies.id = subject, json_each(strategies.markets) AS judged
                WHERE kind = ?2 AND judged.value = ?3)
        """
        return self._database.value(sql, Kind.DEVELOP, Kind.JUDGE, market) or 0
