"""How the hive's capital is shared out. What nobody has earned stays idle."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import Floats
from forven_core.ranges import within
from swarm.execution.running_stats import UNKNOWN
from swarm.lifecycle.fitness import NEUTRAL

LOSING_FITNESS = 0.7
FULL_FITNESS = 1.6
_PROBATION_SHARE = 0.02  # of the total
_DEAD_BAND = 0.2  # a change smaller than this share of the amount is not made
PRIOR_DAYS = 365  # at which a record moves capital half as far as its fitness would
_TOKEN = 0.25  # of the probation stake: a loser keeps this much, so that its record goes on
_ROUNDING = 1e-12  # kept back, so that no order of adding the amounts up passes the total


class Claim(NamedTuple):
    fitness: float = NEUTRAL
    reputation: float = UNKNOWN
    capital: float = 0.0  # what it has now
    stake: float | None = None  # what the operator gave it, which stands in for the probation stake
    ceiling: float | None = None  # a limit of its own, such as a live approval's
    committed: float = 0.0  # what its open trade keeps, whatever it is given
    large_stake: float = 0.0  # a portfolio's, which may be above the cap for one agent and then replaces it
    days: float = math.inf  # of its record


class Allocator:
    """`max_share` is a fraction of the total."""

    def __init__(self, max_share: float = 0.15, equal_weights: bool = False) -> None:
        self._max_share = within("max_share", max_share, 0, 1)
        self._equal_weights = equal_weights

    def probation(self, total: float) -> float:
        """The stake of an agent with no record."""
        return total * min(_PROBATION_SHARE, self._max_share)

    def allocate(self, claims: Mapping[str, Claim], total: float) -> dict[str, float]:
        """Each agent's capital: never more than its cap, and together never more than `total`.

        Money that is cut from an agent goes to no other until its open trade has let go of it.
        """
        total = within("total capital", total, 0)
        if not claims:
            return {}
        held, caps, wanted = np.array([self._terms(name, claim, total) for name, claim in claims.items()]).T
        targets = _fitted(wanted, caps, total * (1 - _ROUNDING))
        stays = (np.abs(targets - held) <= _DEAD_BAND * np.maximum(targets, held)) & (held <= caps)
        amounts = np.where(stays, held, targets)
        if amounts.sum() > total * (1 - _ROUNDING / 2) and not (stays.all() and sum(held.tolist()) <= total):
            amounts = targets
        committed = np.array([claim.committed for claim in claims.values()])
        if (committed > amounts).any():
            amounts = _affordable(amounts, np.maximum(np.minimum(amounts, held), committed), total)
        return dict(zip(claims, amounts.tolist(), strict=True))

    def hold(self, claims: Mapping[str, Claim], total: float) -> dict[str, float]:
        """Each keeps its capital. A claim with a stake is topped up to it, from what open trades leave."""
        caps = [(each, self._cap(each, total)) for each in claims.values()]
        held = np.array([min(each.capital, cap) for each, cap in caps], float)
        # Only a change of settings can put fixed amounts over the limits.
        if (spent := sum(held.tolist())) > total:
            held *= total / spent * (1 - _ROUNDING)
        owed = [
            min(each.stake or 0, cap, cap if each.ceiling is None else each.ceiling) for each, cap in caps
        ]
        tied = np.maximum(held, [each.committed for each in claims.values()])
        amounts = _affordable(np.maximum(held, owed), tied, total)
        # What a claim's own open trade holds is a rise too, if its capital has been cut since.
        return dict(zip(claims, _affordable(amounts, held, total).tolist(), strict=True))

    def _cap(self, claim: Claim, total: float) -> float:
        return max(total * self._max_share, min(claim.large_stake, total))

    def _terms(self, name: str, claim: Claim, total: float) -> tuple[float, float, float]:
        """What it holds, its cap, and what it has earned before any cap."""
        held = within(f"The capital of {name}", claim.capital, 0)
        full = cap = self._cap(claim, total)
        if claim.ceiling is not None:
            cap = min(cap, within(f"The ceiling of {name}", claim.ceiling, 0))
        if self._equal_weights:
            return held, cap, full
        stake = self.probation(total)
        if claim.stake is not None:
            stake = min(within(f"The stake of {name}", claim.stake, 0), full)
        token = min(_TOKEN * self.probation(total), stake)
        fitness = within(f"The fitness of {name}", claim.fitness)
        if fitness >= NEUTRAL:
            earned = stake + (full - stake) * (fitness - NEUTRAL) / (FULL_FITNESS - NEUTRAL)
        else:
            earned = stake * (fitness - LOSING_FITNESS) / (NEUTRAL - LOSING_FITNESS)
        trust = within(f"The reputation of {name}", claim.reputation, 0, 1) / UNKNOWN
        # A month's Sharpe ratio has a standard error of 3.5, so a short record stays near its stake.
        doubt = PRIOR_DAYS / (claim.days + PRIOR_DAYS)
        earned = min(max(earned * trust, token), full)
        return held, cap, earned + doubt * (stake - earned)


def _affordable(amounts: Floats, tied: Floats, total: float) -> Floats:
    """Rises above what is `tied` already share what is left of the total."""
    rises, spare = np.maximum(amounts - tied, 0), total * (1 - _ROUNDING) - tied.sum()
    if rises.sum() <= max(spare, 0):
        return amounts
    share = spare / rises.sum() if spare > total * _ROUNDING else 0.0
    return np.where(rises > 0, tied + share * rises, amounts)


def _fitted(wanted: Floats, caps: Floats, budget: float) -> Floats:
    """Capped amounts, after scaling every want down by the least that fits the budget."""
    if np.minimum(wanted, caps).sum() <= budget:
        return np.minimum(wanted, caps)
    fits, overflows = 0.0, 1.0
    for _ in range(50):
        scale = (fits + overflows) / 2
        if np.minimum(scale * wanted, caps).sum() <= budget:
            fits = scale
        else:
            overflows = scale
    return np.minimum(fits * wanted, caps)
