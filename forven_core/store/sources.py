"""Which exchange and symbol each stored market follows. The feed contacts nothing else."""

from collections.abc import Collection

from forven_core.clock import SimulatedClock
from forven_core.config.floor import FloorConfig, Source
from forven_core.markets.instrument import Instrument
from forven_core.store import Store


def remember_source(store: Store, market: str, source: Source) -> None:
    store.database.write("REPLACE INTO market_sources VALUES (?, ?)", market, source.model_dump_json())


def fetched_from(store: Store) -> dict[str, Source]:
    """By market, the source of its last fetch."""
    rows = store.database.rows("SELECT market, source FROM market_sources")
    return {name: Source.model_validate_json(text) for name, text in rows}


def sources(store: Store, config: FloorConfig) -> dict[str, Source]:
    """By market: its last fetch's, unless `floor.feeds` says otherwise. A generated market follows nothing,
    and nor does a straddle."""
    sql = "SELECT name, instrument FROM markets WHERE NOT generated AND instrument != ?"
    rows = store.database.rows(sql, Instrument.STRADDLE)
    fetched = fetched_from(store)
    known = {
        name: config.feeds.get(name, None if instrument == Instrument.BINARY else fetched.get(name))
        for name, instrument in rows
    }
    return {name: source for name, source in known.items() if source}


def has_venues(store: Store, markets: Collection[str]) -> bool:
    """False in a replay, and for generated markets. Neither has quotes, and neither can lead to a real order."""
    return not isinstance(store.clock, SimulatedClock) and store.markets.generated().isdisjoint(markets)
