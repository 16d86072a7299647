"""Files into the workspace, as markets, a series or a calendar, with an account of what changed."""

from collections.abc import Callable, Container, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from forven_core.clock import iso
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

_FIRST_ROWS = 5


class LeftOut(Model):
    """What one reading left out or assumed."""

    dropped_rows: int
    repeated_rows: int
    empty_rows: int
    faults: list[str] = Field(description="The first few reasons for dropping a row.")
    notes: list[str]


class DryRun(Model):
    first_rows: list[dict[str, float | Time]] = Field(
        default_factory=list,
        exclude_if=lambda rows: not rows,
        description="Only if nothing was stored: the first rows as they were read, of a universe's first member.",
    )


class ImportedSeries(DryRun, LeftOut, SeriesInfo):
    added_rows: int


class ImportedMarket(LeftOut, Quality, MarketInfo):
    added_rows: int
    seals_moved_from: dict[str, Time] = Field(description="Markets whose seals this moved earlier.")


class ImportedMarkets(DryRun, ImportedMarket):
    """The market or the universe, with what the whole import left out, and a universe's members."""

    markets: list[ImportedMarket] = Field(default_factory=list, exclude_if=lambda several: not several)
    warnings: list[str] = Field(default_factory=list, description="What it does to other markets' seals.")


class Grouped(MarketInfo):
    warnings: list[str] = Field(description="What it does to its members' seals.")


class _UndoneError(Exception):
    """Ends an import's transaction once its result is known."""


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
    by_member: bool = False,
    replace: bool = False,
    dry_run: bool = False,
    spare_seals: bool = False,
    **options: Any,
) -> Imported:
    """`outcome` is yes or no, spans are written like 1h, and `options` are the reader's.

    With `spare_seals`, an import that would move another market's seal is only a dry run.
    """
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
    if by_member and not events:
        raise DataError("--by-member is for a calendar. Pass --events too.")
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
        options |= {"by_member": by_member} if events else {}
        seconds = {key: _seconds(span) for key, span in spans.items()}
        return _import_series(store, files, name, events, dry_run, options | seconds)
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
    return store_markets(store, reading, options.get("jumps"), replace, dry_run, spare_seals)


def _refuse(kind: str, flags: dict[str, object]) -> None:
    for flag, value in flags.items():
        if value:
            raise DataError(f"{flag} does not apply to {kind}. Leave it out.")


def _seconds(span: str | None) -> int | None:
    return None if span is None else 0 if span.rstrip("wdhmos") == "0" else timeframe_seconds(span)


def _import_series(
    store: Store, files: Sequence[Path], name: str, events: bool, dry_run: bool, options: dict[str, Any]
) -> ImportedSeries:
    from forven_core.markets.calendars import note_unmatched
    from forven_core.markets.reader import read_events, read_series

    earlier = store.series.load(name).time if name in store.series.names() else None
    reading = read_events(files, **options) if events else read_series(files, earlier=earlier, **options)
    with store.database.rehearsal() if dry_run else nullcontext():
        if options.get("by_member"):
            note_unmatched(store.markets.names(), reading.symbols, reading.tally.note)
        info = store.series.add(name, reading.series, "events" if events else "values", reading.tally.note)
    added = info.rows - (0 if earlier is None else len(earlier))
    first = _first_rows(reading.series) if dry_run else []
    return ImportedSeries(**dict(info), **vars(reading.tally), added_rows=added, first_rows=first)


def _first_rows(columns: object) -> list[dict[str, Any]]:
    heads = {name: values[:_FIRST_ROWS].tolist() for name, values in vars(columns).items()}
    return [dict(zip(heads, row, strict=True)) for row in zip(*heads.values(), strict=True)]


def enrolled(store: Store, name: str) -> set[str]:
    """The members that a universe of this name has already."""
    return set(store.markets.members([name])) if name in store.markets.universes() else set()


def store_markets(
    store: Store,
    reading: "FileMarkets",
    jumps: "JumpChoice | None",
    replace: bool,
    dry_run: bool = False,
    spare_seals: bool = False,
) -> ImportedMarkets:
    before, undone = by_name(store), list[ImportedMarkets]()
    names = [reading.universe, *(each.name for each in reading.markets)]

    def undo_if_asked() -> None:
        if dry_run or (spare_seals and seal_warnings(before, by_name(store), names)):
            undone.append(_account(store, reading, before, replace))
            raise _UndoneError

    with suppress(_UndoneError):
        store.markets.add_many(
            reading.markets,
            universe=reading.universe,
            jumps=jumps,
            replace=replace,
            left_out={name: (own.dropped_rows, own.repeated_rows) for name, own in reading.tallies.items()},
            note=reading.tally.note,
            alongside=undo_if_asked,
        )
        return _account(store, reading, before, replace)
    return undone[0].model_copy(update={"first_rows": _first_rows(reading.markets[0].bars)})


def by_name(store: Store) -> dict[str, MarketInfo]:
    return {each.name: each for each in store.markets.list()}


def seal_warnings(
    before: dict[str, MarketInfo], after: dict[str, MarketInfo], own: Container[str | None] = ()
) -> list[str]:
    """Of each seal that is earlier than it was, but for those of the markets that were asked to change."""
    return [
        f"This moves the seal of {name} back from {iso(was.sealed_from)[:10]} to {iso(now.sealed_from)[:10]}, "
        f"since they now share it. Searches then see {now.open_share:.0%} of {name}, and not {was.open_share:.0%}."
        for name, was in before.items()
        if (now := after.get(name, was)).sealed_from < was.sealed_from
        and name not in own
        and not now.imported_in
    ]


def _account(
    store: Store, reading: "FileMarkets", before: dict[str, MarketInfo], replace: bool
) -> ImportedMarkets:
    after = by_name(store)
    infos = [after[each.name] for each in reading.markets if each.name in after]
    moved = {
        each.name: before[each.name].sealed_from
        for each in after.values()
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
    warnings = seal_warnings(before, after, [reading.universe, *(each.name for each in infos)])
    return ImportedMarkets(**whole, markets=markets if reading.universe else [], warnings=warnings)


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
