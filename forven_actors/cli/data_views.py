"""What the data commands say."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from forven_actors.cli import output
from forven_actors.cli.output import console
from forven_actors.report.wording import count, date
from forven_core.clock import iso
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import timeframe_label
from forven_core.text import listed

if TYPE_CHECKING:
    from rich.table import Table

    from forven_actors.operations.importing import DryRun, ImportedMarket, ImportedSeries, LeftOut
    from forven_actors.operations.inspecting import CheckedFile, CheckedMarket, Resealed
    from forven_core.store import MarketInfo, SeriesInfo
    from forven_core.store.quality import Quality

NO_MARKETS = "No markets yet. Add one with `forven data import FILE --name NAME`."
_LISTED = 3
_MOST_NOTES = 40
_MOST_MARKETS = 20


def say(lines: Iterable[str]) -> None:
    for line in lines:
        output.say(line)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def some(notes: Sequence[str]) -> Iterator[str]:
    yield from notes[:_MOST_NOTES]
    if more := len(notes[_MOST_NOTES:]):
        yield f"--json lists {count(more, 'more note')}."


def members(info: "MarketInfo") -> Iterator[str]:
    if info.ended_count:
        yield f"Members that end early: {info.ended_count:,} of {info.member_count:,}."
    elif info.member_count > 1:
        yield (
            "No member ever ends, so these may be survivors only. That flatters a backtest: "
            "add the markets that were delisted, if you can."
        )


def span(name: str, rows: int, bar_seconds: int, first: int, last: int) -> str:
    return f"{name}: {rows:,} bars of {timeframe_label(bar_seconds)}, {date(first)} to {date(last)}"


def headline(info: "MarketInfo") -> str:
    name = f"{info.name} ({_kind(info)})"
    return span(name, info.rows, info.bar_seconds, info.first.timestamp, info.last_time)


def series_lines(info: "ImportedSeries") -> list[str]:
    return [
        f"{info.name}: {info.rows:,} {info.kind}{_new(info)}, {date(info.first_time)} to {date(info.last_time)}."
    ]


def market_lines(info: "ImportedMarket") -> list[str]:
    details = [*members(info), *(jumps(info) if info.jumps else ()), *funding(info), *seal(info)]
    return [f"{headline(info)}{_new(info)}, with {count(info.gaps, 'gap')}.", *indented(details)]


def _new(info: "ImportedMarket | ImportedSeries") -> str:
    return "" if info.added_rows == info.rows else f" ({info.added_rows:,} new)"


def group_lines(info: "MarketInfo") -> list[str]:
    return [f"{headline(info)}.", *indented([*members(info), *seal(info)])]


def dry_run_lines(found: "DryRun") -> Iterator[str]:
    if found.first_rows:
        yield "Nothing was stored. The first rows were read as:"
    for row in found.first_rows:
        yield "  " + ", ".join(
            f"{name} {iso(each) if isinstance(each, int) else each}" for name, each in row.items()
        )


def left_out(tally: "LeftOut") -> Iterator[str]:
    if tally.dropped_rows:
        yield f"Dropped {count(tally.dropped_rows, 'bad row')}."
        yield from indented(tally.faults)
    if tally.repeated_rows:
        yield f"Passed over {count(tally.repeated_rows, 'repeated row')}."
    if tally.empty_rows:
        yield f"Passed over {count(tally.empty_rows, 'row')} with a time and no values."
    yield from some(tally.notes)


def holes(quality: "Quality") -> Iterator[str]:
    if not quality.gaps:
        yield "No gaps."
        return
    yield f"{count(quality.gaps, 'gap')}, with {count(quality.missing_bars, 'bar')} missing. The longest:"
    for hole in quality.longest_gaps[:_LISTED]:
        yield f"  {_whose(hole.market)}{iso(hole.start)} to {iso(hole.end)}, {count(hole.missing_bars, 'bar')}"


def jumps(quality: "Quality") -> Iterator[str]:
    if not quality.jumps:
        yield "No suspicious jumps."
        return
    yield f"{count(quality.jumps, 'suspicious jump')} in price. The largest:"
    for jump in quality.largest_jumps[:_LISTED]:
        size = f"{'up' if jump.ratio > 1 else 'down'} {max(jump.ratio, 1 / jump.ratio):,.1f}-fold"
        hole = f" across {count(jump.missing_bars, 'missing bar')}" if jump.missing_bars else ""
        fate = (
            "It is taken for a change of units: earlier prices are restated, and no strategy earns it."
            if jump.spliced
            else "It is kept as a real move. If it is a split or a bad tick, import corrected prices with --replace."
        )
        yield f"  {_whose(jump.market)}{iso(jump.time)}, {size}{hole}. {fate}"


def _whose(member: str | None) -> str:
    return f"{member}: " if member else ""


def funding(info: "MarketInfo") -> Iterator[str]:
    if info.funding_coverage is not None:
        percent = math.floor(100 * info.funding_coverage)
        rest = " None is charged where it is missing, so add it with --funding FILE." if percent < 99 else ""
        yield f"Funding covers {percent}% of it, with {count(info.funding_events, 'settlement')}.{rest}"


def seal(info: "MarketInfo") -> Iterator[str]:
    yield f"Sealed from {iso(info.sealed_from)}: searches see the first {info.open_share:.0%} of it."
    if info.shares_ledger_with:
        others = listed(info.shares_ledger_with)
        how = "goes" if info.member_count or info.member_of else "moves"
        yield f"It {how} with {others}, so they share their looks and the seal of {info.seal_set_by}."
    yield from way_to_open(info)
    if not info.sealed_years:
        yield "It ends before the seal, so it can be searched but not judged: judge on a market that goes on."


def way_to_open(info: "MarketInfo") -> Iterator[str]:
    if info.own_seal > info.sealed_from and info.open_share < 0.4:
        yield f"To open more of {info.name} than {info.open_share:.0%}, run `{info.reseal_command}`."


def stored_report(info: "CheckedMarket") -> list[str]:
    rows = (
        f"Its imports left out {count(info.dropped_rows, 'impossible or disputed row')} "
        f"and {count(info.repeated_rows, 'duplicate')}."
    )
    taken = (
        f"{count(info.looks, 'look')} at the bars now sealed, of {len(info.look_history):,} in its ledger."
    )
    details = [*members(info), *holes(info), rows, *jumps(info), *funding(info), *seal(info), taken]
    return [f"{headline(info)}.", *indented([*details, *_certifiable(info)])]


def _certifiable(info: "CheckedMarket") -> Iterator[str]:
    from forven_actors.operations.inspecting import smallest_sharpe

    years = info.sealed_years
    if info.smallest_sharpe is None:
        yield f"No Sharpe can be certified on {years:.2f} sealed years. A verdict needs one, so import more history."
        return
    yield f"The smallest Sharpe that its {years:.1f} sealed years could certify is {info.smallest_sharpe:.2f}."
    longer, later = smallest_sharpe(2 * years, info.looks), smallest_sharpe(years, info.looks + 10)
    yield (
        f"Twice the sealed years would lower that to {longer:.2f}, and ten more looks would raise it to {later:.2f}. "
        "Shorter bars do not help, but more markets in a universe make it easier to reach."
    )


def file_report(found: "CheckedFile") -> Iterator[str]:
    for market in found.markets[:_MOST_MARKETS]:
        yield span(market.name, market.rows, market.bar_seconds, market.first_time, market.last_time) + "."
        yield from indented([*holes(market), *jumps(market)])
    if more := len(found.markets[_MOST_MARKETS:]):
        yield f"--json lists {count(more, 'more market')}."
    yield from left_out(found)


def reseal_line(resealed: "Resealed") -> str:
    was, now = iso(resealed.was_sealed_from), iso(resealed.sealed_from)
    verb = "would move" if resealed.dry_run else "moved"
    moved = f"{verb} from {was} to {now}" if now != was else f"stays at {was}"
    return f"The seal of {resealed.name} {moved}. Earlier verdicts are kept."


def show_reseal(resealed: "Resealed") -> None:
    say([reseal_line(resealed)])
    powers = (name.replace("sharpe_", "Power at Sharpe ") for name in resealed.power)
    table = _table("Market", "Open", "Sealed years", "Looks", *powers)
    for each in resealed.markets:
        chances = (f"{chance:.0%}" for chance in each.power.values())
        table.add_row(
            each.name, f"{each.open_share:.0%}", f"{each.sealed_years:.2f}", str(each.looks), *chances
        )
    console.print(table)
    say(["Power is the chance that the next look passes a real edge. A verdict needs a sealed year."])


def show_list(markets: Sequence["MarketInfo"], series: Sequence["SeriesInfo"]) -> None:
    if markets:
        _show_markets([each for each in markets if not each.imported_in])
    else:
        console.print(NO_MARKETS)
    if series:
        table = _table("Series", "Kind", "Rows", "From", "To", "Usually known")
        for each in series:
            lag = each.lag_seconds
            known = f"{timeframe_label(abs(lag))} {'after' if lag > 0 else 'before'}" if lag else "at once"
            table.add_row(
                each.name, each.kind, f"{each.rows:,}", date(each.first_time), date(each.last_time), known
            )
        console.print()
        console.print(table)


def _show_markets(markets: Sequence["MarketInfo"]) -> None:
    table = _table("Market", "Bar", "Rows", "From", "To", "Gaps", "Sealed from", "Looks")
    notes = ["* Fixed: imports no longer move it."] if any(each.seal_fixed for each in markets) else []
    for each in markets:
        is_plain = _kind(each) == Instrument.SPOT
        table.add_row(
            each.name if is_plain else f"{each.name} ({_kind(each)})",
            each.timeframe,
            f"{each.rows:,}",
            date(each.first.timestamp),
            date(each.last_time),
            f"{each.gaps:,}",
            date(each.sealed_from) + ("*" if each.seal_fixed else " "),
            str(each.looks),
        )
        if each.shares_ledger_with and each.seal_set_by == each.name:
            notes.append(f"Sharing the seal and looks of {each.name}: {listed(each.shares_ledger_with)}.")
        notes += way_to_open(each)
        notes += (f"{each.name}: {line}" for line in funding(each))
        if each.jumps or each.dropped_rows:
            found = f"{count(each.jumps, 'suspicious jump')} and {count(each.dropped_rows, 'dropped row')}"
            notes.append(f"{each.name} has {found}: see `forven data check`.")
    console.print(table)
    say(notes)


def _kind(info: "MarketInfo") -> str:
    is_named = info.instrument is Instrument.MODELLED_STRADDLE or not info.generated
    kind = info.instrument.replace("_", " ") if is_named else f"generated {info.instrument}"
    return count(info.member_count, f"{kind} member") if info.member_count else kind


def _table(first: str, *headings: str) -> "Table":
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
