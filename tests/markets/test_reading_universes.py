import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from typer.testing import CliRunner

from forven_actors import HiveController
from forven_actors.cli.data import app
from forven_core.errors import DataError
from forven_core.markets.bars import MemberTerms
from forven_core.markets.reader import read_source
from forven_core.store import Store

DAYS = pd.bdate_range("2015-01-01", periods=1000, name="date").delete(slice(7, None, 30))


def closes(seed):
    return (100 * np.exp(np.random.default_rng(seed).normal(0, 0.01, len(DAYS)).cumsum())).round(6)


@pytest.fixture
def long():
    return pd.concat(
        [
            pd.DataFrame(
                {
                    "date": DAYS,
                    "symbol": name,
                    "open": close,
                    "high": close + 1,
                    "low": close - 1,
                    "close": close,
                }
            )
            for name, close in zip("ABC", map(closes, range(3)), strict=True)
        ],
        ignore_index=True,
    )


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def scaled(frame, symbol, since, factor):
    frame.loc[(frame.symbol == symbol) & (frame.date >= DAYS[since]), "open":"close"] *= factor
    return frame


def test_an_import_describes_the_whole_universe_and_says_when_none_ends(data, long, tmp_path):
    long.assign(carry=-long.close / 1000).to_csv("long.csv", index=False)
    (tmp_path / "members.csv").write_text("Symbol;Group;cost_bps\nA;FX;2,5\nb;Oil;\nZ;FX;1\n")
    found = json.loads(data("import long.csv --name U --members members.csv --json"))
    assert (found["name"], found["rows"], found["timeframe"], found["gaps"]) == ("U", len(long), "1d", 0)
    assert found["sealed_from"][:10] == str(DAYS[int(0.65 * len(DAYS))].date())
    assert found["first"]["close"] == long.close[0]
    assert all(words in " ".join(found["notes"]) for words in ("also lists 'Z'", "does not list C"))
    with Store() as store:
        a, b = store.markets.load("U/A"), store.markets.load("U/B")
    assert (a.terms, b.terms, a.closes_only) == (MemberTerms("FX", 2.5), MemberTerms("Oil"), False)
    assert b.columns["carry"].value == pytest.approx(-closes(1) / 1000)
    assert "U/A" not in data("list")
    assert "survivors only" in data("check U")

    long[:500].assign(symbol="D").to_csv("ended.csv", index=False)
    assert "end early: 1 of 4" in data("import ended.csv --name U")


def test_a_check_tells_the_smallest_sharpe_that_could_be_certified(data, long):
    long.to_csv("long.csv", index=False)
    sealed_from = json.loads(data("import long.csv --name U --json"))["sealed_from"]
    (checked,) = json.loads(data("check --json"))["markets"]
    years = ((DAYS[-1] - pd.Timestamp(sealed_from[:10])).days + 1) / 365.25
    assert checked["smallest_sharpe"] == pytest.approx(norm.ppf(0.95) / years**0.5, rel=1e-3)


def test_a_jump_in_doubt_ends_one_member_until_it_is_settled(data, long):
    frame = scaled(long, "B", 300, 100)
    frame[frame.date < DAYS[600]].to_csv("first.csv", index=False)
    found = json.loads(data("import first.csv --name U --json"))
    assert [each["rows"] for each in found["markets"]] == [600, 300, 600]
    assert "Left out the later bars of U/B. first.csv row 902: the price rises" in " ".join(found["notes"])
    assert json.loads(data("import first.csv --name U --jumps splice --json"))["spliced_jumps"] == 1

    scaled(frame, "C", 700, 100).to_csv("later.csv", index=False)
    found = json.loads(data("import later.csv --name U --json"))
    assert [each["rows"] for each in found["markets"]] == [len(DAYS), len(DAYS), 600]
    assert "Left out the new bars of U/C" in " ".join(found["notes"])


def test_a_further_cell_that_is_no_number_is_unknown_and_named(long):
    long["carry"] = ["0.5", "high", None, *["0.25"] * (len(long) - 3)]
    reading = read_source(long, "U")
    np.testing.assert_equal(reading.markets[0].columns["carry"].value[:4], [0.5, np.nan, np.nan, 0.25])
    assert "'high' in The frame row 1" in " ".join(reading.tally.notes)


def test_many_bad_rows_stop_the_import(long):
    long.loc[::4, "high"] = 1
    with pytest.raises(DataError, match="--drop-bad-rows"):
        read_source(long, "U")
    assert read_source(long, "U", drop_bad_rows=True).tally.dropped_rows == len(long[::4])


def test_a_sparse_member_has_its_universes_timeframe_and_calendar(long):
    sparse = (long.symbol == "B") & (long.date.dt.day_of_week != 4) & (long.date < DAYS[-40])
    weekly = (long.symbol == "C") & (long.date.dt.day_of_week != 4)
    reading = read_source(long[~sparse & ~weekly], "U")
    assert [(each.bar_seconds, each.days_per_year) for each in reading.markets] == [(86400, 252)] * 2
    assert reading.left_out == ["U/C"]
    reading = read_source(long[~sparse & ~weekly][["date", "symbol", "close"]], "U")
    assert [(each.bar_seconds, each.closes_only) for each in reading.markets] == [(86400, True)] * 3


@pytest.mark.parametrize("headings", [("close", "price"), ("adj_close", "close")])
@pytest.mark.parametrize("method", ["differences", "ratios"])
def test_a_future_earns_the_moves_of_the_contract_held(method, headings):
    """Each roll is into a contract that is 5% cheaper, so by differences the early prices are negative."""
    gain, is_roll = closes(0)[1:] / closes(0)[:-1], np.arange(1, len(DAYS)) % 40 == 0
    real = 100 * np.append(1, gain * np.where(is_roll, 0.95, 1)).cumprod()
    points = np.append(0, real[:-1] * (gain - 1)).cumsum()
    adjusted = points - points[-1] - 5 if method == "differences" else closes(0) * real[-1] / closes(0)[-1]
    frame = pd.DataFrame(dict(zip(headings, (adjusted, real), strict=True)), DAYS).sample(
        frac=1, random_state=0
    )
    market = read_source(frame, "F", instrument="future").market
    assert market.bars.close[1:] / market.bars.close[:-1] == pytest.approx(gain)
    assert {name: each.value.tolist() for name, each in market.columns.items()} == {"price": real.tolist()}


def test_a_difference_adjusted_bar_keeps_its_range():
    rows = [(-11, -9, -12, -10, 50), (-9, -4, -10, -5, 55), (-5, 6, -5, 6, 40), (6, 8, 2, 2, 36)]
    frame = pd.DataFrame(rows, DAYS[:4], ["open", "high", "low", "close", "price"])
    bars = read_source(frame, "F", instrument="future").market.bars
    assert (bars.open[1], bars.high[1], bars.low[1]) == pytest.approx((51, 56, 50))
    assert bars.close == pytest.approx([50, 55, 66, 59.4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol,cost_bps\nA,-1", "row 2: cost_bps is '-1'"),
        ("symbol,multiplier\nA,1\nB,lots", "row 3: multiplier is 'lots'"),
        ("symbol,group\nA,x\nA,y", "again"),
        ("symbol,group\nQ,x", "lists none of A, B, C"),
        ("A,x", "heading symbol"),
    ],
)
def test_a_bad_members_file_is_refused(long, tmp_path, text, cause):
    (path := tmp_path / "members.csv").write_text(text)
    with pytest.raises(DataError, match=cause):
        read_source(long, "U", members=path)


def test_universes_from_frames_and_from_stored_markets(data, tmp_path):
    wide = pd.DataFrame({"x": closes(0), "y": closes(1)}, DAYS)
    with HiveController() as hive:
        terms = pd.DataFrame({"symbol": ["x"], "multiplier": [50]})
        assert hive.add_market("U", wide, members=terms).member_count == 2
        hive.add_market("Z", pd.DataFrame({"close": closes(2)}, DAYS))
    (tmp_path / "members.csv").write_text("symbol,group\ny,Oil\nZ,FX\n")
    grouped = json.loads(data("group U Z --name V --members members.csv --json"))
    assert (grouped["member_count"], grouped["shares_ledger_with"]) == (3, ["U"])
    with Store() as store:
        terms = [store.markets.load(name).terms for name in store.markets.members(["V"])]
    assert terms == [MemberTerms(multiplier=50), MemberTerms("Oil"), MemberTerms("FX")]


@pytest.mark.parametrize(("file", "members", "dropped"), [("sp500", 640, 41), ("coins", 329, 1)])
def test_real_universes_need_no_flags(shared, file, members, dropped):
    reading = read_source(shared / "data" / "universes" / f"{file}-1d.parquet", "U")
    assert (len(reading.markets), reading.tally.dropped_rows) == (members, dropped)
