"""Spawning as people ask for it. No cluster is started: a running hive takes the agent up from the store."""

from collections.abc import Sequence
from pathlib import Path

from forven_core.config import HiveConfig
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.roster import Roster
from forven_core.strategies.archetypes import NAMES
from forven_core.strategies.resolving import resolve_for_agent
from swarm.lifecycle.factory import AgentFactory


def spawn(
    store: Store,
    config: HiveConfig,
    what: str | Path,
    markets: Sequence[str] | None,
    capital: float | None,
    confirmation: str | None = None,
) -> AgentInfo:
    """`what` is an archetype, an agent to clone, a stored strategy's id, or a strategy's file or text."""
    factory = AgentFactory(store, config, confirmation=confirmation)
    if isinstance(what, str) and what in NAMES:
        return factory.from_archetype(what, markets or (), capital)
    if isinstance(what, str) and what in Roster(store):
        return factory.clone(what, markets, capital)
    rule, record = resolve_for_agent(what, store)
    if record:
        return factory.from_stored(record.id, markets, capital)
    return factory.from_rule(rule, markets or (), capital)
