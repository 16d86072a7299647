"""The rule that an agent runs, and its character."""

from functools import cache, lru_cache
from typing import NamedTuple

from evolution.archive import labels
from forven_core.config import Costs
from forven_core.errors import ForvenError
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.strategies.language import Strategy, parse

_KEPT = 4096


class Rule(NamedTuple):
    strategy: Strategy
    costs: Costs


class Rules:
    def __init__(self, store: Store) -> None:
        @lru_cache(_KEPT)
        def read(strategy_id: str) -> Rule:
            record = store.strategies.get(strategy_id)
            return Rule(parse(record.source), record.costs)

        self._read = read

    def of(self, agent: AgentInfo) -> Rule:
        return self._read(rule_id(agent))


def rule_id(agent: AgentInfo) -> str:
    if agent.strategy_id is None:
        raise ForvenError(f"Agent {agent.id} has no rule yet. {agent.needs}")
    return agent.strategy_id


@cache
def character(cell: int | None) -> tuple[str, str]:
    """The side and the style of a behaviour's cell in the archive."""
    behaviour = {} if cell is None else labels(cell)
    return behaviour.get("direction", "both"), behaviour.get("style", "mixed")
