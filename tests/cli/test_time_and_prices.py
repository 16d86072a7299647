"""Files whose times or prices are easily misread, through the commands."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from forven_actors.cli.main import app
from forven_core.errors import DataError
from forven_core.markets.reader import read_fills

HOLD = "backtest 'long_entry = close > 0; long_exit = close < 0' --fee-bps 0 --slippage-bps 0"


def run(line):
    words = [*(word for word in shlex.split(line) if word not in ("forven", "--json")), "--json"]
    return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)


def write(path, prices):
    rows = (f"2024-01-0{day},{each},{each},{each},{each},1000\n" for day, each in enumerate(prices, 1))
    path.write_text("Date,Open,High,Low,Close,Volume\n" + "".join(rows))
    return shlex.quote(str(path))


@pytest.mark.parametrize(
    ("later", "flag", "last"),
    [
        ([5.01, 500.5, 504], "--drop-bad-rows", 504),
        ([5.03, 5.04, 5.05], "--jumps splice", 505),
        ([5.03, 5.04, 5.05], "--jumps keep", 5.05),
    ],
)
def test_the_flag_that_a_jump_asks_for_works(tmp_path, later, flag, last):
    path = write(tmp_path / "x.csv", [500, 501, 502, *later])
    for command in (f"{HOLD} --data {path}", f"data import {path} --name X"):
        with pytest.raises(DataError, match=rf"x\.csv row 5: .*{flag}"):
            run(command)
    run(f"data import {path} --name X {flag}")
    for bars in (f"--data {path} {flag}", "--market X --unseal"):
        assert run(f"{HOLD} {bars}")["total_return"] == pytest.approx(last / 501 - 1)


@pytest.mark.parametrize(
    ("signal", "warned"),
    [
        ("sma(close, 200)", True),
        ("sma(close, 8)", False),
        ("lag(close, 8)", True),
        ("higher('1w', sma(close, 3))", True),
    ],
)
def test_a_window_that_never_fills_is_warned_of(tmp_path, signal, warned):
    path = write(tmp_path / "x.csv", range(100, 108))
    warnings = run(f'backtest "long_entry = close > {signal}; max_bars = 1" --data {path}')["warnings"]
    assert ["never fills" in each for each in warnings] == [True] * warned


def entry_days(done):
    return [trade["entry_time"][:10] for trade in done["trades"]]


RIGHT = {
    **dict.fromkeys(["weekly-friday", "monthly-31d", "monthly-end"], lambda done: done[-1]["trades"] == []),
    "weekly-friday-certified": lambda done: done[-1]["verdict"] != "certified",
    "weekly-closes": lambda done: (
        (done[0]["rows"], done[0]["gaps"], round(done[1]["sharpe"], 3)) == (10, 0, 4.424)
    ),
    "london-daily": lambda done: (done[0]["instrument"], round(done[1]["sharpe"], 4)) == ("equity", 3.9411),
    "paris-weekday": lambda done: (
        (done[1]["from"][:10], entry_days(done[1])) == ("2024-03-11", ["2024-03-18"])
    ),
    "flat-weekends": lambda done: entry_days(done[1]) == ["2024-01-08", "2024-01-15"],
    "heading-offset": lambda done: done[0]["first"]["timestamp"] == "2024-01-15T00:00:00Z",
    "weekly-ledger": lambda done: [each["looks"] for each in done[-1]["markets"]] == [1, 1],
    "higher-late": lambda done: entry_days(done[0]) == ["2024-01-08"],
    "window-too-long": lambda done: "200-bar window never fills on 8 bars" in done[0]["warnings"][0],
    "ib-zone": lambda done: (done[0]["rows"], done[0]["first"]["timestamp"]) == (3, "2024-01-16T14:30:00Z"),
    "reimport-noise": lambda done: done[1]["added_rows"] == 2,
}


@pytest.fixture
def commands(shared, monkeypatch):
    monkeypatch.chdir(folder := shared / "cases" / "imports")
    return {
        case["name"]: case["commands"] for case in json.loads((folder / "cases.json").read_text())["cases"]
    }


@pytest.mark.parametrize("name", RIGHT)
def test_the_shared_cases_come_out_right(commands, name):
    assert RIGHT[name]([run(each) for each in commands[name]])


@pytest.mark.parametrize("name", ["pence-one-row-gain", "pence-one-row", "pence-to-pounds"])
def test_the_shared_jumps_are_named(commands, name):
    for command in commands[name]:
        with pytest.raises(DataError, match=rf"{name}\.csv row 5: "):
            run(command)


@pytest.mark.usefixtures("commands")
def test_the_shared_fills_are_in_their_heading_s_zone():
    assert read_fills("fills-heading-offset.csv")[0].time == 1_705_316_400
