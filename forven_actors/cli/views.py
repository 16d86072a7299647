"""Results as text for a terminal."""

import textwrap
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from forven_actors import wording
from forven_actors.cli.output import console
from forven_actors.results import Candidate, FunnelStep, Member, ResearchResult, SearchResult
from forven_actors.wording import count, date, label, number, percent, ratio
from forven_core.evidence import Check, Verdict
from forven_core.strategies.result import Trade

if TYPE_CHECKING:
    from forven_actors.backtesting import BacktestRun

VERDICT_STYLES = {Verdict.CERTIFIED: "green", Verdict.REJECTED: "red", Verdict.INCONCLUSIVE: "yellow"}
OUTCOME_STYLES = {"passed": "green", "failed": "red", "undecided": "yellow"}
MEMBERS_SHOWN = 10
TRADES_SHOWN = 5
PROSE_WIDTH = 100


def new_table(*headers: str, left: int = 1) -> Table:
    """The first `left` columns hold words, and the rest figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < left else "right", overflow="fold")
    return table


def paragraph(text: str, style: str = "", gap: bool = True) -> None:
    """Wrapped at spaces only, so that a path stays whole and can be copied."""
    width = min(console.width, PROSE_WIDTH)
    wrapped = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    console.print("\n" * gap + wrapped, style=style, soft_wrap=True)


def show_backtest(run: "BacktestRun") -> None:
    result = run.result
    period = f"{date(int(result.timestamp[0]))} to {date(int(result.timestamp[-1]))}"
    heading(f"{result.market}, {period}, {count(len(result.timestamp), 'bar')}", run.generated)
    paragraph(f"After {wording.costs(result.costs)}.", "dim", gap=False)
    show_rule(run.source)
    figures = new_table("", "Strategy", "Buy and hold")
    figures.add_row("Total return", percent(result.total_return), percent(result.buy_and_hold_return))
    figures.add_row("Sharpe (annual)", ratio(result.sharpe))
    figures.add_row("Skill Sharpe (market drift removed)", ratio(result.skill_sharpe))
    figures.add_row("Max drawdown", percent(result.max_drawdown, signed=False))
    figures.add_row("Time in market", percent(result.time_in_market, signed=False))
    figures.add_row("Trades", f"{len(result.trades):,}")
    if result.trades:
        won = sum(trade.net_return > 0 for trade in result.trades) / len(result.trades)
        figures.add_row("Trades that made money", percent(won, signed=False))
    figures.add_row("Fees (of starting equity)", percent(result.fees_paid, signed=False))
    figures.add_row("Slippage (of starting equity)", percent(result.slippage_paid, signed=False))
    if result.funding_paid:
        flow = "paid" if result.funding_paid > 0 else "received"
        figures.add_row(
            f"Funding {flow} (of starting equity)", percent(abs(result.funding_paid), signed=False)
        )
    console.print()
    console.print(figures)
    for warning in run.warnings:
        paragraph(warning, "yellow")
    if result.trades:
        _show_trades(result.trades)
    if run.look is not None:
        paragraph(f"This run read the sealed bars, and is recorded as look {run.look} at them.", "yellow")
    elif run.sealed_from is not None:
        paragraph(
            f"Stopped at the seal: bars from {date(run.sealed_from)} are kept for judging. "
            "--unseal goes on, and counts as a look."
        )


def show_search(result: SearchResult) -> None:
    _show_effort(result)
    if not result.front:
        paragraph("No rule traded often enough. Breed more generations, or lower min_trades_per_year.")
        return
    ranked = sorted(result.front, key=lambda member: -member.skill_sharpe)
    shown = ranked[:MEMBERS_SHOWN]
    paragraph(f"Pareto front: the best {len(shown)} of {len(ranked):,} by skill Sharpe", "bold")
    table = new_table("Id", "Skill Sharpe", "Sharpe", "Drawdown", "Trades", "Complexity")
    for member in shown:
        table.add_row(
            member.id,
            ratio(member.skill_sharpe),
            ratio(member.sharpe),
            percent(member.daily_drawdown, signed=False),
            f"{member.trades:,}",
            str(member.complexity),
        )
    console.print(table)
    paragraph(f"Best rule: {shown[0].id}", "bold")
    show_rule(shown[0].source)
    paragraph(
        "These figures come from the bars that the rules were bred on, so they flatter them. "
        "'forven research' judges a finalist on the sealed bars."
    )


def show_research(result: ResearchResult) -> None:
    _show_effort(result)
    paragraph("Funnel", "bold")
    _show_funnel(result.funnel)
    if result.candidates:
        first, *others = result.candidates
        paragraph(f"{wording.role(first)}: {first.id}", "bold")
        paragraph(open_figures(first), "dim", gap=False)
        show_rule(first.source)
        paragraph("Checks", "bold")
        show_checks(first.checks)
        if others:
            paragraph("The best of the rest", "bold")
            _show_others(others)
    paragraph(wording.headline(result), f"bold {VERDICT_STYLES[result.verdict]}")
    paragraph(result.reason, gap=False)
    paragraph(wording.looks(result), "dim", gap=False)
    if result.report:
        console.print(f"\nReport: {result.report}", soft_wrap=True)


def heading(text: str, generated: bool) -> None:
    paragraph(text, "bold", gap=False)
    if generated:
        paragraph(wording.GENERATED, "yellow", gap=False)


def _show_effort(result: SearchResult) -> None:
    heading(
        f"{', '.join(result.markets)}: {count(result.evaluated, 'distinct rule')} backtested "
        f"in {result.search_seconds:.1f} s",
        result.generated,
    )
    generations = count(result.generations, "generation")
    if result.total_generations != result.generations:
        generations += f" ({result.total_generations:,} in all)"
    evicted = f" Evicted {count(result.evicted, 'fragile elite')}." if result.evicted else ""
    paragraph(
        f"{generations} with seed {result.seed}, on {count(result.search_bars, 'bar')} before the seal at "
        f"{date(result.sealed_from)}, after {wording.costs(result.costs)}. "
        f"The archive holds {result.archive_coverage:.0%} of behaviours.{evicted}",
        "dim",
        gap=False,
    )


def open_figures(member: Member) -> str:
    return (
        f"On open bars: skill Sharpe {ratio(member.skill_sharpe)}, Sharpe {ratio(member.sharpe)}, "
        f"drawdown {percent(member.daily_drawdown, signed=False)}, {count(member.trades, 'trade')}."
    )


def show_rule(source: str) -> None:
    """Lines are never broken, so that the rule can be pasted into a file."""
    console.print()
    for line in source.strip().splitlines():
        printable = "".join(each if each.isprintable() else " " for each in line)
        console.print(f"    {printable}", style="cyan", soft_wrap=True)


def _show_funnel(funnel: Sequence[FunnelStep]) -> None:
    table = new_table("Step", "Left", "Fell")
    table.add_column("Why")
    for step in funnel:
        fell = sorted(((many, why) for why, many in step.fell.items() if many), reverse=True) or [(0, "")]
        for index, (many, why) in enumerate(fell):
            lead = ("", "") if index else (label(step.name), f"{step.remaining:,}")
            table.add_row(*lead, f"{many:,}" if many else "", label(why))
    console.print(table)


def show_checks(checks: Sequence[Check]) -> None:
    table = new_table("Check", "Outcome", "Value", "Threshold", left=2)
    table.add_column("Why")
    for check in checks:
        outcome = wording.outcome(check)
        table.add_row(
            label(check.name),
            Text(outcome, OUTCOME_STYLES[outcome]),
            number(check.value),
            number(check.threshold),
            check.reason,
        )
    console.print(table)


def _show_others(others: Sequence[Candidate]) -> None:
    """Neighbours that fell for one reason share a row."""
    table = new_table("Id", "Verdict", "Open skill Sharpe", left=2)
    table.add_column("Why")
    for (verdict, reason), group in groupby(others, lambda each: (each.verdict, each.reason)):
        ids, sharpes = zip(*((each.id, ratio(each.skill_sharpe)) for each in group), strict=True)
        table.add_row("\n".join(ids), Text(verdict, VERDICT_STYLES[verdict]), "\n".join(sharpes), reason)
    console.print(table)


def _price(price: float) -> str:
    return f"{price:,.2f}" if price >= 100 else f"{price:#.5g}"


def _show_trades(trades: Sequence[Trade]) -> None:
    shown = trades[-TRADES_SHOWN:]
    paragraph("Trades" if len(shown) == len(trades) else "Latest trades (--json lists them all)", "bold")
    table = new_table("Side", "Entered (UTC)", "Exit reason", "Entry", "Exit", "Hours", "Net", left=3)
    for trade in shown:
        table.add_row(
            trade.side,
            date(trade.entry_time, "%Y-%m-%d %H:%M"),
            trade.exit_reason.replace("_", " "),
            _price(trade.entry_price),
            _price(trade.exit_price),
            number((trade.exit_time - trade.entry_time) / 3600),
            percent(trade.net_return),
        )
    console.print(table)
