"""Asking a person for the words GO LIVE."""

import sys
from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

T = TypeVar("T")

GoLive = Annotated[
    str | None,
    typer.Option("--confirm", metavar="WORDS", help="For real money: 'GO LIVE'. Asked for if left out."),
]


def ask_go_live() -> str | None:
    # Not typer's prompt, which writes to stdout, where only the JSON may go.
    print("Type GO LIVE to confirm: ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline(100).rstrip("\r\n") or None


def confirmed(operation: Callable[[str | None], T], confirmation: str | None) -> T:
    """If the operation wants the words and none were given, shows what is at stake, asks, and runs it again."""
    from forven_core.promotion import UnconfirmedError

    try:
        return operation(confirmation)
    except UnconfirmedError as stakes:
        if confirmation is not None:
            raise
        print(stakes, file=sys.stderr)
    return operation(ask_go_live())
