"""The field and the directives: fed by agents' steps, and steering their next ones."""

from collections.abc import Mapping, Sequence
from functools import cache

from forven_core.clock import DAY_SECONDS
from forven_core.config import HiveConfig
from forven_core.ranges import within
from forven_core.store import Store
from pheromone import steering
from pheromone.channels import Reading
from pheromone.scents import scents, weather
from swarm import directives, memory
from swarm.feed import Feed
from swarm.knowledge import check_text
from swarm.lead_lag import market_correlations
from swarm.records import AgentInfo
from swarm.rules import character
from swarm.steps import Step

_RELINK_SECONDS = 7 * DAY_SECONDS

Moves = Sequence[tuple[AgentInfo, Step]]


class Surroundings:
    def __init__(self, store: Store, config: HiveConfig, field: memory.KeptField) -> None:
        self._store, self._pheromones, self.field = store, config.pheromones, field
        self._directing = config.pheromones if config.directives is None else config.directives
        self.board = directives.DirectiveBoard()
        if state := store.control.get(memory.DIRECTIVES):
            self.board.restore(state)
        self._linked: tuple[int, list[str]] = (0, [])

    def readings(self) -> dict[str, Reading]:
        """Those that steer: none with pheromones off."""
        return self.field.snapshot() if self._pheromones else {}

    def entry_scale(self, agent: AgentInfo, market: str, readings: Mapping[str, Reading]) -> float:
        """From what was known before the bars that it is about to trade."""
        side, style = character(agent.cell)
        weight, since = agent.fitness * agent.summary.reputation, agent.summary.until or agent.born
        scale = steering.entry_scale(readings.get(market, Reading()), side, style, weight)
        if self._directing:
            scale *= directives.entry_scale(self.board.active(since, market), market, since, side, style)
        return scale

    def direct(self, directive: directives.Directive, now: int) -> None:
        self._store.markets.info(directive.market)
        check_text("The directive's reason", directive.reason)
        seconds = within("The directive's life in seconds", directive.expires_at - directive.issued_at, 1)
        self.board.post(timed := directive._replace(issued_at=now, expires_at=now + round(seconds)))
        self._publish([timed])

    def observe(self, moves: Moves, feed: Feed, names: list[str]) -> None:
        """Brings the field and the directives up to the latest bars of the markets named."""
        now, markets = feed.closed_at(names), [feed.markets[name] for name in names]
        if self._pheromones:
            links = None
            if now - self._linked[0] >= _RELINK_SECONDS or names != self._linked[1]:
                links, self._linked = market_correlations(markets, now), (now, names)
            self.field.update(now, links, _deposits(moves, feed))
        if self._directing:
            before = self.board.state()
            issued = self.board.update(markets, now)
            if self.board.state() != before:
                self._publish(issued)

    def _publish(self, issued: Sequence[directives.Directive]) -> None:
        with self._store.database.transaction():
            self._store.control.set(memory.DIRECTIVES, self.board.state())
            for reason, market in dict.fromkeys((each.reason, each.market) for each in issued):
                self._store.events.add("directive", reason, subject=market)


def _deposits(moves: Moves, feed: Feed) -> list[memory.Deposit]:
    """Weighted by fitness and reputation, and summed for each market and channel."""
    seen = cache(lambda name, until: weather(feed.markets[name].before(until)))
    totals: dict[tuple[str, str], float] = {}
    for agent, step in moves:
        weight = agent.fitness * step.reputation
        for name, until, bars, exposure, outcomes in step.traces:
            for channel, amount in scents(seen(name, until), bars, exposure, outcomes).items():
                totals[name, channel] = totals.get((name, channel), 0.0) + amount * weight
    return [(*place, amount) for place, amount in totals.items()]
