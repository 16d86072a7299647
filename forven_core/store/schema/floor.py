"""The feed's records, and the gateways' books. Amounts are decimal text, or they would not sum to a venue's."""

from typing import TYPE_CHECKING

from forven_core.store.schema.triggers import append_only

if TYPE_CHECKING:
    from sqlite_utils import Database


def create_floor(database: "Database") -> None:
    _create_feed(database)
    database.table("gateway_accounts").create({"account": str, "state": str}, pk="account")
    database.table("gateway_books").create(
        {"account": str, "symbol": str, "state": str}, pk=("account", "symbol")
    )
    # An order is written here with its fills, so the key refuses a second booking.
    database.table("gateway_orders").create(
        {"client_id": str, "account": str, "symbol": str, "venue_id": str, "intent": str, "outcome": str},
        pk="client_id",
    ).create_index(["account", "symbol", "venue_id"])
    entries = database.table("gateway_entries").create(
        {"id": int, "account": str, "symbol": str, "agent": str, "at": float, "entry": str}, pk="id"
    )
    entries.create_index(["account", "agent", "at"])
    entries.create_index(["account", "symbol", "at"])
    append_only(database, "gateway_orders", "gateway_entries")


def _create_feed(database: "Database") -> None:
    # They go with their market, so that another of the same name inherits nothing.
    market = "market TEXT NOT NULL REFERENCES markets (name) ON DELETE CASCADE"
    prices = "open REAL, high REAL, low REAL, close REAL, volume REAL"
    for table in (
        f"market_sources ({market} PRIMARY KEY, source TEXT)",
        f"recent_bars ({market}, timestamp INTEGER, {prices}, PRIMARY KEY (market, timestamp))",
        f"recent_funding ({market}, time INTEGER, rate REAL, PRIMARY KEY (market, time))",
        f"feed_holes ({market}, since INTEGER, until INTEGER)",
    ):
        database.execute(f"CREATE TABLE {table}")
