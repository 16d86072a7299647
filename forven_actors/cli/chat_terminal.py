"""A strategy's deep-dive thread, driven from a terminal and shown there."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from daemon.deepdive.chat import Deepdive
from forven_actors.cli.output import console, emit, errors
from forven_core.errors import ForvenError, did_you_mean
from forven_core.store.rows import MAX_PAGE
from forven_core.store.threads import Message, Thread
from forven_core.text import printable

_COMMANDS = ("/diff", "/undo", "/cost", "/cap", "/archive", "/help", "/quit")
_HELP = "Type a message, or /diff, /undo, /cost, /cap USD, /archive or /quit."
_RECALLED = 6
_PARTS = {"open_bars": "all open bars", "in_sample": "in sample", "out_of_sample": "out of sample"}


class Terminal:
    def __init__(self, deepdive: Deepdive, strategy_id: str, as_json: bool) -> None:
        self._deepdive, self._strategy_id, self._as_json = deepdive, strategy_id, as_json
        self._introduced = False

    def converse(self) -> None:
        """Until /quit, /archive or the end of input."""
        with suppress(ImportError):
            import readline  # noqa: F401  (gives `input` editing and history)

        thread = self._open()
        say(f"Deep-dive on {self._strategy_id}, with {self._deepdive.model.endpoint.label}. {_HELP}", "bold")
        show_transcript(self._deepdive.threads.latest(thread.id, 100))
        self.status()
        while True:
            try:
                line = input("> " if sys.stdin.isatty() else "").strip()
            except EOFError:
                return
            except UnicodeDecodeError:
                raise ForvenError("The input is not valid text. Send UTF-8.") from None
            try:
                if line == "/quit":
                    return
                if line == "/archive":
                    return self.archive()
                if line:
                    self._obey(line)
            except ForvenError as error:
                errors.print(printable(str(error)), style="red", soft_wrap=True)

    def send(self, text: str) -> None:
        turn = self._deepdive.send(self._open().id, text)
        try:
            events = list(turn if self._as_json else streamed(turn))
        except (OSError, SystemExit):  # rich exits when its reader has gone
            turn.wait()
            raise
        last = events[-1]
        self._report({"reply": last.get("text"), "events": events}, self._show_status)
        if last["type"] == "error":
            raise ForvenError(last["message"])

    def status(self) -> None:
        thread = self._deepdive.threads.active(self._strategy_id)
        messages = self._deepdive.threads.latest(thread.id, MAX_PAGE) if thread and self._as_json else []
        self._report({"messages": messages}, self._show_status)

    def diff(self) -> None:
        diff = self._deepdive.edits.diff(self._active().id)
        self._report({"diff": diff}, lambda: show_diff(diff))

    def undo(self) -> None:
        edit = self._deepdive.edits.undo(self._active().id)
        self._report({"diff": edit.diff}, lambda: show_diff(edit.diff))

    def archive(self) -> None:
        thread = self._deepdive.threads.archive(self._active().id)
        told = f"Archived thread {thread.id} at version {thread.current_id}. It cost ${thread.cost_usd:,.4f}."
        self._report({"thread": thread}, lambda: say(told))

    def _obey(self, line: str) -> None:
        match line.split():
            case ["/diff"]:
                self.diff()
            case ["/undo"]:
                self.undo()
            case ["/cost"] | ["/cap"]:
                self.status()
            case ["/cap", amount]:
                try:
                    self._deepdive.set_cost_cap(float(amount.removeprefix("$")))
                except ValueError:
                    raise ForvenError(f"{amount[:40]!r} is not an amount. Write /cap 10.") from None
                self.status()
            case ["/help"]:
                say(_HELP)
            case [word, *_] if word.startswith("/"):
                raise ForvenError(f"{line[:40]!r} is not a command.{did_you_mean(word, _COMMANDS)} {_HELP}")
            case _:
                self.send(line)

    def _open(self) -> Thread:
        """Refuses before making a thread that no model could answer in."""
        model = self._deepdive.model
        if not self._introduced and not model.is_priced():
            price = model.config.unknown_price
            errors.print(
                f"{model.endpoint.label} has no known price, so it is counted at ${price.input_usd:g} and "
                f"${price.output_usd:g} a million tokens, in and out. Set its own in models.prices, with --config.",
                style="yellow",
                soft_wrap=True,
            )
        self._introduced = True
        return self._deepdive.threads.open(self._strategy_id)

    def _active(self) -> Thread:
        if thread := self._deepdive.threads.active(self._strategy_id):
            return thread
        raise ForvenError(f"{self._strategy_id} has no active thread. Send a message to start one.")

    def _show_status(self) -> None:
        show_status(self._deepdive.threads.active(self._strategy_id), self._deepdive.cost_cap())

    def _report(self, fields: dict[str, Any], show: Callable[[], None]) -> None:
        thread = self._deepdive.threads.active(self._strategy_id)
        document = {
            "thread": thread,
            "cap_usd": self._deepdive.cost_cap(),
            "edits": self._deepdive.edits.list(known.id) if (known := fields.get("thread", thread)) else [],
        }
        emit(document | fields, self._as_json, show)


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
