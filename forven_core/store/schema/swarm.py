"""Agents, their books, and the knowledge graph."""

from typing import TYPE_CHECKING

from forven_core.store.schema.triggers import append_only

if TYPE_CHECKING:
    from sqlite_utils import Database


def create_swarm(database: "Database") -> None:
    database.table("agents").create(
        {"number": int, "id": str, "active": int, "document": str},
        pk="number",
    ).create_index(["id"], unique=True)
    database.table("agents").create_index(["active"])
    database.execute("CREATE INDEX agents_by_strategy ON agents (document ->> 'strategy_id')")
    of_agent = [("agent_id", "agents", "id")]
    database.table("agent_books").create(
        {"agent_id": str, "revision": int, "summary": str, "outcomes": str, "state": bytes},
        pk="agent_id",
        foreign_keys=of_agent,
    )
    database.table("agent_trades").create(
        {"id": int, "agent_id": str, "document": str}, pk="id", foreign_keys=of_agent
    ).create_index(["agent_id"])
    database.table("agent_days").create(
        {
            "agent_id": str,
            "day": int,
            "net_return": float,
            "skill_return": float,
            "growth": float,
            "profit": float,
            "capital": float,
        },
        pk=("agent_id", "day"),
        foreign_keys=of_agent,
    )
    database.table("findings").create(
        {"id": int, "kind": str, "author": str, "text": str, "data": str, "time": int}, pk="id"
    ).create_index(["time"])
    database.table("finding_links").create(
        {"relation": str, "name": str, "finding_id": int},
        pk=("relation", "name", "finding_id"),
        foreign_keys=[("finding_id", "findings", "id")],
    ).create_index(["finding_id"])
    append_only(database, "agent_trades", "findings")
