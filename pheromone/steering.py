"""What a reading changes: how much of an entry is taken, and where research and new agents go.

Sides are "long", "short" or "both", and styles "trend", "reversal" or "mixed", as the archive labels them.
"""

import math

from forven_core.errors import ForvenError
from pheromone.channels import Reading

SKIP_BELOW = 0.2
HEAVIEST_AGENT = 2.0  # fitness is under 2, and reputation under 1
_SIDES = {"long": 1, "short": -1, "both": 0}
_STYLES = {"trend": 1, "reversal": -1, "mixed": 0}


def deterrents(
    reading: Reading, side: str = "both", style: str = "mixed", own_weight: float = HEAVIEST_AGENT
) -> dict[str, float]:
    """The share of an entry that each cause takes away, for the causes that take any.

    `own_weight` is the agent's fitness times its reputation. Its own crowding never builds up past that, so
    only crowding beyond it deters.
    """
    against_side = _sign("side", side, _SIDES) * (reading.bearish - reading.bullish)
    against_style = _sign("style", style, _STYLES) * (reading.regime_mr - reading.regime_trend)
    shares = {
        "toxicity": 0.9 * _saturated((reading.toxicity - reading.opportunity) / (1 + reading.opportunity)),
        "crowding": 0.5 * _saturated((reading.crowding - own_weight) / 2),
        "volatility": 0.5 * _saturated(reading.volatility / (1 + reading.liquidity)),
        "sentiment": 0.3 * _saturated(against_side),
        "regime": 0.5 * _saturated(against_style),
    }
    # A trace never evaporates entirely, and should not mark every later entry as shrunk.
    return {cause: share for cause, share in shares.items() if share >= 0.01}


def entry_scale(
    reading: Reading, side: str = "both", style: str = "mixed", own_weight: float = HEAVIEST_AGENT
) -> float:
    """From 0 (skip the entry) to 1 (take it as the strategy sized it). An empty field gives 1."""
    scale = math.prod(
        (1 - share for share in deterrents(reading, side, style, own_weight).values()), start=1.0
    )
    return scale if scale >= SKIP_BELOW else 0.0


def attraction(reading: Reading, style: str = "mixed", side: str = "both") -> float:
    """A market's weight when choosing where to research or spawn: above 0, and 1 for an empty field."""
    pull = (
        _saturated(reading.opportunity)
        - _saturated(reading.toxicity)
        - _saturated(reading.crowding)
        + 0.25 * (_saturated(reading.liquidity) - _saturated(reading.volatility))
        + 0.5 * _sign("style", style, _STYLES) * math.tanh(reading.regime_trend - reading.regime_mr)
        + 0.25 * _sign("side", side, _SIDES) * math.tanh(reading.bullish - reading.bearish)
    )
    return math.exp(pull)


def _saturated(level: float) -> float:
    return level / (1 + level) if level > 0 else 0.0


def _sign(kind: str, name: str, signs: dict[str, int]) -> int:
    if name not in signs:
        raise ForvenError(f"The {kind} is {name!r}. Use one of {', '.join(signs)}.")
    return signs[name]
