"""What is known of a stored market without reading its bars."""

import sqlite3
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PlainSerializer

from forven_core.clock import iso
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.markets.instrument import Instrument
from forven_core.model import Model
from forven_core.store.database import Database

Time = Annotated[int, PlainSerializer(iso, return_type=str, when_used="json")]
"""Seconds since 1970 UTC in Python, and ISO 8601 in JSON."""


class Bar(Model):
    timestamp: Time
    open: float
    high: float
    low: float
    close: float
    volume: float


class MarketInfo(Model):
    """Holds nothing of a binary market's resolution."""

    name: str
    instrument: Instrument
    rows: int
    timeframe: str
    bar_seconds: int
    days_per_year: float
    first: Bar
    last_time: Time = Field(description="The opening stamp of the last bar.")
    gaps: int
    funding_events: int
    sealed_from: Time
    seal_fixed: bool = Field(description="New bars no longer move the seal later.")
    seal_set_by: str = Field(description="The market of this ledger whose seal is the earliest.")
    generated: bool
    looks: int
    shares_ledger_with: list[str]

    @property
    def open_share(self) -> float:
        """The fraction of the market's time span that lies before the seal."""
        span = self.last_time + self.bar_seconds - self.first.timestamp
        return min(1.0, max(0.0, (self.sealed_from - self.first.timestamp) / span))


def market_row(database: Database, name: str) -> sqlite3.Row:
    row = database.row("SELECT * FROM markets WHERE name = ?", name) if name.isprintable() else None
    if row is None:
        known = [each["name"] for each in database.rows("SELECT name FROM markets")]
        raise NotFoundError(
            f"There is no market {name[:100]!r}.{did_you_mean(name[:100], known)} See `forven data list`, "
            "or add it with `forven data import FILE --name NAME`."
        )
    return row


def market_rows(database: Database, names: Sequence[str]) -> list[sqlite3.Row]:
    """At least one market, each once, in order of name."""
    if isinstance(names, str):
        names = [names]
    if not names:
        raise ForvenError("No market was named. Give at least one.")
    return [market_row(database, name) for name in sorted(set(names))]
