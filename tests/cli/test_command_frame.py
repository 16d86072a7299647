"""What every command shares: documentation, exit codes, one-line errors and strict JSON."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from forven_actors.cli.main import app
from forven_actors.cli.output import console, emit
from forven_actors.cli.views import show_checks
from forven_actors.report import wording
from forven_core.errors import ForvenError
from forven_core.evidence import Check

MANUAL = "\n".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))


def commands(command, name="forven"):
    if not hasattr(command, "commands"):
        return {name: command}
    return {
        k: v for word, sub in command.commands.items() for k, v in commands(sub, f"{name} {word}").items()
    }


@pytest.mark.parametrize(("name", "command"), commands(typer.main.get_command(app)).items())
def test_every_command_and_option_is_documented_and_takes_json(name, command):
    options = [flag for each in command.params for flag in each.opts if flag.startswith("--")]
    assert f"## `{name}`" in MANUAL
    assert [flag for flag in options if not re.search(rf"{flag}\b", MANUAL)] == []
    assert "--json" in options


def test_help_imports_nothing_heavy():
    script = "import sys, forven_actors.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"numpy", "pandas", "plotly", "pyarrow", "pydantic", "ray"} & set(loaded.stdout.split()) == set()


def test_help_lists_every_command_once_and_uncut(forven):
    text = forven("--help").out
    assert sorted(re.findall(r"^  ([a-z][a-z-]*)  ", text, re.MULTILINE)) == sorted(
        typer.main.get_command(app).commands
    )
    assert "..." not in text.partition("\n")[2]


def test_the_package_runs_as_the_command():
    done = subprocess.run(
        [sys.executable, "-m", "forven_actors", "--version"], capture_output=True, text=True
    )
    assert done.stdout.startswith("forven ")


@pytest.mark.parametrize("width", [80, 120])
def test_a_check_shows_its_figures_and_has_room_for_its_reason(capsys, monkeypatch, width):
    monkeypatch.setattr(console, "_width", width)
    reason = "This reason has forty-two letters in all."
    show_checks(
        [Check(name="parameter_optimisation", value=0.25, threshold=0.5, passed=False, reason=reason)]
    )
    text = capsys.readouterr().out
    assert all(each in text for each in (reason, "0.25", "0.5", "failed"))


def test_version(forven):
    code, out, _ = forven("--version")
    assert code == 0
    assert re.fullmatch(r"forven \d+\.\d+\.\d+\n", out)


@pytest.mark.parametrize(
    ("line", "code", "expected"),
    [
        ("evolv", 2, "'evolve'"),
        ("import prices.csv", 2, "'data import'"),
        ("backtest close>sma(9) --market X", 1, "long_entry = "),
        ("data", 2, "forven data --help"),
        ("evolve --generation 3", 2, "--generations"),
        ("evolve --generations 0", 2, "--generations"),
        ("research --seed -1", 2, "--seed"),
        ("backtest", 2, "STRATEGY"),
        ("evolve --fee-bps -1", 1, "fee_bps is -1.0"),
        ("evolve --slippage-bps nan", 1, "slippage_bps is nan"),
        ("dream --config absent.yaml", 1, "absent.yaml: No such file"),
    ],
)
def test_bad_input_is_one_line_on_stderr(forven, line, code, expected):
    result = forven(*line.split())
    assert (result.code, result.out, result.err.count("\n")) == (code, "", 1)
    assert expected in result.err


def refuse(_):
    raise ForvenError("No market 'a\n\x1b[2J'.")


@pytest.mark.parametrize(
    ("event", "code"),
    [
        (refuse, 1),
        (lambda _: signal.default_int_handler(2, None), 130),
        (lambda _: signal.raise_signal(15), 130),
    ],
)
def test_a_stopped_command_says_so_in_one_plain_line(forven, monkeypatch, event, code):
    monkeypatch.setattr("forven_actors.cli.workspace.run", lambda request, _: event(request))
    result = forven("evolve")
    assert result.code == code
    assert result.err.removesuffix("\n").isprintable()
    assert result.err.strip()


def test_json_has_null_for_numbers_that_are_not_finite(capsys):
    check = Check(name="a", value=float("nan"), threshold=float("inf"), passed=False, reason="")
    emit({"check": check, "ratios": [float("-inf"), 0.5]}, True, pytest.fail)
    document = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (document["check"]["value"], document["check"]["threshold"]) == (None, None)
    assert document["ratios"] == [None, 0.5]


def test_text_is_never_markup(capsys):
    console.print("[/bold] :smile:")
    assert capsys.readouterr().out == "[/bold] :smile:\n"


@pytest.mark.parametrize(
    ("fraction", "text"), [(0.1234, "+12.3%"), (-1, "-100.0%"), (25.5, "+2,550%"), (float("nan"), "n/a")]
)
def test_percent(fraction, text):
    assert wording.percent(fraction) == text
