"""Running sums of days and of trades, which take the same room at any length, and the reputation that they give."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from forven_core.clock import DAY_SECONDS
from forven_core.ranges import within

MAX_PROFIT_FACTOR = 100.0  # stands for "no losing trade", since JSON has no infinity
UNKNOWN = 0.5


class ReturnStats(NamedTuple):
    """Of daily returns. The variance is kept by Welford's method, and drawdown is marked at each day's end."""

    number: int = 0
    mean: float = 0.0
    squares: float = 0.0
    growth: float = 1.0
    peak: float = 1.0
    max_drawdown: float = 0.0

    def then(self, net_return: float) -> "ReturnStats":
        number, step, growth = self.number + 1, net_return - self.mean, self.growth * (1 + net_return)
        mean, peak = self.mean + step / number, max(self.peak, growth)
        squares = self.squares + step * (net_return - mean)
        return ReturnStats(number, mean, squares, growth, peak, max(self.max_drawdown, 1 - growth / peak))

    def sharpe(self, days_per_year: float) -> float:
        """0 while returns do not vary."""
        if self.squares <= 0:
            return 0.0
        return self.mean * math.sqrt(days_per_year * (self.number - 1) / self.squares)


class TradeStats(NamedTuple):
    """Of closed trades' net returns. Given a half-life, each is weighted by its age at `at`, in seconds."""

    at: float = 0.0
    trades: float = 0.0
    gains: float = 0.0
    losses: float = 0.0

    def then(self, net_return: float, at: float, half_life_days: float = math.inf) -> "TradeStats":
        held = self.faded(at, half_life_days)
        weight = _kept(held.at - at, half_life_days)  # below 1 for a report that comes late
        return TradeStats(
            held.at,
            held.trades + weight,
            held.gains + weight * max(net_return, 0),
            held.losses + weight * max(-net_return, 0),
        )

    def faded(self, now: float, half_life_days: float) -> "TradeStats":
        if not self.trades:
            return TradeStats(now)
        kept = _kept(max(now - self.at, 0), half_life_days)
        return TradeStats(max(self.at, now), self.trades * kept, self.gains * kept, self.losses * kept)

    @property
    def profit_factor(self) -> float:
        if not self.losses:
            return MAX_PROFIT_FACTOR if self.gains else 0.0
        return min(self.gains / self.losses, MAX_PROFIT_FACTOR)


def _kept(seconds: float, half_life_days: float) -> float:
    return math.pow(0.5, seconds / DAY_SECONDS / half_life_days)


class ReputationSystem:
    """A Beta posterior over how much of what an agent stakes comes back as gain.

    It starts from Beta(`prior`, `prior`), and forgets half of the evidence every `half_life_days`.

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
