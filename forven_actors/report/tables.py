"""Results as rows of words and figures, which the terminal, reports and notebooks all lay out."""

import csv
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from forven_actors.report.wording import count, date, label, number, percent, price, ratio
from forven_core.text import as_cell

if TYPE_CHECKING:
    from forven_actors.operations.measurements import Audit, Calibration, Rate
    from forven_actors.operations.positions import NextPositions
    from forven_actors.operations.results import Member
    from forven_core.strategies.result import Backtest

MEMBERS_SHOWN = 10
TRADES_SHOWN = 5
_PLACES_SHOWN = 5
_GATE_HEADINGS = ("DSR", "WF", "PBO", "Boot", "Struct")


class TextTable(NamedTuple):
    """The first `left` columns hold words, and the rest figures. `bold` is the row that matters most."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    bold: int | None = None


def latest_trades(result: "Backtest") -> TextTable:
    trades, names = result.trades, result.holdings.names
    latest = trades[-TRADES_SHOWN:]
    rows = [
        (
            f"{trade.side} {names[member]}" if len(names) > 1 else trade.side,
            date(trade.entry_time, "%Y-%m-%d %H:%M"),
            trade.exit_reason.replace("_", " "),
            price(trade.entry_price),
            price(trade.exit_price),
            number((trade.exit_time - trade.entry_time) / 3600),
            percent(trade.net_return),
        )
        for trade, member in zip(latest, latest.member, strict=True)
    ]
    title = "Trades" if len(rows) == len(trades) else f"The latest of {count(len(trades), 'trade')}"
    return TextTable(
        title, ("Side", "Entered (UTC)", "Exit reason", "Entry", "Exit", "Hours", "Net"), rows, 3
    )


def positions(found: "NextPositions") -> TextTable:
    """With the columns in which any position has a figure."""
    rows, styles = [each.model_dump() for each in found.positions], {"weight": "+.2%", "notional": "+,.0f"}
    names = [name for row in rows[:1] for name in row if name != "market"]
    shown = [name for name in names if any(row[name] is not None for row in rows)]
    cells = [
        (
            row["market"],
            *("" if row[name] is None else format(row[name], styles.get(name, ",.6g")) for name in shown),
        )
        for row in rows
    ]
    opened = date(found.as_of, "%Y-%m-%d %H:%M UTC")
    title = f"From the open after the bar of {opened}, with {found.capital:,.0f} of equity"
    return TextTable(title, ("Market", *map(label, shown)), cells)


def positions_csv(found: "NextPositions") -> str:
    from forven_actors.operations.positions import NextPosition

    text, names = io.StringIO(), list(NextPosition.model_fields)
    writer = csv.DictWriter(text, names, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    writer.writerows(dict(each) | {"market": as_cell(each.market)} for each in found.positions)
    return text.getvalue()


def best_members(front: Sequence["Member"]) -> TextTable:
    """Of a front, which comes best first."""
    rows = [
        (
            member.id,
            ratio(member.skill_sharpe),
            ratio(member.sharpe),
            percent(member.daily_drawdown, signed=False),
            f"{member.trades:,}",
            str(member.complexity),
        )
        for member in front[:MEMBERS_SHOWN]
    ]
    title = f"Pareto front: the best {len(rows)} of {len(front):,} by skill Sharpe"
    return TextTable(title, ("Id", "Skill Sharpe", "Sharpe", "Drawdown", "Trades", "Complexity"), rows)


def places(audit: "Audit") -> TextTable:
    """The best few searches, the real one and the worst."""
    searches = [(merit, "shuffled") for merit in audit.shuffled_merits] + [(audit.real_merit, "real")]
    ranked = sorted(searches, key=lambda search: float("inf") if search[0] is None else -search[0])
    rows = [
        (bars, str(place), number(merit))
        for place, (merit, bars) in enumerate(ranked, 1)
        if place <= _PLACES_SHOWN or place == len(ranked) or bars == "real"
    ]
    return TextTable("", ("Bars", "Place", "Best merit"), rows, bold=[row[0] for row in rows].index("real"))


def rates(result: "Calibration") -> list[TextTable]:
    """One for each Sharpe, with every rate's interval on a line under it."""
    tables = []
    for sharpe in dict.fromkeys(row.sharpe for row in result.rows):
        rows = [
            (
                label(row.kind),
                f"{row.certified.passed} of {row.certified.of}\n{_interval(row.certified)}",
                *(f"{rate.rate:.0%}\n{_interval(rate)}" for rate in (row.looked, *row.gates.values())),
            )
            for row in result.rows
            if row.sharpe == sharpe
        ]
        headers = ("Market", "Certified", "Looked", *_GATE_HEADINGS)
        tables.append(TextTable(edge(sharpe), headers, rows, bold=len(rows) - 1))
    return tables


def edge(sharpe: float) -> str:
    return f"Planted edge of Sharpe {sharpe:g}" if sharpe else "No edge"


def _interval(rate: "Rate") -> str:
    high = percent(rate.high, signed=False) if rate.high < 0.1 else f"{rate.high:.0%}"
    return f"{100 * rate.low:.0f}-{high}"
