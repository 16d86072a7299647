"""What is known of a stored market without reading its bars."""

import shlex
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PlainSerializer

from forven_core.clock import YEAR_SECONDS, iso
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import bar_close
from forven_core.model import Model
from forven_core.store.database import Database
from forven_core.store.sqlite import sqlite3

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
    jumps: int = Field(description="Suspicious moves from one bar to the next.")
    spliced_jumps: int = Field(description="Those taken for a change of units, which no strategy earns.")
    dropped_rows: int = Field(description="Impossible or disputed rows that its imports left out.")
    repeated_rows: int = Field(description="Exact repeats that its imports passed over.")
    funding_events: int
    funding_coverage: float | None = Field(description="The share of a perpetual's span that has funding.")
    sealed_from: Time
    own_seal: Time = Field(description="Where the last 35% of its own bars begin.")
    seal_fixed: bool = Field(description="Imports no longer move the seal.")
    seal_set_by: str = Field(description="The market of this ledger whose seal holds.")
    generated: bool
    looks: int
    shares_ledger_with: list[str] = Field(description="A universe's name stands for its members.")
    member_count: int = Field(
        0, description="Of a universe, whose rows, gaps and jumps are its members' together."
    )
    ended_count: int = Field(0, description="The members that end early. None suggests survivors only.")
    member_of: list[str] = Field(default_factory=list, description="The universes that hold it.")

    @property
    def imported_in(self) -> str | None:
        """The universe that it is named after, which stands for it in listings."""
        return next((each for each in self.member_of if self.name.startswith(f"{each}/")), None)

    @property
    def last_close(self) -> int:
        return bar_close(self.last_time, self.bar_seconds)

    @property
    def open_share(self) -> float:
        """The fraction of the market's time span that lies before the seal."""
        span = self.last_close - self.first.timestamp
        return min(1.0, max(0.0, (self.sealed_from - self.first.timestamp) / span))

    @property
    def reseal_command(self) -> str:
        """What to run so that its own seal holds, whatever looks have been taken."""
        return f"forven data reseal {shlex.quote(self.name)} --from {iso(self.own_seal)}"

    @property
    def sealed_years(self) -> float:
        sealed_from = max(self.sealed_from, self.first.timestamp)
        return max(0, self.last_close - sealed_from) / YEAR_SECONDS


def is_universe(row: sqlite3.Row) -> bool:
    return row["file"] is None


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
