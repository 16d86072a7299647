"""A list of records as a table: the columns that say most, and no more rows than can be read."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from forven_actors.report.tables import TextTable
from forven_actors.report.wording import count, date, number
from forven_core.display import fields
from forven_core.text import printable

ROWS_SHOWN = 30
_WIDEST = 60
_FIGURES = ("skill_sharpe", "sharpe", "daily_drawdown", "trades")
# By the rows' class. Others show every field that is not itself a collection.
_COLUMNS = {
    "AgentInfo": ("id", "markets", "stage", "certified", "generated", "capital", "summary.total_return"),
    "Candidate": ("id", "verdict", "generated", *_FIGURES, "reason"),
    "Check": ("name", "passed", "value", "threshold", "reason"),
    "ReplayAgent": ("id", "markets", "born", "died", "trades", "total_return", "profit", "hindsight"),
    "MarketInfo": ("name", "timeframe", "rows", "first.timestamp", "sealed_from", "looks", "generated"),
    "Member": ("id", *_FIGURES, "complexity"),
    "StrategyRecord": ("id", "markets", "timeframe", "stage", "origin", "created_at"),
}


def listing_table(records: Sequence[Any]) -> TextTable:
    rows = [dict(fields(each)) for each in records[:ROWS_SHOWN]]
    single = [name for name, value in rows[0].items() if not isinstance(value, list | dict)]
    names = _COLUMNS.get(type(records[0]).__name__, single)
    title = f"The first {len(rows)} of {count(len(records), 'row')}" if len(rows) < len(records) else ""
    return TextTable(title, names, [[_written(row.get(name)) for name in names] for row in rows], len(names))


def table_lines(table: TextTable) -> list[str]:
    rows = [[printable(text)[:_WIDEST] for text in row] for row in (table.headers, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return list(filter(None, [table.title, *lines]))


def _written(value: object) -> str:
    match value:
        case None:
            return ""
        case datetime():
            return date(value, "%Y-%m-%d %H:%M")
        case float():
            return f"{value:,.2f}" if 100 <= abs(value) < 1e15 else number(value)
        case list():
            return ", ".join(map(str, value))
    return str(value)
