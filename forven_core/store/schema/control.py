"""Events, the mode and the halt, approvals, and forward records."""

from typing import TYPE_CHECKING

from forven_core.store.schema.triggers import append_only

if TYPE_CHECKING:
    from sqlite_utils import Database


def create_control(database: "Database") -> None:
    events = database.table("events").create(
        {"id": int, "at": float, "kind": str, "subject": str, "message": str, "data": str}, pk="id"
    )
    for columns in (["kind"], ["subject"], ["subject", "kind"]):
        events.create_index(columns)
    database.table("control").create({"key": str, "value": str}, pk="key")

    approvals = database.table("approvals").create(
        {
            "id": int,
            "kind": str,
            "subject_id": str,
            "reason": str,
            "details": str,
            "status": str,
            "requested_at": float,
            "decided_at": float,
            "note": str,
            "venue": str,
            "ceiling": float,
        },
        pk="id",
    )
    approvals.create_index(["subject_id", "kind"])
    approvals.create_index(["status"])
    database.execute(
        "CREATE UNIQUE INDEX one_pending_approval ON approvals (kind, subject_id) WHERE status = 'pending'"
    )

    of_strategy = [("strategy_id", "strategies", "id")]
    database.table("forward_records").create(
        {"strategy_id": str, "stage": str, "document": str},
        pk=("strategy_id", "stage"),
        foreign_keys=of_strategy,
    )
    # Strategies that entered paper without a certificate.
    database.table("uncertified").create({"strategy_id": str}, pk="strategy_id", foreign_keys=of_strategy)
    append_only(database, "events", "uncertified")
