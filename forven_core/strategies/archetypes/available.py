"""What a workspace holds, as far as it decides an archetype's text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from forven_core.markets.instrument import Instrument
from forven_core.store import Stage

if TYPE_CHECKING:
    from forven_core.markets.bars import Market
    from forven_core.store import Store

IMPRINT_ORIGIN = "imprint"

# What a series measures is told from a word of its name.
IMPLIED = r"DVOL|IV|IMPLIED( VOL(ATILITY)?)?"
EQUITY_IMPLIED = rf"{IMPLIED}|VIX|VXN"
YIELD = r"DGS\d+(MO)?|US\d+Y|TNX|DFF|FEDFUNDS|SOFR|YIELDS?|RATES|CPI|INFLATION"
LIQUIDATIONS = r"LIQS?|LIQUIDATIONS?"
CARRY = r"CARRY|YIELD"
NEWS = r"NEWS|HEADLINES?"
EVENTS = rf"EARNINGS|{NEWS}"
OPEN_INTEREST = r"OI|OPEN ?INTEREST"


@dataclass(frozen=True)
class MarketTerms:
    name: str
    bar_seconds: int
    days_per_year: float = 365.0
    instrument: Instrument = Instrument.SPOT
    has_funding: bool = False
    is_universe: bool = False
    columns: tuple[str, ...] = ()  # a universe's members' further ones

    @classmethod
    def of(cls, market: Market) -> Self:
        funded = bool(market.funding and len(market.funding.time))
        return cls(market.name, market.bar_seconds, market.days_per_year, market.instrument, funded)

    @property
    def binary(self) -> bool:
        return self.instrument is Instrument.BINARY


@dataclass(frozen=True)
class Available:
    """`imprints` holds, for each market that has one, the text of its newest imprint."""

    markets: Mapping[str, MarketTerms] = field(default_factory=dict)
    series: Sequence[str] = ()
    calendars: Sequence[str] = ()
    imprints: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store, *, until: int | None = None) -> Self:
        """A replay gives its clock as `until`, which leaves out imprints that learned from later bars."""
        with store.database.snapshot():
            markets = {
                each.name: MarketTerms(
                    each.name,
                    each.bar_seconds,
                    each.days_per_year,
                    each.instrument,
                    each.funding_events > 0,
                    each.member_count > 0,
                    store.markets.columns(each.name) if each.member_count else (),
                )
                for each in store.markets.list()
            }
            ids = store.strategies.ids(set(Stage) - {Stage.ARCHIVED}, IMPRINT_ORIGIN)
            imprints = {
                market: record.source
                for record in map(store.strategies.get, ids)
                for market in record.markets
                if until is None or (record.seen_until or 0) < until
            }
            return cls(markets, store.series.names("values"), store.series.names("events"), imprints)


def measures(name: str, quantity: str) -> bool:
    return re.search(rf"\b({quantity})\b", _words(name)) is not None


def series_of(market: str, quantity: str, names: Iterable[str]) -> str | None:
    """The series of this quantity that names the market, or else one that names nothing: never another's."""
    asset, unnamed = _asset(_words(market)), None
    for name in sorted(names):
        if measures(name, quantity):
            about = _asset(re.sub(rf"\b({quantity}|\d+[MHDW])\b", "", _words(name)))
            if about == asset:
                return name
            if not about:
                unnamed = unnamed or name
    return unnamed


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.upper()))


def _asset(words: str) -> str:
    """BTC, of `BTC PERP` or `BTCUSDT`."""
    return re.sub(r"(?<=.)USD[TC]?$", "", next(iter(words.split()), ""))
