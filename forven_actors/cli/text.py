"""Lines and columns for a terminal, safe for whatever users and models wrote."""

from collections.abc import Iterable, Sequence

from forven_actors.cli.output import console
from forven_core.text import printable


def columns(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A line a row: rich's tables are too slow for a long page, and fold ids that people copy."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if cells:
        widths = [min(40, max(map(len, column))) for column in zip(headers, *cells, strict=True)]
        for row in [headers, *cells]:
            print("  ".join(map(str.ljust, row, widths)).rstrip())


def footer(shown: int, offset: int, total: int, nothing: str) -> None:
    if not total:
        say(nothing)
    elif shown < total:
        more = f" For the next page, pass --offset {offset + shown}." if offset + shown < total else ""
        say(f"{shown:,} of {total:,}.{more}")


def say(text: str) -> None:
    console.print(printable(text), soft_wrap=True)
