"""Where commands write: results on stdout, as text or as one JSON document, and progress on stderr."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console

from forven_core.text import printable

_PIECE_BYTES = 1 << 16  # Printed whole, a large document would be copied twice.

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of text.")]

# Names and rules come from users, so nothing printed is read as markup.
console = Console(markup=False, emoji=False, highlight=False)
errors = Console(markup=False, emoji=False, highlight=False, stderr=True)


def emit(document: object, as_json: bool, show: Callable[[], None]) -> None:
    """Print `document` as JSON, with null for a number that is not finite, or else call `show`."""
    if not as_json:
        show()
        return
    from pydantic_core import to_json

    text = to_json(document, indent=2, inf_nan_mode="null", ensure_ascii=True)
    for start in range(0, len(text), _PIECE_BYTES):
        sys.stdout.write(text[start : start + _PIECE_BYTES].decode())
    print()


@contextmanager
def progress() -> Iterator[Callable[[str, int, int, str], None]]:
    """A callback of (task, done, total, note): bars on a terminal, and a line each tenth in a log."""
    if not errors.is_terminal:
        tenths: dict[str, int] = {}

        def log(task: str, done: int, total: int, note: str) -> None:
            tenth = 10 * done // max(total, 1)
            if tenths.get(task) != tenth:
                tenths[task] = tenth
                print(f"{task} {done}/{total} {note}".rstrip(), file=sys.stderr, flush=True)

        yield log
        return

    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False, style="dim"),
        console=errors,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    starting = bars.add_task("starting", total=None, note="")
    rows: dict[str, TaskID] = {}

    def draw(task: str, done: int, total: int, note: str) -> None:
        if task not in rows:
            bars.update(starting, visible=False)
            rows[task] = bars.add_task(task, note=note)
        bars.update(rows[task], completed=done, total=total, note=note)

    with bars:
        yield draw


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
