"""Bringing a market's history from an exchange into the workspace."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from filelock import FileLock, Timeout
from pydantic import Field

from forven_core.clock import Clock, SystemClock, iso
from forven_core.config.floor import Source
from forven_core.display import Reporter
from forven_core.errors import DamagedFileError, DataError, ForvenError, NotFoundError
from forven_core.exchanges.connection import TIMEOUT_SECONDS, Connection, ExchangeError, run_to_end
from forven_core.exchanges.download import (
    Download,
    Span,
    as_bars,
    closed_before,
    missing_bars,
    missing_funding,
)
from forven_core.exchanges.listing import ExchangeListing, find_pair
from forven_core.exchanges.predictions import find_kalshi, find_polymarket
from forven_core.markets.bars import COLUMNS, Bars, Floats, Ints, Market, Series
from forven_core.markets.extension import without_forming_bar
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import JumpChoice
from forven_core.markets.reader.limits import MAX_ROWS
from forven_core.markets.reader.times import read_time
from forven_core.markets.schedule import ROUND_THE_CLOCK, infer_days_per_year
from forven_core.markets.timeframe import timeframe_label, timeframe_seconds
from forven_core.markets.validation import in_order
from forven_core.model import Model
from forven_core.store import MarketInfo, Store
from forven_core.store.database import unusable
from forven_core.store.market_info import Time
from forven_core.store.rows import MAX_NAME_LENGTH, check_name
from forven_core.store.sources import remember_source

MAX_SYMBOL_LENGTH = 300

_FINDERS = {"kalshi": find_kalshi, "polymarket": find_polymarket}
_BARS_COMPARED = 20
_SAME_PRICE = 0.02
_UNLIKE_VOLUMES = 1000  # a ratio that no two venues' units are taken to reach
_MOST_VENUES = 100  # all venues' volume, over this one's
_NO_TIMES = np.empty(0, np.int64)


class Fetched(Model):
    market: MarketInfo
    exchange: str
    symbol: str = Field(description="Of a universe, its members', with spaces between.")
    asked_since: Time | None
    asked_until: Time
    received_since: Time = Field(description="The open of the first bar now held in the range asked for.")
    received_until: Time = Field(description="The close of the last.")
    added_rows: int
    dropped_rows: int = Field(description="Impossible bars that the exchange sent.")
    added_funding: int
    resolved_at: Time | None = Field(description="The outcome itself is sealed with the last bars.")
    notes: list[str] = Field(description="Where the history falls short of what was asked for.")


class Downloaded(NamedTuple):
    """A market that is ready to be stored, and what was asked and received of it."""

    market: Market
    listing: ExchangeListing
    pages: Download
    since: int | None
    until: int
    covered: Span
    held_rows: int
    dropped_rows: int
    added_funding: int
    notes: list[str]


def fetch_market(
    store: Store,
    exchange_id: str,
    symbol: str,
    timeframe: str = "1h",
    since: int | str | None = None,
    until: int | str | None = None,
    name: str | None = None,
    clock: Clock | None = None,
    progress: Reporter | None = None,
    *,
    base_url: str | None = None,
    timeout_seconds: float = TIMEOUT_SECONDS,
    jumps: JumpChoice | None = None,
) -> Fetched:
    """Stores the closed bars that open from `since` and before `until`, with their funding or resolution.

    Times are seconds or ISO 8601. Without `since`, a stored market is brought up to date, and a new one gets
    all that there is. The market changes once, at the end; a call that stops early keeps its pages for the
    next. This runs an event loop of its own, so call it from a thread when inside another.
    """
    start, end = read_range(since, until)
    if name is not None:
        check_name(name)

    async def run() -> Downloaded:
        async with Connection(exchange_id, base_url, timeout_seconds) as connection:
            listing = await find_listing(connection, symbol, timeframe)
            now = int(await connection.now(clock or SystemClock()))
            return await download(
                store, listing, name or _default_name(listing, symbol), start, end, now, progress
            )

    return save(store, [run_to_end(run())], jumps)


def read_range(since: int | str | None, until: int | str | None) -> tuple[int | None, int | None]:
    start, end = (
        None if time is None else max(0, read_time(time) if isinstance(time, str) else time)
        for time in (since, until)
    )
    if start is not None and end is not None and start >= end:
        raise DataError(f"since ({since}) is not before until ({until}). Swap them, or leave one out.")
    return start, end


async def find_listing(
    connection: Connection, symbol: str, timeframe: str, reload: bool = True
) -> ExchangeListing:
    if len(symbol) > MAX_SYMBOL_LENGTH:
        raise DataError(f"{symbol[:40]!r}... is too long for a symbol. Give one such as BTC/USDT.")
    find = _FINDERS.get(connection.id, partial(find_pair, reload=reload))
    return await find(connection, symbol, offered_timeframe(connection, timeframe))


async def download(
    store: Store,
    listing: ExchangeListing,
    name: str,
    since: int | None,
    until: int | None,
    now: int,
    progress: Reporter | None,
) -> Downloaded:
    with _spool_stem(store, listing) as stem:
        history = Download(listing, stem, progress or (lambda *_: None))
        return await _download(
            store, listing, history, name, since, min(now, now if until is None else until), now
        )


async def _download(
    store: Store,
    listing: ExchangeListing,
    history: Download,
    name: str,
    since: int | None,
    until: int,
    now: int,
) -> Downloaded:
    try:
        stored = store.markets.as_written(name) if name in store.markets.names() else None
    except DamagedFileError:  # All that it held is fetched again.
        stored, since = None, store.markets.info(name).first.timestamp if since is None else since
    held = stored.bars if stored else as_bars(np.empty((0, len(COLUMNS))))
    if stored:
        # A file may have left an unfinished last bar, which then counts as missing.
        held, _ = without_forming_bar(held, await refuse_another_market(stored, listing))
        since = int(held.timestamp[0]) if since is None else since
    span = _span(listing, since, until, now)
    try:
        new, dropped = await history.bars(span, held.timestamp)
        bars, _ = in_order(Bars(*(np.append(getattr(held, each), getattr(new, each)) for each in COLUMNS)))
        received = bars.timestamp[bars.count_before(span.start) : bars.count_before(span.end)]
        if not len(received) or len(bars) < 2:
            raise NotFoundError(
                f"{listing.connection.id} has {'only one' if len(received) else 'no'} closed "
                f"{listing.timeframe} bar of {listing.symbol} from {iso(span.start)} to {iso(until)}. "
                "Ask for other dates, or another timeframe."
            )
        covered = Span(int(received[0]), int(received[-1]) + listing.bar_seconds)
        funding, funding_notes = await _funding(listing, history, stored, covered)
    except ExchangeError as error:
        raise ExchangeError(f"{error} The same fetch resumes where this one stopped.") from error

    market = _market(listing, name, bars, funding, until)
    notes = [*missing_bars(listing, since, span, received), *funding_notes, *listing.notes]
    added_funding, held_rows = len(funding.time) if funding else 0, len(stored.bars) if stored else 0
    return Downloaded(
        market, listing, history, since, until, covered, held_rows, dropped, added_funding, notes
    )


def save(
    store: Store, found: Sequence[Downloaded], jumps: JumpChoice | None, universe: str | None = None
) -> Fetched:
    """Stores one market, or a universe's members."""
    notes = [f"{each.market.name}: {note}" if universe else note for each in found for note in each.notes]

    def follow() -> None:
        stored = set(store.markets.names())
        for each in found:
            if each.market.name in stored:
                _follow(store, each.market.name, each.listing)

    markets = [each.market for each in found]
    infos = store.markets.add_many(
        markets, universe=universe, jumps=jumps, note=notes.append, alongside=follow
    )
    for each in found:
        each.pages.discard()
    first = found[0]
    return Fetched(
        market=store.markets.info(universe) if universe else infos[0],
        exchange=first.listing.connection.id,
        symbol=" ".join(each.listing.symbol for each in found),
        asked_since=min((each.since for each in found if each.since is not None), default=None),
        asked_until=first.until,
        received_since=min(each.covered.start for each in found),
        received_until=max(each.covered.end for each in found),
        added_rows=sum(each.rows for each in infos) - sum(each.held_rows for each in found),
        dropped_rows=sum(each.dropped_rows for each in found),
        added_funding=sum(each.added_funding for each in found),
        resolved_at=first.market.resolution.time if first.market.resolution and not universe else None,
        notes=notes,
    )


def _follow(store: Store, name: str, listing: ExchangeListing) -> None:
    connection = listing.connection
    source = Source(
        exchange=connection.id, symbol=listing.symbol, base_url=connection.base_url, fee_bps=listing.fee_bps
    )
    remember_source(store, name, source)


def _market(listing: ExchangeListing, name: str, bars: Bars, funding: Series | None, until: int) -> Market:
    step, instrument = listing.bar_seconds, listing.instrument
    # A binary market's quiet days would pass for a calendar.
    days = ROUND_THE_CLOCK if instrument is Instrument.BINARY else infer_days_per_year(bars.timestamp, step)
    resolution = None
    if listing.resolution and listing.resolution.time <= until:
        # A venue may date it before prices that it had already sent, and later is the safe side.
        resolution = listing.resolution._replace(
            time=max(listing.resolution.time, int(bars.timestamp[-1]) + 1)
        )
    return Market(name, bars, step, days, instrument=instrument, funding=funding, resolution=resolution)


def _span(listing: ExchangeListing, since: int | None, until: int, now: int) -> Span:
    """When the bars to fetch open."""
    step = listing.bar_seconds
    start = max(since or 0, listing.opened - step + 1)
    if start >= now:
        raise DataError(f"It is only {iso(now)} at {listing.connection.id}. Ask for an earlier date.")
    end = min(until, closed_before(now, step), listing.closed or now)
    if (count := (end - start) // step) > MAX_ROWS:
        raise DataError(
            f"That range holds {count:,} bars of {listing.timeframe}, and the limit is {MAX_ROWS:,}. "
            "Give a later --since, or a longer timeframe."
        )
    return Span(start, end)


async def _funding(
    listing: ExchangeListing, history: Download, stored: Market | None, covered: Span
) -> tuple[Series | None, list[str]]:
    """The settlements that `stored` lacks, and a note on those that the exchange lacks too."""
    if listing.instrument is not Instrument.PERPETUAL:
        return None, []
    held = stored.funding.time if stored and stored.funding else _NO_TIMES
    funding = None
    if listing.connection.exchange.has.get("fetchFundingRateHistory"):
        funding = await history.funding(Span(covered.start, covered.end + 1), held)
        held = np.union1d(held, funding.time)
    return funding if funding and len(funding.time) else None, list(missing_funding(held, covered))


async def refuse_another_market(stored: Market, listing: ExchangeListing) -> Bars:
    """Bars cannot be taken out of a market again, so the exchange must agree with those that it ends on.

    Returns the exchange's own.
    """
    held = f"{timeframe_label(stored.bar_seconds)} {'generated' if stored.generated else stored.instrument}"
    asked = f"{timeframe_label(listing.bar_seconds)} {listing.instrument}"
    if held != asked:
        raise DataError(f"{stored.name} holds {held} bars, and these are {asked}. Give another --name.")
    ours = stored.bars[-_BARS_COMPARED:]
    theirs = as_bars(await listing.bars(int(ours.timestamp[0])))
    times, here, there = np.intersect1d(ours.timestamp, theirs.timestamp, return_indices=True)
    # A binary price is a probability, whose tick is a large share of it when it is small.
    slack = _SAME_PRICE if listing.instrument is Instrument.BINARY else 0
    differs = ~np.isclose(ours.close[here], theirs.close[there], rtol=_SAME_PRICE, atol=slack)
    if differs.sum() > len(times) / 2:
        at = int(differs.argmax())
        raise DataError(
            f"{stored.name} closed at {ours.close[here[at]]:.12g} on {iso(times[at])}, and "
            f"{listing.connection.id} says {theirs.close[there[at]]:.12g} for {listing.symbol}. "
            "Give another --name."
        )
    if len(rows := _in_quote_currency(ours[here], theirs.volume[there])):
        at = rows[0]
        raise DataError(
            f"{stored.name} has volume {ours.volume[here[at]]:.12g} on {iso(times[at])}, and "
            f"{listing.connection.id} says {theirs.volume[there[at]]:.12g}, so the stored one seems to be in the "
            "quote currency. If it is, import the file again with --replace --columns quote_volume=NAME. "
            "If not, give another --name."
        )
    return theirs


def _in_quote_currency(ours: Bars, units: Floats) -> Ints:
    """The rows whose volume is these units' worth, if that is so of most, and of too many for chance.

    A vendor's sum over many venues shows it only where the price is far from 1.
    """
    traded = np.flatnonzero((ours.volume > 0) & (units > 0))
    ratio, low, high = ours.volume[traded] / units[traded], ours.low[traded], ours.high[traded]
    apart = np.abs(np.log(ratio))
    most = np.where(apart > np.log(_UNLIKE_VOLUMES), _MOST_VENUES, 1 + _SAME_PRICE) * high
    rows = traded[(apart > _SAME_PRICE) & (ratio >= low * (1 - _SAME_PRICE)) & (ratio <= most)]
    return rows if len(rows) > max(2, len(traded) / 2) else rows[:0]


def offered_timeframe(connection: Connection, timeframe: str) -> str:
    """The exchange's label for it. Months have no fixed length, so they are not on offer."""
    exchange = connection.exchange
    if not exchange.has.get("fetchOHLCV"):
        raise DataError(f"{connection.id} offers no history of bars. Use another exchange.")
    offered = {
        exchange.parse_timeframe(each): each for each in exchange.timeframes or () if each[-1] in "smhdw"
    }
    try:
        return str(offered[timeframe_seconds(timeframe)])
    except (DataError, KeyError):
        choices = ", ".join(offered[seconds] for seconds in sorted(offered))
        raise DataError(
            f"{connection.id} has no timeframe {timeframe[:20]!r}. Use one of {choices}."
        ) from None


def _default_name(listing: ExchangeListing, asked: str) -> str:
    """It names the exchange and the timeframe too, so that two fetches never mix by accident."""
    symbol = asked if listing.connection.id == "polymarket" else listing.symbol
    name = f"{listing.connection.id}:{symbol}:{listing.timeframe}"
    if len(name) > MAX_NAME_LENGTH:
        raise DataError(f"{symbol[:40]}... is too long to name a market. Give a --name.")
    return name


@contextmanager
def _spool_stem(store: Store, listing: ExchangeListing) -> Iterator[Path]:
    """Where this listing's pages wait, held against any other fetch of it."""
    connection = listing.connection
    source = json.dumps([connection.id, connection.base_url, listing.symbol, listing.timeframe])
    stem = store.home / "fetches" / xxhash.xxh3_64_hexdigest(source.encode())
    try:
        stem.parent.mkdir(exist_ok=True)
        lock = FileLock(stem.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        raise ForvenError(
            f"{listing.symbol} at {listing.timeframe} is already being fetched from {connection.id}. "
            "Wait for that to finish."
        ) from None
    except OSError as error:
        raise unusable(store.home, error) from error
    with lock:
        yield stem
