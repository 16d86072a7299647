"""`forven data import`: markets, series and calendars from files."""

import shlex
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forven_actors.cli import data_views
from forven_actors.cli.output import Json, emit
from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import timeframe_seconds

if TYPE_CHECKING:
    from forven_core.store import MarketInfo, Store


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Outcome(StrEnum):
    YES = "yes"
    NO = "no"


def _text(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


def import_data(
    files: Annotated[
        list[Path],
        typer.Argument(help="CSV, JSON, Parquet, Feather or Excel; a gzip, zip or folder of them."),
    ],
    name: Annotated[str, typer.Option(help="The market or series to create or extend.")],
    instrument: Annotated[Instrument | None, typer.Option(help="By default, told from the data.")] = None,
    funding: Annotated[
        list[Path] | None, _text("--funding", "FILE", "A perpetual's funding rates. May be repeated.")
    ] = None,
    outcome: Annotated[Outcome | None, typer.Option(help="How a binary market resolved.")] = None,
    timeframe: Annotated[str | None, _text("--timeframe", "SPAN", "The length of a bar, such as 1h.")] = None,
    series: Annotated[bool, typer.Option("--series", help="The file is an outside series.")] = False,
    events: Annotated[bool, typer.Option("--events", help="The file is a calendar of events.")] = False,
    lag: Annotated[str | None, _text("--lag", "SPAN", "How long after its stamp a row was known.")] = None,
    notice: Annotated[str | None, _text("--notice", "SPAN", "How long before, an event was known.")] = None,
    sum_by: Annotated[str | None, _text("--sum", "SPAN", "Add up a series' rows by period.")] = None,
    select: Annotated[str | None, _text("--select", "TEXT", "One market, or a series' column.")] = None,
    timezone: Annotated[
        str | None,
        _text("--timezone", "ZONE", "Of times that name none, such as Europe/Athens. Default UTC."),
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 03/04/2024.")
    ] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="The decimal mark, if 1,234 leaves doubt.")] = None,
    encoding: Annotated[str, _text("--encoding", "NAME", "Of a text file that is not UTF-8.")] = "utf-8-sig",
    drop_bad_rows: Annotated[
        bool, typer.Option("--drop-bad-rows", help="Leave out impossible rows instead of stopping.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Store bars as a market and seal the last 35% of them, or store a series or a calendar."""
    from forven_core.store import Store
    from forven_core.store.names import check_name

    of_markets = {
        "--instrument": instrument,
        "--funding": funding,
        "--outcome": outcome,
        "--timeframe": timeframe,
    }
    if events:
        _refuse("a calendar", {**of_markets, "--series": series, "--sum": sum_by, "--select": select})
    elif series:
        _refuse("a series", {**of_markets, "--notice": notice})
    else:
        _refuse(
            "a market, which is what a file is without --series or --events",
            {"--lag": lag, "--notice": notice, "--sum": sum_by},
        )
    check_name(name, "series" if series or events else "market")
    options = {
        "drop_bad_rows": drop_bad_rows,
        "timezone": timezone,
        "day_first": day_first,
        "decimal": decimal,
        "encoding": encoding,
        "select": select,
    }
    with Store() as store:
        if series or events:
            spans = {
                "lag_seconds": lag,
                **({"notice_seconds": notice} if events else {"sum_seconds": sum_by}),
            }
            seconds = {key: _seconds(span) for key, span in spans.items()}
            document, lines = _import_series(store, files, name, events, {**options, **seconds})
        else:
            paid = None if outcome is None else float(outcome is Outcome.YES)
            terms = {
                "instrument": instrument,
                "funding": funding or None,
                "timeframe": timeframe,
                "outcome": paid,
            }
            document, lines = _import_markets(store, files, name, {**options, **terms})
    emit(document, as_json, lambda: data_views.say(lines))


def _refuse(kind: str, flags: dict[str, object]) -> None:
    for flag, value in flags.items():
        if value:
            raise DataError(f"{flag} does not apply to {kind}. Leave it out.")


def _seconds(span: str | None) -> int | None:
    return None if span is None else 0 if span.rstrip("wdhms") == "0" else timeframe_seconds(span)


def _import_series(
    store: "Store", files: list[Path], name: str, events: bool, options: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    from forven_core.markets.reader import read_events, read_series

    earlier = store.series.load(name).time if name in store.series.names() else None
    reading = read_events(files, **options) if events else read_series(files, earlier=earlier, **options)
    info = store.series.add(name, reading.series, "events" if events else "values")
    added = info.rows - (0 if earlier is None else len(earlier))
    headline = (
        f"{name}: {info.rows:,} {info.kind}{_new(added, info.rows)}, "
        f"{data_views.day(info.first_time)} to {data_views.day(info.last_time)}."
    )
    document = {**info.model_dump(mode="json"), "added_rows": added, **vars(reading.tally)}
    return document, [headline, *data_views.left_out(reading.tally)]


def _import_markets(
    store: "Store", files: list[Path], name: str, options: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    from forven_core.markets.reader import read_source

    reading = read_source(files, name, **options)
    tally = reading.tally
    before = {each.name: each for each in store.markets.list()}
    infos = store.markets.add_many(
        reading.markets, dropped_rows=tally.dropped_rows, repeated_rows=tally.repeated_rows
    )
    documents, lines = [], []
    for info in infos:
        added = info.rows - (before[info.name].rows if info.name in before else 0)
        quality = store.markets.quality(info.name)
        ledger = [info, *map(store.markets.info, info.shares_ledger_with)]
        moved = {
            each.name: iso(before[each.name].sealed_from)
            for each in ledger
            if each.name in before and each.sealed_from < before[each.name].sealed_from
        }
        changes = {"added_rows": added, "seals_moved_from": moved}
        documents.append({**info.model_dump(mode="json"), **dict(quality), **vars(tally), **changes})
        gaps = data_views.counted(info.gaps, "gap")
        lines.append(f"{data_views.headline(info)}{_new(added, info.rows)}, with {gaps}.")
        lines += data_views.indented(
            [
                *(data_views.jumps(quality) if quality.jumps else ()),
                *data_views.funding(info),
                *data_views.seal(info),
                *_ledger_advice(ledger, moved, is_new=info.name not in before),
            ]
        )
    several = {"markets": documents} if len(documents) > 1 else {}
    return documents[0] | several, [*lines, *data_views.left_out(tally)]


def _ledger_advice(ledger: list["MarketInfo"], moved: dict[str, str], is_new: bool) -> Iterator[str]:
    info = ledger[0]
    for other, was in moved.items():
        yield f"The seal of {other} moved earlier, from {was}."
    if moved and is_new and not info.seal_fixed and info.seal_set_by == info.name:
        yield f"To undo that, run `forven data remove {shlex.quote(info.name)}` before any search or look."
    for each in ledger[1:]:
        if each.name in moved:
            yield from data_views.way_to_open(each)


def _new(added: int, rows: int) -> str:
    return "" if added == rows else f" ({added:,} new)"
