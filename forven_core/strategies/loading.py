"""Stored markets, with all that a strategy reads attached."""

from collections.abc import Sequence

from forven_core.markets.bars import Market
from forven_core.store import Store
from forven_core.strategies.language import Strategy


def whole_markets(store: Store, names: Sequence[str], strategy: Strategy) -> list[Market]:
    """Sealed bars included: cut them at the seal, or take a look, before judging the strategy on them."""
    return [
        store.markets.with_inputs(
            store.markets.load(name), sorted(set(strategy.others) - {name}), strategy.series
        )
        for name in names
    ]


def earliest_seal(store: Store, names: Sequence[str]) -> int:
    return min(store.markets.info(name).sealed_from for name in names)


def open_markets(store: Store, names: Sequence[str], strategy: Strategy) -> list[Market]:
    """Every input cut at the earliest of these markets' seals, which this does not fix."""
    seal = store.markets.open_until(names)
    return [market.before(seal) for market in whole_markets(store, names, strategy)]
