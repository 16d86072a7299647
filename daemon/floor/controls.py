"""A person's controls on one strategy: archive it, revoke its live grant, or change its ceiling.

Each stores the decision first, so that no entry passes it, and then brings the venue into line. None needs Ray or a
running floor, and each can be repeated until nothing remains.
"""

import time
from decimal import Decimal

from pydantic import Field

from daemon.floor.gateway.book import Book, Ledger, total
from daemon.floor.gateway.instrument import exact
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import ZERO
from daemon.floor.records import CEILING_LOWERED, Snapshot
from forven_core import promotion
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentInfo
from forven_core.store.roster import Roster

_TRIES, _PAUSE_SECONDS = 5, 1.0


class StrategyChange(Model):
    strategy_id: str
    stage: Stage
    venue: str | None = Field(description="Of its grant, if it still has one, as is the ceiling.")
    ceiling: float | None
    retired: list[str] = Field(description="The agents that this retired.")
    remaining: list[str] = Field(description="What is not closed or cut yet, and why.")


def archive(store: Store, config: HiveConfig, strategy_id: str, reason: str = "") -> StrategyChange:
    """Ends its requests and its grant, closes its live positions and retires its agents. It is final."""
    from swarm.coordinator import SwarmCoordinator

    reason = f"A person archived it. {reason}".rstrip()
    store.strategies.move(strategy_id, Stage.ARCHIVED, reason)
    remaining, agents = _enforce_grant(store, config, strategy_id), _agents(store, strategy_id)
    for agent in agents:
        try:
            SwarmCoordinator(store, config).retire(agent.id, "Its strategy was archived.")
        except ForvenError as error:
            if Roster(store).get(agent.id).retired is None:  # a running hive may have been quicker
                remaining.append(f"{agent.id} has not retired. {error}")
    retired = [each.id for each in agents if Roster(store).get(each.id).retired is not None]
    return _change(store, strategy_id, remaining, retired)


def revoke(store: Store, config: HiveConfig, strategy_id: str, reason: str = "") -> StrategyChange:
    """Ends its live grant and closes its live positions. It goes back to shadow."""
    with store.database.transaction():
        promotion.revoke(store, strategy_id, reason)
        _tell_agents(store, config, strategy_id)
    return _change(store, strategy_id, _enforce_grant(store, config, strategy_id))


def set_ceiling(
    store: Store, config: HiveConfig, strategy_id: str, ceiling: float, confirmation: str | None = None
) -> StrategyChange:
    """A lower ceiling cuts live positions that are worth more. A higher one takes the words GO LIVE."""
    with store.database.transaction():
        raised = (
            promotion.set_ceiling(store, strategy_id, ceiling, confirmation, config.floor).ceiling < ceiling
        )
        for agent in _agents(store, strategy_id):
            if raised and agent.stage is Stage.LIVE_GRADUATED:  # so that fixed weights restore its stake too
                Roster(store).update(agent.id, part_funded=True)
        _tell_agents(store, config, strategy_id)
    return _change(store, strategy_id, [] if raised else _enforce_grant(store, config, strategy_id))


def live_positions(store: Store, strategy_id: str) -> list[tuple[str, Book, Ledger]]:
    """The account, book and ledger of each position that it holds or is about to. Reading them takes no keys."""
    return [
        (name, book, ledger)
        for name, journal in Journal.of_all(store).items()
        for book, ledger in _ledgers(journal.books(), strategy_id)
    ]


def _agents(store: Store, strategy_id: str) -> list[AgentInfo]:
    return [each for each in Roster(store).agents() if each.strategy_id == strategy_id]


def _tell_agents(store: Store, config: HiveConfig, strategy_id: str) -> None:
    from swarm.lifecycle.selection import AgentSelection

    AgentSelection(store, config).follow_stages(_agents(store, strategy_id))


def _change(
    store: Store, strategy_id: str, remaining: list[str], retired: list[str] | None = None
) -> StrategyChange:
    if remaining:
        store.events.add(
            "floor.flatten", f"Not closed or cut yet: {' '.join(remaining)}", subject=strategy_id
        )
    venue, ceiling = store.approvals.live_grant(strategy_id) or (None, None)
    return StrategyChange(
        strategy_id=strategy_id,
        stage=store.strategies.get(strategy_id).stage,
        venue=venue,
        ceiling=ceiling,
        retired=retired or [],
        remaining=remaining,
    )


def _enforce_grant(store: Store, config: HiveConfig, strategy_id: str) -> list[str]:
    """Gives what remains. With no keys in this process it waits a moment for the running floor, if there is one."""
    remaining = []
    for name, journal in Journal.of_all(store).items():
        if symbols := {book.symbol for book, _ in _ledgers(journal.books(), strategy_id)}:
            remaining += _enforce_on(store, config, strategy_id, name, journal, symbols)
    return remaining


def _enforce_on(
    store: Store, config: HiveConfig, strategy_id: str, name: str, journal: Journal, symbols: set[str]
) -> list[str]:
    from daemon.floor.gateway.convergence import unfinished
    from daemon.floor.gateway.gateway import Gateway

    gateway, no_gateway = None, ""
    try:
        gateway = Gateway(store, journal.configured(config.floor), name)
    except ForvenError as error:
        no_gateway = f" The floor will send it when it runs, since it cannot be sent from here. {error}"
    for tries_left in reversed(range(_TRIES)):
        grant, cut = store.approvals.live_grant(strategy_id), False
        if gateway and grant:
            gateway.account()  # for the venue's present prices
        with journal.locked():
            books = journal.books()
            if grant and grant.venue == name:
                cut = _cut(
                    _ledgers(books, strategy_id), exact(grant.ceiling), config.floor.entry_slippage_bps
                )
            else:
                for _, ledger in _ledgers(books, strategy_id):
                    ledger.close("revoked")
            journal.save(*books.values())
        if gateway:
            gateway.work()
        books = journal.books()
        left = {symbol: reason for symbol in sorted(symbols) if (reason := unfinished(books[symbol]))}
        # A cut is checked once more, since a target that the floor had already planned may have undone it.
        if not ((left or cut) and tries_left and (gateway or Snapshot.read(store).pid)):
            break
        if left:
            time.sleep(_PAUSE_SECONDS)
    return [f"{name} {symbol}: {reason}{no_gateway}" for symbol, reason in left.items()]


def _cut(ledgers: list[tuple[Book, Ledger]], ceiling: Decimal, slippage_bps: float) -> bool:
    """Cuts each by the same share, to the size of a new entry under this ceiling. False if they fit already."""
    value = total(abs(ledger.goal) * book.price for book, ledger in ledgers)
    if value <= ceiling:
        return False
    share = ceiling / value / (1 + exact(slippage_bps) / 10_000)
    for book, ledger in ledgers:
        goal = book.instrument.floor(ledger.goal * share)
        closable = book.instrument.tradable(goal, min(ledger.stop or book.price, book.price))
        ledger.goal, ledger.stated, ledger.refusal = goal if closable else ZERO, None, CEILING_LOWERED
    return True


def _ledgers(books: dict[str, Book], strategy_id: str) -> list[tuple[Book, Ledger]]:
    return [
        (book, ledger)
        for book in books.values()
        for agent, ledger in book.ledgers.items()
        if ledger.strategy_id == strategy_id
        and (ledger.position or ledger.goal or (book.order and agent in book.order.shares))
    ]
