"""The changes from format 1."""

from typing import TYPE_CHECKING

from forven_core.store.schema.triggers import append_only

if TYPE_CHECKING:
    from sqlite_utils import Database


def upgrade_to_format_2(database: "Database") -> None:
    database.execute("ALTER TABLE strategies ADD COLUMN binary_fee_bps REAL NOT NULL DEFAULT 0")
    _add_universes(database)
    _add_trials(database)
    _add_pushes(database)
    _reopen_untested_theses(database)


def _reopen_untested_theses(database: "Database") -> None:
    """A claim with no recognised word was given an unrestricted search, which says nothing of it."""
    database.execute(
        "UPDATE crucibles SET status = 'active', note = '', search = NULL "
        "WHERE origin != 'agent' AND status IN ('active', 'held', 'testing', 'proven', 'parked', 'duplicate') "
        "AND idea ->> '$.rule' IS NULL AND idea ->> '$.scope.hedge' IS NULL AND NOT idea ->> '$.scope.quotes' "
        "AND json_array_length(idea, '$.scope.thesis.indicators') = 0"
    )
    # Such a strategy keeps its certificate, but must not prove the claim once that has been read again.
    database.execute(
        "DELETE FROM entrants WHERE state = 'certified' "
        "AND crucible_id IN (SELECT id FROM crucibles WHERE search IS NULL)"
    )


def _add_universes(database: "Database") -> None:
    for column in (
        "closes_only INTEGER NOT NULL DEFAULT 0",
        "terms TEXT NOT NULL DEFAULT '{}'",
        "column_files TEXT NOT NULL DEFAULT '{}'",
        "member_count INTEGER NOT NULL DEFAULT 0",
    ):
        database.execute(f"ALTER TABLE markets ADD COLUMN {column}")
    database.execute("ALTER TABLE likenesses ADD COLUMN shared INTEGER NOT NULL DEFAULT 1")
    of_market = "TEXT NOT NULL REFERENCES markets (name) ON DELETE CASCADE"
    database.execute(
        f"CREATE TABLE members (universe {of_market}, market {of_market}, added_at INTEGER, "
        "PRIMARY KEY (universe, market))"
    )
    database.table("members").create_index(["market"])


def _add_trials(database: "Database") -> None:
    of_trial = ("strategy_id", "trials", "strategy_id")
    database.table("trials").create(
        {"strategy_id": str, "registered_at": int, "since": int, "terms": str},
        pk="strategy_id",
        foreign_keys=[("strategy_id", "strategies", "id")],
    )
    database.table("trial_markets").create(
        {"market": str, "strategy_id": str},
        pk=("strategy_id", "market"),
        foreign_keys=[("market", "markets", "name"), of_trial],
    )
    database.table("trial_days").create(
        {"strategy_id": str, "day": int, "skill_return": float, "benchmark": float},
        pk=("strategy_id", "day"),
        foreign_keys=[of_trial],
    )
    database.table("trial_series").create(
        {"strategy_id": str, "name": str, "rows": bytes}, foreign_keys=[of_trial]
    ).create_index(["strategy_id", "name"])
    append_only(database, "trials", "trial_markets", "trial_days", "trial_series")


def _add_pushes(database: "Database") -> None:
    database.table("outside_models").create(
        {"name": str, "strategy_id": str, "members": str, "max_leverage": float},
        pk="name",
        foreign_keys=[("strategy_id", "strategies", "id")],
    )
    database.table("pushes").create(
        {"model": str, "stamp": int, "weights": bytes},
        pk=("model", "stamp"),
        foreign_keys=[("model", "outside_models", "name")],
    )
    append_only(database, "outside_models", "pushes")
    database.execute(
        "CREATE TRIGGER pushes_in_order BEFORE INSERT ON pushes "
        "WHEN NEW.stamp <= (SELECT max(stamp) FROM pushes WHERE model = NEW.model) "
        "BEGIN SELECT RAISE(ABORT, 'pushes is append-only'); END"
    )
