import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from forven_actors.cli.backtest import backtest
from forven_actors.cli.data import app
from forven_actors.cli.options import Commands
from forven_actors.operations.importing import import_files
from forven_core.clock import SimulatedClock
from forven_core.errors import DataError
from forven_core.store import Store


@pytest.fixture
def data(tmp_path, monkeypatch, walk):
    monkeypatch.chdir(tmp_path)
    for name, stop in (("long", 200), ("short", 100)):
        pd.DataFrame(vars(walk(name, 0, stop).bars)).to_csv(f"{name}.csv", index=False)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_import_reports_the_market_and_is_safe_to_repeat(data):
    first, again = (json.loads(data("import long.csv --name BTC --json")) for _ in range(2))
    assert (first["rows"], first["timeframe"], first["gaps"]) == (4800, "1h", 0)
    assert (first["first"]["timestamp"], first["sealed_from"]) == (
        "2020-01-01T00:00:00Z",
        "2020-05-10T00:00:00Z",
    )
    assert again == first | {"added_rows": 0}


def test_an_import_that_moves_a_seal_says_so_and_can_be_undone(data):
    assert "No markets yet" in data("list")
    data("import long.csv --name BTC[red]")
    before = data("list --json")
    said = data("import short.csv --name Old")
    assert "The seal of BTC[red] moved earlier" in said
    assert "forven data remove Old" in said
    assert "BTC[red]" in data("list")
    data("remove Old")
    assert data("list --json") == before


def test_check_reports_a_file_and_then_the_market_made_of_it(data):
    frame = pd.read_csv("long.csv").drop(range(100, 196))
    frame.loc[196:, ["open", "high", "low", "close"]] *= 1000
    frame.loc[7, "high"] = 1
    pd.concat([frame, frame[-2:]]).to_csv("odd.csv", index=False)
    of_file = json.loads(data("check odd.csv --json"))
    assert (of_file["dropped_rows"], of_file["repeated_rows"], len(of_file["faults"])) == (1, 2, 1)
    assert "across 96 missing bars" in data("import odd.csv --name M --drop-bad-rows")
    data("import odd.csv --name M --drop-bad-rows")
    (stored,) = json.loads(data("check --json"))["markets"]
    assert stored.items() >= {"dropped_rows": 1, "repeated_rows": 2, "gaps": 2, "missing_bars": 97}.items()
    assert stored["largest_jumps"] == of_file["markets"][0]["largest_jumps"]
    assert "no strategy earns it" in data("check M")
    assert "1 suspicious jump" in data("list")


def test_reseal_shows_the_power_that_simulation_finds(data, walk):
    pd.DataFrame(vars(walk("A", 0, 1000, hours=24).bars)).to_csv("days.csv", index=False)
    data("import days.csv --name BTC")
    data("import short.csv --name Old")
    assert "would move" in data("reseal BTC --dry-run")
    resealed = json.loads(data("reseal BTC --from 2021-08-23 --json"))
    assert (resealed["sealed_from"], resealed["seal_fixed"]) == ("2021-08-23T00:00:00Z", True)
    returns = np.random.default_rng(0).normal(2 / 365**0.5, 1, (4000, 400))
    passes = returns.mean(1) / returns.std(1) * 400**0.5 > 1.645
    assert resealed["power"]["sharpe_2"] == pytest.approx(passes.mean(), abs=0.025)


def test_a_series_is_extended_on_its_own_schedule_listed_and_removed(data):
    days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=24), "dvol": range(24)})
    days[:23].to_csv("first.csv", index=False)
    days[21:].to_csv("weekdays.csv", index=False)
    data("import first.csv --name DVOL --series")
    info = json.loads(data("import weekdays.csv --name DVOL --series --json"))
    assert (info["rows"], info["added_rows"], info["lag_seconds"]) == (24, 1, 86_400)
    data("import first.csv --name Meetings --events --notice 2w")
    assert "2w before" in data("list")
    data("remove DVOL")
    assert [each["name"] for each in json.loads(data("list --json"))["series"]] == ["Meetings"]
    with pytest.raises(DataError, match="--lag does not apply to a market"):
        data("import long.csv --name BTC --lag 1d")


def test_a_file_of_several_markets_is_stored_whole_or_not_at_all(data):
    wide = pd.DataFrame({"timestamp": pd.date_range("2024-01-01", periods=3), "Up": 60, "Down": 41})
    wide.to_csv("wide.csv", index=False)
    data("import long.csv --name E/Down")
    with pytest.raises(DataError, match="E/Down holds"):
        data("import wide.csv --name E")
    imported = json.loads(data("import wide.csv --name F --json"))["markets"]
    assert [(each["name"], each["first"]["close"]) for each in imported] == [("F/Up", 0.6), ("F/Down", 0.41)]
    assert len(json.loads(data("list --json"))["markets"]) == 4


def test_a_download_that_ended_on_an_unfinished_bar_can_be_extended(data, walk):
    frame = pd.read_csv("short.csv")
    frame.loc[2399, ["high", "low", "close", "volume"]] = [*[frame.open[2399]] * 3, 0.25]
    frame.to_csv("early.csv", index=False)
    data("import early.csv --name BTC")
    assert "was stored while still forming" in data("import long.csv --name BTC")
    assert "the stored one is kept" in data("import early.csv --name BTC")
    with Store() as store:
        assert store.markets.load("BTC").fingerprint() == walk("BTC").fingerprint()


@pytest.mark.parametrize(
    ("row", "factors"),
    [
        (-2, {"volume": 2}),
        (-1, {"close": 1.001}),
        (-1, {"open": 1.001, "volume": 2}),
        (-1, {"high": 0.999, "volume": 2}),
        (-1, {"volume": 0.5}),
    ],
)
def test_a_change_that_more_trading_cannot_explain_is_refused(store, walk, row, factors):
    store.markets.add(walk("A", 0, 100))
    longer = walk("A")
    for column, factor in factors.items():
        getattr(longer.bars, column)[2400 + row] *= factor
    with pytest.raises(DataError, match="never rewritten"):
        store.markets.add(longer)


@pytest.mark.parametrize(("seconds_left", "rows"), [(1, 2399), (0, 2400)])
def test_a_bar_that_has_not_closed_is_left_out(data, day, seconds_left, rows):
    with Store(clock=SimulatedClock(day(100) - seconds_left)) as store:
        assert import_files(store, [Path("short.csv")], "BTC").rows == rows


def test_only_the_newest_value_of_a_series_can_be_updated(data):
    for name, values in {"early": [1, 2, 2.5], "late": [1, 2, 3, 4], "revised": [1, 2, 9, 4]}.items():
        days = pd.date_range("2024-01-01", periods=len(values))
        pd.DataFrame({"date": days, "vix": values}).to_csv(f"{name}.csv", index=False)
    said = [data(f"import {name}.csv --name VIX --series") for name in ("early", "late", "early")]
    assert "was 2.5, and is now updated" in said[1]
    with pytest.raises(DataError, match="never rewritten"):
        data("import revised.csv --name VIX --series")
    with Store() as store:
        assert store.series.load("VIX").value.tolist() == [1, 2, 3, 4]


def test_each_market_of_a_file_records_only_its_own_dropped_rows(data):
    bars = pd.read_csv("short.csv")[:50]
    both = pd.concat(
        {"A": bars, "B": bars.assign(high=bars.high.where(bars.index != 7, 1))}, names=["symbol"]
    )
    both.droplevel(1).to_csv("both.csv")
    imported = json.loads(data("import both.csv --name U --drop-bad-rows --json"))
    assert imported["dropped_rows"] == 1
    whole, *members = json.loads(data("list --json"))["markets"]
    assert whole["dropped_rows"] == 1
    for markets in (imported["markets"], members):
        assert {each["name"]: each["dropped_rows"] for each in markets} == {"U/A": 0, "U/B": 1}


def test_each_command_that_reads_a_file_takes_its_columns(data):
    bars = pd.read_csv("short.csv")[:50]
    bars.rename(columns={"close": "Ende", "low": "Unten"}).to_csv("odd.csv", index=False)
    flags = "--columns close=Ende --columns low=Unten --json"
    assert json.loads(data(f"check odd.csv {flags}"))["markets"][0]["rows"] == 50
    assert json.loads(data(f"import odd.csv --name M {flags}"))["first"]["close"] == pytest.approx(
        bars.close[0]
    )
    command = Commands()
    command.command()(backtest)
    plain, named = (
        json.loads(
            CliRunner().invoke(command, ["long_entry = close > 0; max_bars = 2", *line.split()]).stdout
        )
        for line in (f"--data odd.csv {flags}", "--data odd.csv --columns low=4,close=5 --json")
    )
    assert plain["trades"] == named["trades"] != []


def test_the_advice_on_a_volume_of_unknown_unit_settles_it(data):
    bars = pd.read_csv("short.csv")[:50].assign(volume=1e6)
    bars.rename(columns=str.title).to_csv("coin.csv", index=False)
    assert "with --replace and --columns volume=Volume" in "".join(
        json.loads(data("import coin.csv --name M --json"))["notes"]
    )
    for flags, is_unknown in [("", True), ("--replace --columns volume=Volume", False)]:
        data(f"import coin.csv --name M {flags}")
        with Store() as store:
            market = store.markets.load("M")
        assert market.volume_unit_unknown == market.volume_may_be_money == is_unknown
    bars.assign(volume=12.5).rename(columns=str.title).to_csv("exchange.csv", index=False)
    assert "capacity" not in data("import exchange.csv --name N --json")


def test_one_return_across_years_out_of_an_index_does_not_join_two_shares(data):
    days = pd.bdate_range("2013-01-01", periods=1200, name="date")
    steps = np.random.default_rng(0).normal(0.001, 0.005, (len(days), 2))
    closes = pd.DataFrame(50 * np.exp(steps.cumsum(0)), days, ["AAA", "BBB"]).assign(COPY=lambda all: all.BBB)
    closes.iloc[100:1100, 1] = np.nan
    closes.to_csv("index.csv")
    markets = [json.loads(data(f"import index.csv --name {each} --select {each} --json")) for each in closes]
    assert [each["shares_ledger_with"] for each in markets] == [[], [], ["BBB"]]
