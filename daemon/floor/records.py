"""What the running floor leaves in the store for other processes to read. Light to import."""

from typing import Literal

from pydantic import Field

from forven_core.markets.order_book import OrderBook
from forven_core.model import Model
from forven_core.store import Store

DAILY_LOSS = "daily loss"  # as the source of a block on entries
CEILING_LOWERED = "A person lowered its ceiling."  # as the refusal in a ledger whose goal was cut
_SNAPSHOT, _RISK = "floor.snapshot", "floor.risk:"

Band = Literal["safe", "warning", "critical", "unknown"]


class Price(Model):
    """One fed market. Times are seconds since 1970 UTC."""

    exchange: str
    symbol: str
    bar_seconds: int
    closed_at: int = Field(description="When its last bar closed.")
    bid: float | None = None
    ask: float | None = None
    quoted_at: float | None = None
    book: OrderBook | None = Field(None, exclude=True, description="Read only for shadow agents.")
    funding_rate: float | None = None
    streaming: bool = False
    problem: str = ""

    def quote(self, now: float, stale_seconds: float) -> tuple[float, float] | None:
        """The bid and ask, unless they are stale."""
        if self.bid and self.ask and self.quoted_at is not None and now - self.quoted_at <= stale_seconds:
            return self.bid, self.ask
        return None


class Snapshot(Model):
    pid: int | None = Field(None, description="None once it has stopped.")
    beats: dict[str, float] = Field(default_factory=dict, description="When each loop last came round.")
    faults: dict[str, str] = Field(default_factory=dict, description="By loop, why its last round failed.")
    prices: dict[str, Price] = Field(default_factory=dict)
    stale_seconds: float = 0
    freeze_seconds: float = 0

    @classmethod
    def read(cls, store: Store) -> "Snapshot":
        return cls(**store.control.get(_SNAPSHOT, {}))

    def write(self, store: Store) -> None:
        store.control.set(_SNAPSHOT, self.model_dump())


class Liquidation(Model):
    band: Band
    distance: float | None = Field(description="From the mark, as a fraction of it.")


class Risk(Model):
    """One account at its last reading. Ratios are fractions, and only trading moves them."""

    read_at: float | None = None
    equity: float | None = None
    growth: float = 1
    day_start_growth: float = 1
    drawdown: float = 0
    daily_loss: float = 0
    strikes: int = Field(0, description="Consecutive readings past the drawdown limit.")
    daily_halt: bool = False
    liquidation: dict[str, Liquidation] = Field(default_factory=dict)
    gaps: list[str] = Field(default_factory=list, description="What could not be read.")

    @classmethod
    def read(cls, store: Store, account: str) -> "Risk":
        return cls(**store.control.get(_RISK + account, {}))

    def write(self, store: Store, account: str) -> None:
        store.control.set(_RISK + account, self.model_dump())
