"""The parts of the swarm whose state outlives a process."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from forven_core.config import HiveConfig
from forven_core.store import Store
from forven_core.store.agents import SwarmEvent
from forven_core.store.roster import KILL_CHAIN
from pheromone.channels import Reading
from pheromone.field import PheromoneField
from swarm.risk.kill_chain import KillChain, Trip

FIELD, DIRECTIVES = "swarm.field", "swarm.directives"
TICKS, VACANCIES = "swarm.ticks", "swarm.vacancies"
_NEWS = ("agent_spawned", "agent_retired", "trip", "agent_fault")

Deposit = tuple[str, str, float]  # market, channel and weighted amount


class StoredField:
    """A field that saves each change before answering."""

    def __init__(self, state: Mapping[str, Any] | None, save: Callable[[dict[str, Any]], object]) -> None:
        self._field, self._save = PheromoneField(), save
        if state:
            self._field.restore(state)

    @classmethod
    def of(cls, store: Store) -> "StoredField":
        return cls(store.control.get(FIELD), lambda state: store.control.set(FIELD, state))

    def sense(self, market: str) -> Reading:
        return self._field.sense(market)

    def snapshot(self) -> dict[str, Reading]:
        return self._field.snapshot()

    def deposit(
        self, market: str, channel: str, amount: float, agent_fitness: float = 1.0, reputation: float = 1.0
    ) -> float:
        level = self._field.deposit(market, channel, amount, agent_fitness, reputation)
        self._save(self._field.state())
        return level

    def update(
        self, now: float, links: Mapping[tuple[str, str], float] | None, deposits: Iterable[Deposit]
    ) -> None:
        """Evaporates and spreads until `now`, then takes the deposits."""
        self._field.advance(now)
        if links is not None:
            self._field.link(links)
        for deposit in deposits:
            self._field.deposit(*deposit)
        self._save(self._field.state())


def news(store: Store, after: int = 0) -> list[SwarmEvent]:
    """Births, deaths, trips and faults, among the events whose id is above `after`."""
    return [
        SwarmEvent(time=int(at), kind=kind, agent=agent, message=text)
        for at, kind, agent, text in store.events.of_kinds(_NEWS, after)
    ]


def kill_chain(store: Store, config: HiveConfig) -> KillChain:
    """As stored now, since a person may reset it from another process."""
    chain = KillChain(
        config.max_portfolio_drawdown, config.max_portfolio_correlation, config.max_portfolio_concentration
    )
    if state := store.control.get(KILL_CHAIN):
        chain.restore(state)
    return chain


@contextmanager
def changing_kill_chain(store: Store, config: HiveConfig) -> Iterator[KillChain]:
    with store.database.transaction():
        chain = kill_chain(store, config)
        yield chain
        store.control.set(KILL_CHAIN, chain.state())


def reset_trips(store: Store, config: HiveConfig) -> list[Trip]:
    """A person's command. Gives the trips that it cleared; with none, the peak of equity stays where it is."""
    with changing_kill_chain(store, config) as chain:
        if cleared := chain.trips:
            chain.reset()
            store.events.add("trip_reset", "A person reset the kill chain.", data={"trips": len(cleared)})
        return cleared
