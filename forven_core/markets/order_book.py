"""The levels of a venue's order book, and what an order of a given size would get from them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

LEVELS = 100  # asked for on each side
_FEWEST_SHOWN = 20  # Hyperliquid's limit. A side with this many levels may have more.

Levels = Sequence[tuple[float, float]]  # a price and a quantity, best first


class OrderBook(NamedTuple):
    """Quantities are in units of the asset. A positive quantity buys, and a negative one sells."""

    bids: Levels
    asks: Levels

    @classmethod
    def from_ccxt(cls, book: Mapping[str, Any], contract_size: float | None) -> Self:
        size = contract_size or 1.0
        return cls(
            *(
                [
                    (price, size * amount)
                    for price, amount, *_ in book[side][:LEVELS]
                    if 0 < price * amount < math.inf
                ]
                for side in ("bids", "asks")
            )
        )

    def scaled(self, factor: float) -> "OrderBook":
        return OrderBook(*([(price, factor * size) for price, size in side] for side in self))

    def impact(self, quantity: float) -> float:
        """How much worse than the best price its mean fill is, as a share of that price.

        Beyond the last level, the book is taken to go on as thinly as it has so far.
        """
        levels, left, worse = self.asks if quantity > 0 else self.bids, abs(quantity), 0.0
        if not (levels and left):
            return 0.0
        best = levels[0][0]
        for price, size in levels:
            worse += min(left, size) * abs(price - best)
            if (left := left - size) <= 0:
                break
        else:
            worse += left * abs(price - best) * (1 + left / (abs(quantity) - left) / 2)
        return min(worse / abs(quantity) / best, 0.5)

    def walked(self, quote: tuple[float, float], quantity: float) -> tuple[float, float]:
        """The bid and ask, with the side that it takes worsened by its impact."""
        (bid, ask), impact = quote, self.impact(quantity)
        return (bid, ask * (1 + impact)) if quantity > 0 else (bid * (1 - impact), ask)

    def depth(self, side: int, limit: float) -> float:
        """How much can be bought (1) or sold (-1) at `limit` or better. Infinite if the levels shown end first."""
        levels = self.asks if side > 0 else self.bids
        within = [size for price, size in levels if side * (limit - price) >= 0]
        return math.inf if len(within) == len(levels) >= _FEWEST_SHOWN else math.fsum(within)
