"""The nine channels, and one market's levels of them. Imports no numpy, as the public API names these."""

from enum import StrEnum
from typing import NamedTuple, Self

from forven_core.errors import ForvenError


class PheromoneChannel(StrEnum):
    """Each value is the name of the channel's attribute on a `Reading`."""

    Bullish = "bullish"
    Bearish = "bearish"
    Volatility = "volatility"
    Liquidity = "liquidity"
    Opportunity = "opportunity"
    Toxicity = "toxicity"
    Crowding = "crowding"
    RegimeTrend = "regime_trend"
    RegimeMR = "regime_mr"

    @classmethod
    def named(cls, name: str) -> Self:
        try:
            return cls(name)
        except ValueError:
            raise ForvenError(
                f"No pheromone channel is called {name!r}. Use one of {', '.join(cls)}."
            ) from None


class Reading(NamedTuple):
    """Levels are never negative. About 1 is what one ordinary agent keeps up by signalling all the time."""

    bullish: float = 0.0
    bearish: float = 0.0
    volatility: float = 0.0
    liquidity: float = 0.0
    opportunity: float = 0.0
    toxicity: float = 0.0
    crowding: float = 0.0
    regime_trend: float = 0.0
    regime_mr: float = 0.0


# Positions and storms pass in a day or two; what closed trades say of a market lasts longer.
HALF_LIFE_HOURS = {
    PheromoneChannel.Bullish: 24.0,
    PheromoneChannel.Bearish: 24.0,
    PheromoneChannel.Volatility: 24.0,
    PheromoneChannel.Liquidity: 48.0,
    PheromoneChannel.Opportunity: 240.0,
    PheromoneChannel.Toxicity: 240.0,
    PheromoneChannel.Crowding: 24.0,
    PheromoneChannel.RegimeTrend: 120.0,
    PheromoneChannel.RegimeMR: 120.0,
}
