"""How the floor stands, from the store alone, so that it can be asked when all else is frozen or down."""

from typing import Literal

from pydantic import Field

from daemon.floor.gateway.journal import Journal
from daemon.floor.records import Liquidation, Price, Risk, Snapshot
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.model import Model
from forven_core.store import Halt, Store

Health = Literal["stopped", "idle", "healthy", "degraded", "frozen", "dead"]


class FeedStatus(Model):
    market: str
    exchange: str
    symbol: str
    transport: Literal["websocket", "polling"]
    bid: float | None
    ask: float | None
    quote_age_seconds: float | None
    bar_age_seconds: float = Field(description="Since its last bar closed.")
    stale: bool
    problem: str


class RiskStatus(Model):
    account: str
    reading_age_seconds: float | None
    equity: float | None
    drawdown: float
    daily_loss: float
    strikes: int
    daily_halt: bool
    blocks: list[str] = Field(description="Why entries are refused.")
    liquidation: dict[str, Liquidation]
    gaps: list[str]


class LivePosition(Model):
    account: str
    agent: str
    strategy_id: str
    symbol: str
    quantity: float
    stop: float | None


class FloorStatus(Model):
    halted: bool
    halt: Halt | None
    mode: AutonomyMode
    health: Health
    problems: list[str]
    feeds: list[FeedStatus]
    risk: list[RiskStatus]
    positions: list[LivePosition] = Field(description="As the gateways' books have them.")


def status(store: Store, config: HiveConfig) -> FloorStatus:
    now = store.clock.now()
    with store.database.snapshot():
        halt, snapshot, journals = store.control.halted(), Snapshot.read(store), Journal.of_all(store)
        mode = store.control.mode(config.initial_mode)
        books = [(name, book) for name, journal in journals.items() for book in journal.books().values()]
        risk = [_risk(name, Risk.read(store, name), journal, now) for name, journal in journals.items()]
    feeds = [_feed(name, price, now, snapshot.stale_seconds) for name, price in snapshot.prices.items()]
    positions = [
        LivePosition(
            account=name,
            agent=agent,
            strategy_id=ledger.strategy_id,
            symbol=book.symbol,
            quantity=float(ledger.position),
            stop=float(ledger.stop) if ledger.stop else None,
        )
        for name, book in books
        for agent, ledger in book.ledgers.items()
        if ledger.position
    ]
    problems = [
        *(f"{loop}: {fault}" for loop, fault in snapshot.faults.items()),
        *(
            f"{each.market} is stale, so it allows no entry. {each.problem}".strip()
            for each in feeds
            if each.stale
        ),
        *(f"{each.account}: {text}" for each in risk for text in (*each.blocks, *each.gaps)),
        *(f"{name} {book.symbol}: {book.problem}" for name, book in books if book.problem),
    ]
    health, cause = _health(snapshot, now, bool(problems), bool(feeds or positions))
    if health == "stopped" and positions:
        cause = "Live positions are open and nothing is watching them. Run `forven floor` or `forven halt`."
    return FloorStatus(
        halted=halt is not None,
        halt=halt,
        mode=mode,
        health=health,
        problems=[cause, *problems] if cause else problems,
        feeds=feeds,
        risk=risk,
        positions=positions,
    )


def _health(snapshot: Snapshot, now: float, troubled: bool, busy: bool) -> tuple[Health, str]:
    if snapshot.pid is None:
        return "stopped", ""
    import psutil

    if not psutil.pid_exists(snapshot.pid):
        return "dead", f"The floor's process {snapshot.pid} ended without stopping. Start it again."
    for loop, beat in snapshot.beats.items():
        if now - beat > snapshot.freeze_seconds:
            return "frozen", f"The floor's {loop} has been silent for {now - beat:,.0f} seconds. Restart it."
    return "degraded" if troubled else "healthy" if busy else "idle", ""


def _feed(market: str, price: Price, now: float, stale_seconds: float) -> FeedStatus:
    bar_age = now - price.closed_at
    return FeedStatus(
        market=market,
        **price.model_dump(include={"exchange", "symbol", "bid", "ask", "problem"}),
        transport="websocket" if price.streaming else "polling",
        quote_age_seconds=None if price.quoted_at is None else now - price.quoted_at,
        bar_age_seconds=bar_age,
        stale=price.quote(now, stale_seconds) is None or bar_age > price.bar_seconds + stale_seconds,
    )


def _risk(account: str, risk: Risk, journal: Journal, now: float) -> RiskStatus:
    return RiskStatus(
        account=account,
        reading_age_seconds=None if risk.read_at is None else now - risk.read_at,
        blocks=[*journal.state().blocks.values()],
        **risk.model_dump(include=set(RiskStatus.model_fields)),
    )
