"""Files into the workspace, as markets, a series or a calendar, with an account of what changed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from forven_core.errors import DataError
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.model import Model
from forven_core.store import MarketInfo, SeriesInfo, Store
from forven_core.store.market_info import Time
from forven_core.store.quality import Quality
from forven_core.store.rows import check_name

if TYPE_CHECKING:
    from forven_core.markets.jumps import JumpChoice
    from forven_core.markets.reader import FileMarkets


class LeftOut(Model):
    """What one reading left out or assumed."""

    dropped_rows: int
    repeated_rows: int
    empty_rows: int
    faults: list[str] = Field(description="The first few reasons for dropping a row.")
    notes: list[str]


class ImportedSeries(LeftOut, SeriesInfo):
    added_rows: int


class ImportedMarket(LeftOut, Quality, MarketInfo):
    added_rows: int
    seals_moved_from: dict[str, Time] = Field(description="Markets whose seals this moved earlier.")


class ImportedMarkets(ImportedMarket):
    """The market or the universe, with what the whole import left out, and a universe's members."""

    markets: list[ImportedMarket] = Field(default_factory=list, exclude_if=lambda several: not several)


Imported = ImportedMarkets | ImportedSeries


def import_files(
    store: Store,
    files: Sequence[Path],
    name: str,
    *,
    instrument: Instrument | None = None,
    funding: Sequence[Path] | None = None,
    members: Path | None = None,
    outcome: str | None = None,
    timeframe: str | None = None,
    series: bool = False,
    events: bool = False,
    lag: str | None = None,
    notice: str | None = None,
    sum_by: str | None = None,
    replace: bool = False,
    **options: Any,
) -> Imported:
    """`outcome` is yes or no, spans are written like 1h, and `options` are the reader's."""
    from forven_core.markets.reader import read_source

    of_markets = {
        "--instrument": instrument,
        "--funding": funding,
        "--members": members,
        "--outcome": outcome,
        "--timeframe": timeframe,
        "--dated": options.get("dated"),
        "--jumps": options.get("jumps"),
        "--replace": replace,
    }
    if events:
        _refuse(
            "a calendar",
            {**of_markets, "--series": series, "--sum": sum_by, "--select": options.get("select")},
        )
    elif series:
        _refuse("a series", {**of_markets, "--notice": notice})
    else:
        _refuse(
            "a market, which is what a file is without --series or --events",
            {"--lag": lag, "--notice": notice, "--sum": sum_by},
        )
    check_name(name, "series" if series or events else "market")
    if series or events:
        spans = {"lag_seconds": lag, **({"notice_seconds": notice} if events else {"sum_seconds": sum_by})}
        seconds = {key: _seconds(span) for key, span in spans.items()}
        return _import_series(store, files, name, events, options | seconds)
    paid = None if outcome is None else float(outcome == "yes")
    terms: dict[str, Any] = {
        "instrument": instrument,
        "funding": funding or None,
        "timeframe": timeframe,
        "outcome": paid,
    }
    reading = read_source(
        files,
        name,
        members=members,
        enrolled=enrolled(store, name),
        now=store.clock.now(),
        **options,
        **terms,
    )
    return store_markets(store, reading, options.get("jumps"), replace)


def _refuse(kind: str, flags: dict[str, object]) -> None:
    for flag, value in flags.items():
        if value:
            raise DataError(f"{flag} does not apply to {kind}. Leave it out.")


def _seconds(span: str | None) -> int | None:
    return None if span is None else 0 if span.rstrip("wdhmos") == "0" else timeframe_seconds(span)


def _import_series(
    store: Store, files: Sequence[Path], name: str, events: bool, options: dict[str, Any]
) -> ImportedSeries:
    from forven_core.markets.reader import read_events, read_series

    earlier = store.series.load(name).time if name in store.series.names() else None
    reading = read_events(files, **options) if events else read_series(files, earlier=earlier, **options)
    info = store.series.add(name, reading.series, "events" if events else "values", reading.tally.note)
    added = info.rows - (0 if earlier is None else len(earlier))
    return ImportedSeries(**dict(info), **vars(reading.tally), added_rows=added)


def enrolled(store: Store, name: str) -> set[str]:
    """The members that a universe of this name has already."""
    return set(store.markets.members([name])) if name in store.markets.universes() else set()


def store_markets(
    store: Store, reading: "FileMarkets", jumps: "JumpChoice | None", replace: bool
) -> ImportedMarkets:
    before = {each.name: each for each in store.markets.list()}
    infos = store.markets.add_many(
        reading.markets,
        universe=reading.universe,
        jumps=jumps,
        replace=replace,
        left_out={name: (own.dropped_rows, own.repeated_rows) for name, own in reading.tallies.items()},
        note=reading.tally.note,
    )
    moved = {
        each.name: before[each.name].sealed_from
        for each in store.markets.list()
        if each.name in before and each.sealed_from < before[each.name].sealed_from
    }

    def figures(info: MarketInfo) -> dict[str, Any]:
        shifted = {name: moved[name] for name in (info.name, *info.shares_ledger_with) if name in moved}
        return dict(info) | dict(store.markets.quality(info.name)) | {"seals_moved_from": shifted}

    markets = [
        ImportedMarket(
            **figures(info) | vars(reading.tallies[info.name]),
            added_rows=info.rows - (before[info.name].rows if info.name in before and not replace else 0),
        )
        for info in infos
    ]
    whole = figures(store.markets.info(reading.universe)) if reading.universe else dict(markets[0])
    whole |= vars(reading.tally) | {"added_rows": sum(each.added_rows for each in markets)}
    return ImportedMarkets(**whole, markets=markets if reading.universe else [])


def group_markets(
    store: Store, name: str, markets: Sequence[str], members: Path | None, note: Callable[[str], None]
) -> MarketInfo:
    """A members file gives each market's name, less that of the universe that it was imported in."""
    from forven_core.markets.reader.members import read_members

    held = [*store.markets.members(markets), *enrolled(store, name)]
    symbols = {
        each.name.removeprefix(f"{each.imported_in or ''}/"): each.name for each in store.markets.list(held)
    }
    terms = {} if members is None else read_members(members, symbols, note)
    return store.markets.group(name, held, {symbols[symbol]: own for symbol, own in terms.items()})
