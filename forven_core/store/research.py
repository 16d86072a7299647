"""The research loop's tasks, entrants, decisions, lessons and job runs."""

import builtins
from collections.abc import Iterable, Sequence
from enum import Enum, StrEnum
from typing import Any, Literal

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
    """A task stays open until the transaction that stores its result, so a crash loses none."""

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

    def list(
        self, subject: str | None = None, limit: int = 100, offset: int = 0, kind: Kind | None = None
    ) -> builtins.list[Task]:
        """Newest first."""
        check_page("tasks", limit, offset)
        condition, parameters = matching(subject=subject, kind=kind)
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

    def count_error(self, task: Task, error: str) -> bool:
        """Whether the task has now failed for good."""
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


class State(StrEnum):
    NEW = "new"  # for the checks on open bars
    HELD = "held"  # for data
    WAITING = "waiting"  # for a look
    FELL = "fell"
    TUNED = "tuned"  # a version with better parameters took its place
    PASSED_OVER = "passed_over"
    CERTIFIED = "certified"
    REJECTED = "rejected"
    INCONCLUSIVE = "inconclusive"


class Entrant(Model):
    """A strategy that a crucible has put forward. Of sealed bars, it holds only the verdict."""

    strategy_id: str
    crucible_id: str
    state: State
    note: str
    created_at: Time


class Entrants:
    def __init__(self, store: Store) -> None:
        self._database, self._clock = store.database, store.clock

    def add(self, strategy_id: str, crucible_id: str, state: State) -> bool:
        """Whether it is new. A strategy stays with the crucible that first put it forward."""
        sql = "INSERT INTO entrants VALUES (?, ?, ?, '', '', ?) ON CONFLICT DO NOTHING RETURNING 1"
        with self._database.transaction():
            return bool(self._database.value(sql, strategy_id, crucible_id, state, int(self._clock.now())))

    def move(self, strategy_id: str, state: State, note: str = "", stamp: str = "") -> None:
        """`stamp` is the state of the data that a hold was made on."""
        sql = "UPDATE entrants SET state = ?, note = ?, stamp = ? WHERE strategy_id = ?"
        self._database.write(sql, state, storable(note), stamp, strategy_id)

    def get(self, strategy_id: str) -> Entrant | None:
        return next(iter(self._where("strategy_id = ?", strategy_id)), None)

    def having(self, state: State) -> list[Entrant]:
        return self._where("state = ?", state)

    def held_before(self, stamp: str) -> list[Entrant]:
        return self._where("state = ? AND stamp != ?", State.HELD, stamp)

    def of(self, crucible_id: str) -> list[Entrant]:
        return self._where("crucible_id = ?", crucible_id)

    def _where(self, condition: str, *parameters: str) -> list[Entrant]:
        columns = "strategy_id, crucible_id, state, note, created_at"
        rows = self._database.rows(
            f"SELECT {columns} FROM entrants WHERE {condition} ORDER BY rowid", *parameters
        )
        return [Entrant(**dict(row)) for row in rows]


class Action(StrEnum):
    DEVELOP = "develop"
    PARK = "park"
    LOOK = "look"
    PASS_OVER = "pass_over"
    QUEUE = "queue"
    PROMOTE = "promote"
    STAFF = "staff"
    RETIRE = "retire"


class ResearchDecision(Model):
    """What the brain decided and why, and later what came of it."""

    id: int
    action: Action
    subject: str
    reason: str
    outcome: str | None
    at: Time


class Decisions:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def record(self, action: Action, subject: str, reason: str, outcome: str | None = None) -> None:
        """While one awaits its outcome, the same decision is not recorded again."""
        sql = (
            "INSERT INTO research_decisions VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id"
        )
        now = int(self._store.clock.now())
        with self._database.transaction():
            if self._database.value(sql, action, subject, storable(reason), outcome, now):
                self._store.events.add("decision", f"{action}: {reason}", subject=subject)

    def settle(self, action: Action, subject: str, outcome: str) -> None:
        sql = "UPDATE research_decisions SET outcome = ? WHERE action = ? AND subject = ? AND outcome IS NULL"
        self._database.write(sql, storable(outcome), action, subject)

    def unsettled(self, action: Action) -> builtins.list[ResearchDecision]:
        sql = "SELECT * FROM research_decisions WHERE action = ? AND outcome IS NULL ORDER BY id"
        return [ResearchDecision(**dict(row)) for row in self._database.rows(sql, action)]

    def list(
        self, subject: str | None = None, limit: int = 100, offset: int = 0
    ) -> builtins.list[ResearchDecision]:
        """Newest first."""
        check_page("decisions", limit, offset)
        condition, parameters = matching(subject=subject)
        sql = f"SELECT * FROM research_decisions WHERE {condition} ORDER BY id DESC LIMIT ? OFFSET ?"
        return [ResearchDecision(**dict(row)) for row in self._database.rows(sql, *parameters, limit, offset)]


class Lesson(Enum):
    """The weight of each outcome, for a skill or against it."""

    FRUITLESS = -0.25
    FINALIST = 0.5
    CERTIFIED = 2.0
    REJECTED = -1.5
    GRADUATED = 1.0
    RETIRED = -3.0


class Confidence(Model):
    skill: str
    confidence: float
    outcomes: int


class Lessons:
    def __init__(self, store: Store) -> None:
        self._database = store.database

    def learn(self, skills: Sequence[str], lesson: Lesson, subject: str) -> None:
        """A subject teaches each lesson once."""
        with self._database.transaction():
            for skill in skills:
                sql = "INSERT OR IGNORE INTO lessons VALUES (?, ?, ?)"
                self._database.write(sql, skill, f"{lesson.name.lower()} {subject}", lesson.value)

    def confidences(self, skills: Iterable[str]) -> dict[str, Confidence]:
        """The mean of a Beta(1, 1) prior, updated by the lessons' weights."""
        sql = "SELECT skill, total(max(weight, 0)), total(abs(weight)), count(*) FROM lessons GROUP BY skill"
        learned = {skill: figures for skill, *figures in self._database.rows(sql)}
        return {
            skill: Confidence(skill=skill, confidence=(1 + won) / (2 + weight), outcomes=count)
            for skill in skills
            for won, weight, count in [learned.get(skill, (0, 0, 0))]
        }


class JobInfo(Model):
    id: str
    description: str
    every_seconds: int
    runs: int = 0
    interrupted: bool = Field(
        False, description="Its last run has not ended: it is under way, or was killed."
    )
    finished_at: Time | None = None
    next_run: Time
    summary: str = ""
    failed: bool = False


class JobLog:
    """The record from which the jobs' schedule is rebuilt at each start."""

    def __init__(self, store: Store) -> None:
        self._database, self._clock = store.database, store.clock

    def get(self, id: str, every: int, description: str = "") -> JobInfo:
        """`every` is in seconds. A job that has never run, was cut short or is late is due now, and only once."""
        row: dict[str, Any] = dict(
            self._database.row("SELECT * FROM research_jobs WHERE id = ?", id) or {"id": id}
        )
        now = int(self._clock.now())
        due = row["finished_at"] + every if row.get("finished_at") and not row["interrupted"] else now
        next_run = min(max(due, now), now + every)
        return JobInfo(**row, description=description, every_seconds=every, next_run=next_run)

    def begin(self, id: str) -> None:
        sql = "INSERT INTO research_jobs VALUES (?, 0, 1, NULL, '', 0) ON CONFLICT DO UPDATE SET interrupted = 1"
        self._database.write(sql, id)

    def end(self, id: str, summary: str, failed: bool) -> None:
        self._database.write(
            "UPDATE research_jobs SET runs = runs + 1, interrupted = 0, finished_at = ?, summary = ?, failed = ? "
            "WHERE id = ?",
            *(int(self._clock.now()), storable(summary), failed, id),
        )
