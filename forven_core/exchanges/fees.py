"""What a market's venue charges, where that is known."""

from collections.abc import Sequence

from forven_core.config import Costs
from forven_core.config.floor import Source
from forven_core.store import Store
from forven_core.store.sources import fetched_from

# Each venue's published taker fee at its lowest tier, by exchange and whether the market is a perpetual.
_TAKER_BPS = {
    ("binance", False): 10.0,
    ("binance", True): 5.0,
    ("binanceusdm", True): 5.0,
    ("hyperliquid", False): 7.0,
    ("hyperliquid", True): 4.5,
}
_KALSHI = Costs(fee_bps=0, binary_fee_bps=700)


def taker_bps(source: Source) -> float | None:
    published = _TAKER_BPS.get((source.exchange, ":" in source.symbol))
    return published if source.fee_bps is None else source.fee_bps


def venue_costs(store: Store, markets: Sequence[str], given: Costs | None = None) -> Costs:
    """The costs of trading these markets: those set in `given`, and otherwise the dearest of their venues'."""
    chosen = given.model_dump(exclude_unset=True) if given else {}
    if chosen.keys() & {"fee_bps", "binary_fee_bps"}:
        return Costs(**chosen)
    known = fetched_from(store)
    universes = set(store.markets.universes())
    members = store.markets.members([name for name in markets if name in universes])
    venues = [known.get(name) for name in (*markets, *members) if name not in universes]
    each = [_costs_at(source) for source in venues] or [Costs()]
    fees = {name: max(getattr(costs, name) for costs in each) for name in ("fee_bps", "binary_fee_bps")}
    return Costs(**fees, **chosen)


def _costs_at(source: Source | None) -> Costs:
    if source and source.exchange == "kalshi":
        return _KALSHI
    fee_bps = taker_bps(source) if source else None
    return Costs() if fee_bps is None else Costs(fee_bps=fee_bps)
