"""Markets and universes whose truth is known."""

from forven_core.markets.generated.single import (
    FAMILIES,
    MAX_SHARPE,
    noise_market,
    planted_market,
    planted_rule,
)

__all__ = ["FAMILIES", "MAX_SHARPE", "noise_market", "planted_market", "planted_rule"]
