"""From an export of fills to a stored strategy."""

from collections.abc import Sequence
from typing import Any

from forven_core.config import Costs
from forven_core.errors import DataError
from forven_core.exchanges.fees import venue_costs
from forven_core.markets.reader import ExportedFill, read_fills
from forven_core.markets.reader.sources import Source
from forven_core.store import Store
from forven_core.strategies.archetypes.available import IMPRINT_ORIGIN
from forven_core.strategies.language import parse
from swarm.imprint.learning import Imprint, learn_rule

_SYMBOLS_SHOWN = 5


class StoredImprint(Imprint):
    id: str
    market: str
    generated: bool


def imprint(
    store: Store,
    fills: Source,
    market: str,
    *,
    symbol: str | None = None,
    costs: Costs | None = None,
    **options: Any,
) -> StoredImprint:
    """Learns a rule from a file or frame of fills, and stores it. `options` are those of `read_fills`.

    Sealed bars are read, but no profit is judged on them, so this is no look. The rule's `seen_until` keeps
    them from counting as evidence for it.
    """
    bars = store.markets.load(market)
    learned = learn_rule(_of_symbol(read_fills(fills, **options), symbol), bars)
    record = store.strategies.add(
        learned.source,
        parse(learned.source).version,
        [market],
        venue_costs(store, [market], costs),
        origin=IMPRINT_ORIGIN,
        seen_until=learned.seen_until,
    )
    # The same text may already have been learned from a longer export.
    figures = dict(learned) | {"seen_until": record.seen_until}
    return StoredImprint(**figures, id=record.id, market=market, generated=bars.generated)


def _of_symbol(fills: Sequence[ExportedFill], symbol: str | None) -> Sequence[ExportedFill]:
    held = sorted({fill.symbol for fill in fills})
    if symbol is None and len(held) <= 1:
        return fills
    if symbol not in held:
        shown = ", ".join(repr(each[:40]) for each in held[:_SYMBOLS_SHOWN])
        more = " and others" if len(held) > _SYMBOLS_SHOWN else ""
        wrong = "" if symbol is None else f", not {symbol[:40]!r}"
        raise DataError(f"The fills are of {shown}{more}{wrong}. Choose one with --symbol.")
    return [fill for fill in fills if fill.symbol == symbol]
