"""Stored markets, with all that a strategy reads attached."""

from collections.abc import Sequence

from forven_core.markets.bars import Market
from forven_core.store import Store
from forven_core.strategies.language import Strategy


def whole_markets(
    store: Store, names: Sequence[str], strategy: Strategy, until: int | None = None
) -> list[Market]:
    """Without `until`, sealed bars are included: take a look before judging the strategy on them."""
    return [
        store.markets.with_inputs(
            store.markets.load(name, until), sorted(set(strategy.others) - {name}), strategy.series, until
        )
        for name in names
    ]


def fingerprint(markets: Sequence[Market]) -> str:
    """Names the bars in looks and in evidence."""
    return " ".join(market.fingerprint() for market in markets)


def traded(names: Sequence[str], hedge: str | None) -> list[str]:
    """A hedge earns its own market's moves, so that market's seal and ledger hold for the strategy too."""
    return [*names, hedge] if hedge else list(names)


def earliest_seal(store: Store, names: Sequence[str]) -> int:
    return min(store.markets.info(name).sealed_from for name in names)


def open_markets(store: Store, names: Sequence[str], strategy: Strategy) -> list[Market]:
    """Every input cut at the earliest seal of these markets and the hedge, which this does not fix."""
    return whole_markets(store, names, strategy, store.markets.open_until(traded(names, strategy.hedge)))
