"""How a deep-dive looks in a terminal."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from forven_actors.cli.output import console
from forven_core.store.threads import Message, Thread
from forven_core.text import printable

_RECALLED = 6
_PARTS = {"open_bars": "all open bars", "in_sample": "in sample", "out_of_sample": "out of sample"}


def say(text: str, style: str | None = None, end: str = "\n") -> None:
    console.out(printable(text, keep="\n\t"), style=style, end=end, highlight=False)


def streamed(events: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Passes the events on, showing each as it comes."""
    mid_line = False
    for event in events:
        if event["type"] == "assistant_token":
            say(event["text"], end="")
            mid_line = not event["text"].endswith("\n")
        elif mid_line:
            say("")
            mid_line = False
        if event["type"] == "tool_call":
            say(f"[{event['name'].removeprefix('deepdive_').replace('_', ' ')}]", "cyan")
        elif event["type"] == "tool_result":
            _show_result(event["name"], event["output"], event["ok"])
        elif event.get("truncated"):
            say(
                "The reply is incomplete: it reached models.max_output_tokens or the context limit.", "yellow"
            )
        yield event


def show_diff(diff: str) -> None:
    for line in diff.splitlines() or ["No changes."]:
        say(line, {"+": "green", "-": "red"}.get(line[:1]))


def show_status(thread: Thread | None, cap_usd: float) -> None:
    if thread is None:
        say(f"No active thread. Each may cost ${cap_usd:,.2f}.", "dim")
        return
    edited = thread.current_id != thread.strategy_id
    version = (
        f" Now at {thread.current_id}; judge it with `forven gauntlet {thread.current_id}`." if edited else ""
    )
    say(f"Cost ${thread.cost_usd:,.4f} of ${cap_usd:,.2f}.{version}", "dim")


def show_transcript(messages: Sequence[Message]) -> None:
    """The end of the conversation so far."""
    spoken = [each for each in messages if each.role != "tool" and each.content]
    for message in spoken[-_RECALLED:]:
        say(f"> {message.content}" if message.role == "user" else message.content, "dim")


def _show_result(name: str, output: str, ok: bool) -> None:
    if not ok:
        say(output, "yellow")
    elif name == "deepdive_run_backtest":
        _show_backtest(json.loads(output))
    elif name != "deepdive_read_strategy_code":
        show_diff(output)


def _show_backtest(result: dict[str, Any]) -> None:
    columns = {
        "trades": ("trades", ","),
        "total_return": ("return", "+.1%"),
        "buy_and_hold_return": ("buy & hold", "+.1%"),
        "sharpe": ("Sharpe", ".2f"),
        "skill_sharpe": ("skill", ".2f"),
        "max_drawdown": ("drawdown", ".1%"),
    }
    say(" " * 13 + "".join(f"{title:>11}" for title, _ in columns.values()), "dim")
    for part, label in _PARTS.items():
        figures = ((result[part][name], form) for name, (_, form) in columns.items())
        say(
            f"{label:13}"
            + "".join(f" {'-' if value is None else format(value, form):>10}" for value, form in figures)
        )
