"""Chooses an archetype's text from the data on hand, or says what is lacking."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import timeframe_label
from forven_core.strategies.archetypes import texts
from forven_core.strategies.archetypes.available import (
    CARRY,
    EQUITY_IMPLIED,
    EVENTS,
    IMPLIED,
    LIQUIDATIONS,
    NEWS,
    OPEN_INTEREST,
    YIELD,
    Available,
    MarketTerms,
    measures,
    series_of,
)

if TYPE_CHECKING:
    from forven_core.markets.bars import Market


@dataclass(frozen=True)
class Template:
    """Exactly one is set: the strategy's text, or a line on what data it lacks and how to add that."""

    source: str | None = None
    needs: str | None = None


_NO_UNIVERSE = Template(
    needs="It needs a universe that is not of binary markets. Import a file of several markets with "
    "`forven data import FILE --name NAME`."
)


@dataclass(frozen=True)
class _Request:
    market: MarketTerms
    second: MarketTerms | None
    available: Available
    series: str | None

    def own_series(self, quantity: str) -> str | None:
        return self.series or series_of(self.market.name, quantity, self.available.series)


def archetype(
    name: str, markets: Sequence[str | Market], available: Available, *, series: str | None = None
) -> Template:
    """The archetype for the first of `markets`, each a name in `available` or a market itself.

    Only arbitrage uses the second. `series` names the series or calendar to read, in place of a guess.
    """
    if name not in _BUILDERS:
        hint = did_you_mean(name[:100], NAMES) or f" Choose from {', '.join(NAMES)}."
        raise NotFoundError(f"There is no archetype {name[:100]!r}.{hint}")
    terms = [_terms(each, available) for each in ([markets] if isinstance(markets, str) else markets)]
    if not terms:
        raise ForvenError(f"No market was named for {name}. Give at least one.")
    if series is not None:
        if name not in _IMPORT_FLAGS:
            raise ForvenError(f"{name} reads no series, and {series[:100]!r} was given. Leave it out.")
        flag = _IMPORT_FLAGS[name]
        held, kind = (available.calendars, "calendar") if flag == "--events" else (available.series, "series")
        if series not in held and not (name == "event_driven" and series in available.series):
            return _lacks(f"the {kind} {series[:100]!r}", series[:100], flag)
    second = next((each for each in terms if each.name != terms[0].name), None)
    return _BUILDERS[name](_Request(terms[0], second, available, series))


def _terms(market: str | Market, available: Available) -> MarketTerms:
    if not isinstance(market, str):
        return MarketTerms.of(market)
    if market not in available.markets:
        raise NotFoundError(
            f"There is no market {market[:100]!r}.{did_you_mean(market[:100], available.markets)} "
            "Add it with `forven data import FILE --name NAME`."
        )
    return available.markets[market]


def _lacks(what: str, name: str, flags: str) -> Template:
    return Template(
        needs=f"It needs {what}. Add it with `forven data import FILE --name {shlex.quote(name)} {flags}`."
    )


def _momentum(request: _Request) -> Template:
    market = request.market
    return Template(texts.trend(market) if _takes_weights(market) else texts.momentum(market))


def _carry(request: _Request) -> Template:
    market = request.market
    if not _takes_weights(market):
        return _NO_UNIVERSE
    if column := next((each for each in market.columns if measures(each, CARRY)), None):
        return Template(texts.carry(market, column))
    if market.has_funding:
        return Template(texts.funding_carry(market))
    return Template(
        needs=f"It needs the members' funding, or a column named carry. Import {market.name} again with one."
    )


def _cross_sectional(request: _Request) -> Template:
    return Template(texts.cross_sectional(request.market)) if _takes_weights(request.market) else _NO_UNIVERSE


def _takes_weights(market: MarketTerms) -> bool:
    return market.is_universe and not market.binary


def _arbitrage(request: _Request) -> Template:
    market, second = request.market, request.second
    if second and (second.bar_seconds, second.binary) == (market.bar_seconds, market.binary):
        return Template(texts.arbitrage(market, second.name))
    return Template(
        needs=f"It needs a second market to hedge in: like {market.name}, with "
        f"{timeframe_label(market.bar_seconds)} bars and {'' if market.binary else 'not '}binary. "
        "Add one with `forven data import FILE --name NAME`, and name both markets."
    )


def _volatility(request: _Request) -> Template:
    market = request.market
    if market.instrument.is_straddle:
        if request.series:
            raise ForvenError(f"{market.name} has its own implied volatility. Leave out the series.")
        return Template(texts.calendar_spread() if market.is_universe else texts.straddle(market))
    implied = request.own_series(EQUITY_IMPLIED if market.instrument is Instrument.EQUITY else IMPLIED)
    # An asset's implied volatility says nothing of a chance that is named after it.
    if implied and (request.series or not market.binary):
        return Template(texts.volatility_premium(market, implied))
    return Template(texts.volatility_squeeze(market))


def _event_driven(request: _Request) -> Template:
    market, calendars = request.market, request.available.calendars
    chosen = request.series or series_of(market.name, EVENTS, calendars) or min(calendars, default=None)
    if chosen and chosen in calendars:
        return Template(texts.event_driven(market, chosen))
    if counts := request.own_series(NEWS):
        return Template(texts.news_surge(market, counts))
    return _lacks("a calendar of announcements", "EVENTS", "--events")


def _macro(request: _Request) -> Template:
    rates = (name for name in request.available.series if measures(name, YIELD))
    if rate := request.series or min((name for name in rates if not measures(name, "FUNDING")), default=None):
        return Template(texts.macro(request.market, rate))
    return _lacks("a series of yields, rates or inflation", "YIELD", "--series")


def _copy(request: _Request) -> Template:
    market = request.market.name
    if source := request.available.imprints.get(market):
        return Template(source)
    return Template(
        needs=f"It needs an imprint of your trades in {market}. "
        f"Learn one with `forven imprint FILE --market {shlex.quote(market)}`."
    )


def _liquidation(request: _Request) -> Template:
    market = request.market
    if name := request.own_series(LIQUIDATIONS) or request.own_series(OPEN_INTEREST):
        is_level = measures(name, OPEN_INTEREST)
        text = texts.liquidation_by_open_interest if is_level else texts.liquidation_by_volume
        return Template(text(market, name))
    if market.has_funding:
        return Template(texts.liquidation_by_funding(market))
    return _lacks(
        f"a series of liquidations, or one of open interest named {market.name}-OI",
        f"{market.name}-LIQUIDATIONS",
        f"--series --sum {timeframe_label(market.bar_seconds)}",
    )


_BUILDERS: dict[str, Callable[[_Request], Template]] = {
    "momentum": _momentum,
    "mean_reversion": lambda request: Template(texts.mean_reversion(request.market)),
    "market_maker": lambda request: Template(texts.market_maker(request.market)),
    "arbitrage": _arbitrage,
    "volatility": _volatility,
    "event_driven": _event_driven,
    "macro": _macro,
    "copy": _copy,
    "liquidation": _liquidation,
    "carry": _carry,
    "cross_sectional": _cross_sectional,
}
_IMPORT_FLAGS = {
    "volatility": "--series",
    "event_driven": "--events",
    "macro": "--series",
    "liquidation": "--series",
}
NAMES = tuple(_BUILDERS)
