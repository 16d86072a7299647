"""Stored markets, with all that a strategy reads attached."""

from collections.abc import Sequence
from dataclasses import replace

from forven_core.markets.bars import Market
from forven_core.store import Store
from forven_core.store.seals import Hedge
from forven_core.strategies.language import Strategy


def whole_markets(
    store: Store, names: Sequence[str], strategy: Strategy, until: int | None = None
) -> list[Market]:
    """A universe gives its members, less those with no bar by `until`.

    Without `until`, sealed bars are included: take a look before judging the strategy on them.
    """
    markets = [store.markets.load(name, until) for name in store.markets.members(names)]
    others = {name: store.markets.load(name, until) for name in sorted(strategy.others)}
    series = {name: store.series.load(name) for name in strategy.series}
    if until is not None:
        series = {name: each.before(until) for name, each in series.items()}
    return [
        replace(
            each, others={name: other for name, other in others.items() if name != each.name}, series=series
        )
        for each in [each for each in markets if len(each.bars)] or markets
    ]


def fingerprint(markets: Sequence[Market]) -> str:
    """Names the bars in looks and in evidence."""
    return " ".join(market.fingerprint() for market in markets)


def traded(names: Sequence[str], hedge: str | None) -> list[str]:
    """A hedge earns its own market's moves, so that market's seal and ledger hold for the strategy too."""
    return [*names, Hedge(hedge)] if hedge else list(names)


def open_markets(store: Store, names: Sequence[str], strategy: Strategy) -> list[Market]:
    """Every input cut at the seal of these markets and the hedge."""
    seal = store.markets.open_until(traded(names, strategy.hedge))
    return whole_markets(store, names, strategy, seal)
