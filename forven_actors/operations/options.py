"""Operations on option chains, their volatility surfaces and straddle markets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field

from forven_actors.operations.importing import ImportedMarkets, LeftOut, store_markets
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Operation, Read, portable_source
from forven_core.clock import DAY_SECONDS, iso
from forven_core.errors import DataError, NotFoundError
from forven_core.markets.instrument import MODELLED
from forven_core.model import Model
from forven_core.store.chains import ChainInfo
from forven_core.store.market_info import Time
from forven_core.store.rows import check_name

if TYPE_CHECKING:
    import forven_core.options.surface

_When = Annotated[str | None, Field(description="A date or a time. By default, the latest snapshot.")]
_MODELLED_SPREAD = 0.03


class ImportedChain(LeftOut, ChainInfo):
    pass


class ChainList(Model):
    chains: list[ChainInfo]


class StraddleQuote(Model):
    """A call and a put together, for one unit of the underlying."""

    time: Time
    expiry: Time
    strike: float
    underlying: float
    bid: float
    ask: float


class SurfaceChart(Model):
    report: Path


class ImportChain(Operation):
    """Stores an option chain, with its surface's level, skew and term slope as series."""

    lane = Lane.HEAVY

    name: str = Field(description="The chain to create or extend.")
    select: str | None = Field(None, description="One underlying of several.")
    source: Any = Field(exclude=True, description="Files or a frame.")
    reading: dict[str, Any] = Field(default_factory=dict, exclude=True)

    def portable(self, beside_workspace: bool) -> Self:
        return self.model_copy(update={"source": portable_source(self.source, beside_workspace)})

    def run(self, hive: LocalHive) -> ImportedChain:
        from forven_core.markets.reader.chains import read_chain

        check_name(self.name, "chain")
        chain, tally = read_chain(self.source, select=self.select, **self.reading)
        return ImportedChain(**dict(hive.store.chains.add(self.name, chain)), **vars(tally))


class FetchChain(Operation):
    """Adds a snapshot of an exchange's option quotes to a chain. Exchanges give no earlier ones."""

    lane = Lane.WAITING

    exchange: str = Field(description="deribit or bybit.")
    coin: str = Field(description="Such as BTC.")
    name: str | None = Field(None, description="By default, COIN-EXCHANGE.")
    base_url: str | None = Field(None, exclude=True)

    def run(self, hive: LocalHive) -> ChainInfo:
        from forven_core.exchanges.chains import fetch_chain

        chain = fetch_chain(self.exchange, self.coin, hive.store.clock, self.base_url)
        return hive.store.chains.add(self.name or f"{self.coin}-{self.exchange}".upper(), chain)


class ListChains(Read):
    """The option chains."""

    def run(self, hive: LocalHive) -> ChainList:
        return ChainList(chains=hive.store.chains.list())


class RemoveChain(Operation):
    """Removes an option chain and its series, unless a stored strategy reads one. Gives the chains that are left."""

    name: str

    def run(self, hive: LocalHive) -> ChainList:
        hive.store.chains.remove(self.name)
        return ListChains().run(hive)


class GetSurface(Read):
    """A chain's implied volatility by strike and expiry, with its level, skew and term slope."""

    lane = Lane.HEAVY

    name: str
    at: _When = None

    def run(self, hive: LocalHive) -> "forven_core.options.surface.Surface":
        from forven_core.options.surface import surface

        return surface(self.name, hive.store.chains.load(self.name), _until(self.at))


class ChartSurface(Operation):
    """Writes a page with a chain's surface, and the history of its level, skew and term slope."""

    lane = Lane.JOB

    name: str
    at: _When = None

    def run(self, hive: LocalHive) -> SurfaceChart:
        from forven_actors.report.surface import write_surface

        return SurfaceChart(
            report=write_surface(hive.store, GetSurface(name=self.name, at=self.at).run(hive))
        )


class QuoteStraddle(Read):
    """The bid and ask of one straddle in a chain."""

    lane = Lane.HEAVY

    name: str
    strike: float = Field(gt=0)
    expiry: str = Field(description="A date.")
    at: _When = None

    def run(self, hive: LocalHive) -> StraddleQuote:
        from forven_core.options.surface import snapshot_of

        quotes = snapshot_of(self.name, hive.store.chains.load(self.name), _until(self.at))
        expires = quotes.expiry // DAY_SECONDS == _until(self.expiry) // DAY_SECONDS
        found = quotes[expires & (quotes.strike == self.strike) & (quotes.call_ask + quotes.put_ask > 0)]
        if not len(found):
            raise NotFoundError(
                f"On {iso(quotes.time[0])[:10]}, {self.name} does not quote both a call and a put at {self.strike:g} "
                f"that expire on {self.expiry}. `forven options surface` lists its expiries."
            )
        return StraddleQuote(
            time=int(found.time[0]),
            expiry=int(found.expiry[0]),
            strike=self.strike,
            underlying=found.underlying[0],
            bid=round(found.call_bid[0] + found.put_bid[0], 10),
            ask=round(found.call_ask[0] + found.put_ask[0], 10),
        )


class DeriveStraddles(Operation):
    """Stores a rolling at-the-money straddle as a market, or several tenors as a universe."""

    lane = Lane.HEAVY

    source: str = Field(description="A chain or, with `implied`, the underlying's market.")
    name: str = Field(description="The market or universe to create or extend.")
    tenors: list[Annotated[int, Field(ge=2, le=730)]] = Field(
        [30], min_length=1, max_length=12, description="Days to expiry."
    )
    implied: list[str] = Field(
        [], description="To model the prices: for each tenor, the series of its implied volatility."
    )
    spread: float | None = Field(
        None, ge=0, le=1, description="Modelled, from bid to ask, as a share of the price. By default 0.03."
    )
    delta_hedge: bool = Field(False, description="Hedge in the underlying at each close.")
    hedge_bps: float = Field(6.5, ge=0, le=1000, description="What that costs, a side.")
    strike_step: float | None = Field(None, ge=1e-9, le=1e9, description="Use only its multiples as strikes.")
    splits: list[str] = Field(
        [], max_length=1000, description="The first day after each of a chain's splits."
    )
    keep_jumps: bool = Field(False, description="Take its underlying's other jumps for real moves.")
    replace: bool = Field(False, description="Put these bars in place of the stored ones.")

    def run(self, hive: LocalHive) -> ImportedMarkets:
        from forven_core.markets.reader import FileMarkets
        from forven_core.markets.reader.rows import Tally
        from forven_core.options import straddles

        store, several, tally, markets = hive.store, len(self.tenors) > 1, Tally(), []
        self._check()
        chain = None if self.implied else store.chains.load(self.source)
        for place, tenor in enumerate(self.tenors):
            terms = straddles.StraddleTerms(
                tenor, self.hedge_bps if self.delta_hedge else None, self.strike_step
            )
            if chain is None:
                index, spread = self.implied[place], _MODELLED_SPREAD if self.spread is None else self.spread
                if store.series.info(index).kind != "values":
                    raise DataError(f"{index} is a calendar. Give a series of implied volatility.")
                underlying = store.markets.load(self.source)
                closes = straddles.modelled_closes(underlying, store.series.load(index), terms, spread)
                tally.note(MODELLED)
            else:
                splits = [_until(each) // DAY_SECONDS * DAY_SECONDS for each in self.splits]
                closes = straddles.chain_closes(chain, terms, int(store.clock.now()), splits, self.keep_jumps)
            name = f"{self.name}/{tenor}d" if several else self.name
            markets.append(
                straddles.straddle_market(name, self.source, closes, terms, modelled=chain is None)
            )
        derived = FileMarkets(
            markets=markets,
            left_out=[],
            tally=tally,
            tallies={each.name: Tally() for each in markets},
            universe=self.name if several else None,
        )
        return store_markets(store, derived, "keep", self.replace)

    def _check(self) -> None:
        if len(set(self.tenors)) < len(self.tenors):
            raise DataError("A tenor is given twice. Give each once.")
        if self.implied and len(self.implied) != len(self.tenors):
            raise DataError(
                "Give one --implied for each --tenor, in the same order, as in --tenor 30 --implied VIX "
                "--tenor 93 --implied VIX3M."
            )
        if self.implied and (self.splits or self.keep_jumps):
            raise DataError(
                "--split and --keep-jumps are for a chain. A market's jumps are settled at its import."
            )
        if not self.implied and self.spread is not None:
            raise DataError("A chain's straddles pay its quoted spreads. Leave out --spread.")


def _until(text: str | None) -> int:
    """A date stands for its end."""
    from forven_core.markets.reader.times import read_time

    if text is None:
        return 2**62
    time = read_time(text)
    return time if time % DAY_SECONDS or ":" in text else time + DAY_SECONDS - 1
