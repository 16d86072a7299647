"""The research loop's crucibles, tasks, entrants, decisions, lessons and jobs."""

from typing import TYPE_CHECKING

from forven_core.store.schema.triggers import append_only

if TYPE_CHECKING:
    from sqlite_utils import Database


def create_research(database: "Database") -> None:
    crucibles = database.table("crucibles").create(
        {
            "id": str,
            "search": str,
            "idea": str,
            "origin": str,
            "source": str,
            "status": str,
            "note": str,
            "stamp": str,
            "attempts": int,
            "fruitless": int,
            "created_at": int,
        },
        pk="id",
    )
    crucibles.create_index(["search"], unique=True)
    crucibles.create_index(["status"])

    tasks = database.table("research_tasks").create(
        {
            "id": int,
            "kind": str,
            "subject": str,
            "status": str,
            "starts": int,
            "errors": int,
            "progress": str,
            "result": str,
            "created_at": int,
        },
        pk="id",
    )
    tasks.create_index(["created_at"])
    tasks.create_index(["subject"])
    database.execute(
        "CREATE UNIQUE INDEX one_open_task ON research_tasks (kind, subject) WHERE status = 'open'"
    )

    entrants = database.table("entrants").create(
        {"strategy_id": str, "crucible_id": str, "state": str, "note": str, "stamp": str, "created_at": int},
        pk="strategy_id",
        foreign_keys=[("strategy_id", "strategies", "id"), ("crucible_id", "crucibles", "id")],
    )
    entrants.create_index(["state"])
    entrants.create_index(["crucible_id"])

    decisions = database.table("research_decisions").create(
        {"id": int, "action": str, "subject": str, "reason": str, "outcome": str, "at": int}, pk="id"
    )
    decisions.create_index(["subject"])
    database.execute(
        "CREATE UNIQUE INDEX one_open_decision ON research_decisions (action, subject) WHERE outcome IS NULL"
    )

    database.table("lessons").create({"skill": str, "cause": str, "weight": float}, pk=("skill", "cause"))
    database.table("harvested").create({"digest": str}, pk="digest")
    database.table("research_jobs").create(
        {"id": str, "runs": int, "interrupted": int, "finished_at": int, "summary": str, "failed": int},
        pk="id",
    )
    append_only(database, "lessons")
