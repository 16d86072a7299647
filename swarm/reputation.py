"""Trust in each agent: a Beta posterior over how much of what it stakes comes back as gain."""

from collections.abc import Mapping
from typing import Any

from forven_core.ranges import within
from swarm.running_stats import TradeStats

UNKNOWN = 0.5


class ReputationSystem:
    """Starts from Beta(`prior`, `prior`), and forgets half of the evidence every `half_life_days`.

    Each outcome is one observation, and the observations are split between success and failure as gains are
    to losses. Counting wins instead would distrust a trend follower that is right one time in three.
    """

    def __init__(self, prior: float = 5.0, half_life_days: float = 90.0) -> None:
        self._prior = within("prior", prior, 1e-9)
        self._half_life = within("half_life_days", half_life_days, 1e-9)
        self._evidence: dict[str, TradeStats] = {}

    def record(self, agent: str, net_return: float, at: float) -> None:
        """Counts one closed trade, at its exit time in seconds."""
        net_return, at = within("net_return", net_return), within("at", at)
        self._evidence[agent] = self._evidence.get(agent, TradeStats()).then(net_return, at, self._half_life)

    def posterior(self, agent: str, now: float) -> tuple[float, float]:
        """The Beta distribution's two parameters."""
        _, outcomes, gains, losses = self._evidence.get(agent, TradeStats()).faded(now, self._half_life)
        share = gains / (gains + losses) if gains + losses else UNKNOWN
        return self._prior + outcomes * share, self._prior + outcomes * (1 - share)

    def score(self, agent: str, now: float) -> float:
        """The posterior mean: between 0 and 1, and 0.5 for a stranger."""
        successes, failures = self.posterior(agent, now)
        return successes / (successes + failures)

    def state(self) -> dict[str, Any]:
        return {agent: list(evidence) for agent, evidence in self._evidence.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._evidence = {agent: TradeStats(*evidence) for agent, evidence in state.items()}
