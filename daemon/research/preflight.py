"""Whether the data allows research, and how many looks a market has left."""

import math
import shlex
from collections.abc import Sequence

from pydantic import Field

from daemon.research.context import ResearchContext
from forven_core.clock import YEAR_SECONDS, iso
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.model import Model
from forven_core.store import Look, MarketInfo, Stage, Store
from forven_core.store.crucibles import Idea


class Prospect(Model):
    market: str
    looks: int
    looks_left: int = Field(description="For the research loop, at this seal.")
    certified: list[str] = Field(description="Strategies certified at this seal, and not archived.")
    needs: str | None = Field(description="The data without which it is not researched.")


def prospect(context: ResearchContext, market: str) -> Prospect:
    """It reads no bars."""
    info, allowed = context.store.markets.info(market), context.settings.looks_per_seal
    return Prospect(
        market=market,
        looks=info.looks,
        looks_left=max(0, allowed - info.looks),
        certified=certified(context.store, market),
        needs=_spent(context.store, info) if 0 < allowed <= info.looks else _too_short(info),
    )


def present_looks(store: Store, market: str) -> list[Look]:
    """Those that count against the present seal, which are the latest."""
    count = store.looks.count([market])
    return store.looks.list(market)[-count:] if count else []


def certified(store: Store, market: str) -> list[str]:
    return [
        id
        for id in dict.fromkeys(look.strategy_id for look in present_looks(store, market))
        if store.evidence.certificate_fault(id) is None
        and store.strategies.get(id).stage is not Stage.ARCHIVED
    ]


def check_names(store: Store, idea: Idea) -> None:
    """Refuses an idea that names what the workspace lacks, or that no search could carry out."""
    scope = idea.scope
    for market in (*idea.markets, *filter(None, [scope.hedge])):
        store.markets.info(market)
    known = [*store.markets.names(), *store.series.names("values"), *store.series.names("events")]
    for name in sorted(set(scope.inputs) - set(known)):
        hint = did_you_mean(name[:100], known) or " See `forven data list`."
        raise NotFoundError(f"There is no market or series {name[:100]!r}.{hint}")
    if scope.hedge and (scope.quotes or scope.hedge in idea.markets):
        raise ForvenError(
            f"The hedge is {scope.hedge}. Give another market than those searched, and no quotes."
        )
    if scope.thesis.timeframe is not None:
        timeframe_seconds(scope.thesis.timeframe)


class Preflight:
    def __init__(self, context: ResearchContext) -> None:
        self._context = context
        self._faults: dict[str, tuple[MarketInfo, str | None]] = {}

    def lack(self, markets: Sequence[str]) -> str | None:
        """What stands in the way of researching these markets. It fixes no seal."""
        for market in markets:
            try:
                if lacking := prospect(self._context, market).needs or self._bad_bars(market):
                    return lacking
            except ForvenError as error:
                return str(error)
        return None

    def lack_of(self, idea: Idea) -> str | None:
        """The same for a thesis. Its hedge is traded too, so needs sound bars and looks of its own."""
        from forven_core.strategies.loading import traded

        if not self._context.store.markets.names():
            return "The workspace has no markets. Add one with `forven data import`."
        return self.lack(traded(idea.markets, idea.scope.hedge))

    def _bad_bars(self, market: str) -> str | None:
        from forven_core.strategies.history import History
        from forven_core.strategies.language import parse
        from forven_core.strategies.loading import open_markets, whole_markets
        from gauntlet.judge import unfunded
        from gauntlet.screen import quick_screen
        from gauntlet.subject import Subject

        store, config = self._context.store, self._context.config
        info = store.markets.info(market)
        if market not in self._faults or self._faults[market][0] != info:
            idle = parse("long_entry = False")
            history = History(open_markets(store, [market], idle), config.costs)
            quality = quick_screen(Subject(idle, history, config.gauntlet))[0]
            fault = unfunded(whole_markets(store, [market], idle), None) if quality.passed else quality
            self._faults[market] = info, fault.reason if fault else None
        return self._faults[market][1]


def _too_short(info: MarketInfo) -> str | None:
    if info.sealed_years >= 1:
        return None
    return (
        f"{info.name} needs more data: {info.sealed_years * 365:,.0f} days are sealed, and a verdict needs a year. "
        + (
            f"Import {math.ceil((1 - info.sealed_years) * 366)} more days of bars."
            if info.seal_fixed
            else "Import three years of bars or more."
        )
    )


def _spent(store: Store, info: MarketInfo) -> str:
    until = (store.looks.seen_until(info.name) or info.last_time) + YEAR_SECONDS
    return (
        f"{info.name} needs new data: its sealed bars have had {info.looks} looks. Import bars up to "
        f"{iso(until)[:10]} or later, then run `forven data reseal {shlex.quote(info.name)}`."
    )
