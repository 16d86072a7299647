"""Markets, strategies, the look ledger and searches."""

from typing import TYPE_CHECKING

from forven_core.store.schema.triggers import append_only

if TYPE_CHECKING:
    from sqlite_utils import Database


def create_laboratory(database: "Database") -> None:
    for create in (_create_markets, _create_series, _create_strategies, _create_ledger, _create_checkpoints):
        create(database)


def _create_markets(database: "Database") -> None:
    database.table("markets").create(
        {
            "name": str,
            "file": str,
            "bar_seconds": int,
            "days_per_year": float,
            "generated": int,
            "instrument": str,
            "volume_in_ticks": int,
            "funding_file": str,
            "funding_events": int,
            "resolved_at": int,
            "outcome": float,
            "bar_count": int,
            "first_bar": str,
            "first_time": int,
            "last_time": int,
            "quality": str,
            "dropped_rows": int,
            "repeated_rows": int,
            "ledger": int,
            "own_seal": int,
            "fixed_seal": int,
        },
        pk="name",
    ).create_index(["ledger"])
    database.execute(
        "CREATE TABLE daily_closes (market TEXT PRIMARY KEY REFERENCES markets (name) ON DELETE CASCADE, closes BLOB)"
    )
    database.table("likenesses").create({"first": str, "second": str}, pk=("first", "second"))


def _create_strategies(database: "Database") -> None:
    database.table("versions").create({"version": str, "source": str, "seen_until": int}, pk="version")
    database.table("lineage").create(
        {"parent": str, "child": str},
        pk=("parent", "child"),
        foreign_keys=[("parent", "versions", "version"), ("child", "versions", "version")],
    )
    strategies = database.table("strategies").create(
        {
            "id": str,
            "version": str,
            "markets": str,
            "timeframe": str,
            "fee_bps": float,
            "slippage_bps": float,
            "stage": str,
            "origin": str,
            "parent_id": str,
            "metrics": str,
            "created_at": float,
        },
        pk="id",
        foreign_keys=[("version", "versions", "version")],
    )
    for column in ("stage", "origin", "parent_id"):
        strategies.create_index([column])
    of_strategy = [("strategy_id", "strategies", "id")]
    database.table("moves").create(
        {"id": int, "strategy_id": str, "from_stage": str, "to_stage": str, "reason": str, "moved_at": float},
        pk="id",
        foreign_keys=of_strategy,
    ).create_index(["strategy_id"])
    database.table("evidence").create(
        {"id": int, "strategy_id": str, "data": str, "engine": str, "document": str, "stored_at": float},
        pk="id",
        foreign_keys=of_strategy,
    ).create_index(["strategy_id"])
    append_only(database, "moves", "evidence")
    rulings = database.table("rulings").create(
        {"strategy_id": str, "verdict": str, "reason": str, "fell_at": str},
        pk="strategy_id",
        foreign_keys=of_strategy,
    )
    for column in ("verdict", "fell_at"):
        rulings.create_index([column])


def _create_ledger(database: "Database") -> None:
    database.table("looks").create(
        {
            "id": int,
            "strategy_id": str,
            "data": str,
            "markets": str,
            "purpose": str,
            "number": int,
            "sealed_from": int,
            "taken_at": float,
        },
        pk="id",
    ).create_index(["strategy_id", "data", "markets"], unique=True)
    database.table("look_markets").create(
        {"market": str, "look_id": int, "last_time": int},
        pk=("market", "look_id"),
        foreign_keys=[("market", "markets", "name"), ("look_id", "looks", "id")],
    )
    append_only(database, "looks", "look_markets")


def _create_series(database: "Database") -> None:
    database.table("series").create(
        {
            "name": str,
            "kind": str,
            "file": str,
            "rows": int,
            "first_time": int,
            "last_time": int,
            "lag_seconds": int,
        },
        pk="name",
    )


def _create_checkpoints(database: "Database") -> None:
    # A key has one row of JSON, whose field is null, and a row for each field of bytes.
    database.table("checkpoints").create({"key": str, "field": str, "value": bytes}).create_index(["key"])
