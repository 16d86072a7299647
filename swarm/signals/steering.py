"""The field and the directives: fed by agents' steps, and steering their next ones."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from evolution.archive import labels
from forven_core.clock import DAY_SECONDS
from forven_core.config import HiveConfig
from forven_core.ranges import within
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Trace
from forven_core.store.findings import check_text
from pheromone import steering
from pheromone.channels import Reading
from pheromone.deposits import conditions, deposit_amounts
from swarm import memory
from swarm.execution.steps import Feed
from swarm.signals import directives
from swarm.signals.lead_lag import market_correlations

_RELINK_SECONDS = 7 * DAY_SECONDS


class WeightedTrace(NamedTuple):
    weight: float  # the agent's fitness times its reputation
    trace: Trace


class Signals:
    def __init__(self, store: Store, config: HiveConfig, field: memory.StoredField) -> None:
        self._store, self._pheromones, self.field = store, config.pheromones, field
        self._directing = config.pheromones if config.directives is None else config.directives
        self._linked: tuple[int, list[str]] = (0, [])

    @property
    def board(self) -> directives.DirectiveBoard:
        """As stored now, since the coordinator writes it and the executor reads it."""
        return stored_board(self._store)

    def readings(self) -> dict[str, Reading]:
        """Those that steer: none with pheromones off."""
        return self.field.snapshot() if self._pheromones else {}

    def entry_scales(self) -> Callable[[AgentInfo, str], float]:
        """Gives how much of an entry an agent may take in a market, by what is known before the bars in hand."""
        readings, board = self.readings(), self.board if self._directing else None

        def entry_scale(agent: AgentInfo, market: str) -> float:
            side, style = character(agent.cell)
            weight, since = agent.fitness * agent.summary.reputation, agent.summary.until or agent.born
            scale = steering.entry_scale(readings.get(market, Reading()), side, style, weight)
            if board:
                scale *= directives.entry_scale(board.active(since, market), market, since, side, style)
            return scale

        return entry_scale

    def direct(self, directive: directives.Directive, now: int) -> None:
        self._store.markets.info(directive.market)
        check_text("The directive's reason", directive.reason)
        seconds = within("The directive's life in seconds", directive.expires_at - directive.issued_at, 1)
        board = self.board
        board.post(timed := directive._replace(issued_at=now, expires_at=now + round(seconds)))
        self._publish(board, [timed])

    def observe(self, moves: Sequence[WeightedTrace], feed: Feed) -> None:
        """Brings the field and the directives up to the latest bars of the feed's markets."""
        names, markets = list(feed.markets), list(feed.markets.values())
        now = feed.closed_at(names)
        if self._pheromones:
            links = None
            if now - self._linked[0] >= _RELINK_SECONDS or names != self._linked[1]:
                links, self._linked = market_correlations(markets, now), (now, names)
            self.field.update(now, links, _deposits(moves, feed))
        if self._directing:
            board = self.board
            before, issued = board.state(), board.update(markets, now)
            if board.state() != before:
                self._publish(board, issued)

    def _publish(self, board: directives.DirectiveBoard, issued: Sequence[directives.Directive]) -> None:
        with self._store.database.transaction():
            self._store.control.set(memory.DIRECTIVES, board.state())
            for reason, market in dict.fromkeys((each.reason, each.market) for each in issued):
                self._store.events.add("directive", reason, subject=market)


def stored_board(store: Store) -> directives.DirectiveBoard:
    board = directives.DirectiveBoard()
    if state := store.control.get(memory.DIRECTIVES):
        board.restore(state)
    return board


def _deposits(moves: Sequence[WeightedTrace], feed: Feed) -> list[memory.Deposit]:
    """Weighted by fitness and reputation, and summed for each market and channel."""
    seen = cache(lambda name, until: conditions(feed.markets[name].before(until)))
    totals: dict[tuple[str, str], float] = {}
    for weight, (name, until, bars, exposure, outcomes) in moves:
        for channel, amount in deposit_amounts(seen(name, until), bars, exposure, outcomes).items():
            totals[name, channel] = totals.get((name, channel), 0.0) + amount * weight
    return [(*place, amount) for place, amount in totals.items()]


@cache
def character(cell: int | None) -> tuple[str, str]:
    """The side and the style of a behaviour's cell in the archive."""
    behaviour = {} if cell is None else labels(cell)
    return behaviour.get("direction", "both"), behaviour.get("style", "mixed")
