"""What language models cost, and the deep-dive's threads."""

from typing import TYPE_CHECKING

from forven_core.store.schema.triggers import append_only

if TYPE_CHECKING:
    from sqlite_utils import Database


def create_chat(database: "Database") -> None:
    charges = database.table("model_charges").create(
        {
            "id": int,
            "model": str,
            "purpose": str,
            "subject": str,
            "input_tokens": int,
            "output_tokens": int,
            "cost_usd": float,
            "estimated": int,
            "charged_at": float,
        },
        pk="id",
    )
    charges.create_index(["charged_at"])
    charges.create_index(["purpose", "subject"])

    database.table("chat_threads").create(
        {"id": str, "strategy_id": str, "current_id": str, "created_at": float, "archived_at": float},
        pk="id",
        foreign_keys=[("strategy_id", "strategies", "id"), ("current_id", "strategies", "id")],
    ).create_index(["strategy_id"])
    database.execute(
        "CREATE UNIQUE INDEX one_active_thread ON chat_threads (strategy_id) WHERE archived_at IS NULL"
    )
    of_thread = ("thread_id", "chat_threads", "id")
    database.table("chat_messages").create(
        {
            "id": int,
            "thread_id": str,
            "role": str,
            "content": str,
            "tool_calls": str,
            "call_id": str,
            "ok": int,
            "cost_usd": float,
            "created_at": float,
        },
        pk="id",
        foreign_keys=[of_thread],
    ).create_index(["thread_id"])
    database.table("chat_edits").create(
        {
            "id": int,
            "thread_id": str,
            "kind": str,
            "from_id": str,
            "to_id": str,
            "diff": str,
            "created_at": float,
        },
        pk="id",
        foreign_keys=[of_thread, ("from_id", "strategies", "id"), ("to_id", "strategies", "id")],
    ).create_index(["thread_id"])
    append_only(database, "chat_messages", "chat_edits")
