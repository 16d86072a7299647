"""Each command from its arguments to its output, on a small generated market."""

import re
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from forven_core.markets.bars import COLUMNS
from forven_core.markets.generated import noise_market

RULE = "long_entry = close > sma(close, 50)\nlong_exit = close < sma(close, 50)"


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    bars = noise_market("X", 1).bars[:30_000]
    path = tmp_path_factory.mktemp("prices") / "prices.parquet"
    frame = pd.DataFrame({column: getattr(bars, column) for column in COLUMNS})
    frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s", utc=True)).to_parquet(path)
    return path


@pytest.fixture
def market(document, prices):
    return document("data", "import", prices, "--name", "X")


@pytest.fixture
def small(tmp_path):
    path = tmp_path / "small.yaml"
    path.write_text("evolution: {islands: 1, population: 60}")
    return ["--market", "X", "--generations", 4, "--config", path]


def test_backtest_says_where_it_stopped_and_what_a_look_is(forven, market):
    stopped = forven("backtest", RULE, "--market", "X").out
    assert f"Stopped at the seal: bars from {market['sealed_from'][:10]}" in stopped
    assert "Buy and hold" in stopped
    unsealed = forven("backtest", RULE, "--market", "X", "--unseal").out
    assert "recorded as look 1" in unsealed
    assert "Stopped" not in unsealed


def test_backtest_of_a_file_prints_the_figure_in_its_json_and_obeys_cost_flags(forven, document, prices):
    command = ["backtest", RULE, "--data", prices]
    paid = document(*command)
    free = document(*command, "--fee-bps", 0, "--slippage-bps", 0)
    assert free["total_return"] > paid["total_return"]
    assert len(free["trades"]) == len(paid["trades"]) > 0
    text = forven(*command).out
    assert re.search(rf"Sharpe \(annual\) +{paid['sharpe']:.2f}", text)
    assert "seal" not in text
    page = Path(document(*command, "--report")["report"]).read_text(encoding="utf-8")
    assert (f">{paid['sharpe']:.2f}<" in page, "All bars" in page, page.count("data-figure='")) == (
        True,
        True,
        3,
    )


def test_buy_and_hold_has_its_own_sharpe_and_drawdown(forven, prices):
    bars = pd.read_parquet(prices).set_index("timestamp")
    growth = bars.close.resample("D").last() / bars.open.iloc[0]
    returns = growth / growth.shift(fill_value=1) - 1
    sharpe, fall = returns.mean() / returns.std() * 365**0.5, 1 - (growth / growth.cummax().clip(1)).min()
    text = forven("backtest", RULE, "--data", prices).out
    assert re.search(rf"Sharpe \(annual\) +\S+ +{sharpe:.2f}", text)
    assert f"daily {fall:.1%}" in text


def test_a_rule_with_no_exit_is_pointed_out(forven, document, market):
    rule = RULE.splitlines()[0]
    (warning,) = document("backtest", rule, "--market", "X")["warnings"]
    assert "long_exit = not long_entry" in warning
    assert all(
        "Nothing closes" in forven(name, rule, "--market", "X").out for name in ("backtest", "gauntlet")
    )


def test_a_file_given_as_a_market_is_sent_to_the_right_option(forven, prices):
    assert f"--data {prices}" in forven("backtest", RULE, "--market", prices).err


def test_a_front_member_reproduces_its_sharpe_at_its_own_costs(cluster, document, market, small):
    found = document("evolve", *small, "--fee-bps", 1)
    member = found["front"][0]
    assert (found["generations"], found["costs"]["fee_bps"]) == (4, 1)
    assert document("backtest", member["id"], "--market", "X")["sharpe"] == pytest.approx(member["sharpe"])


def test_dream_prints_the_front_and_its_best_rule(cluster, forven, market, small):
    result = forven("dream", *small)
    assert "Pareto front" in result.out
    assert "_entry = " in result.out
    assert "4/4" in result.err


def test_research_writes_a_report_of_its_candidates(cluster, document, market, small):
    found = document("research", *small)
    report = Path(found["report"])
    assert report.is_absolute()
    assert found["candidates"][0]["id"] in report.read_text(encoding="utf-8")


def test_research_names_every_check_and_its_next_steps_run(
    cluster, forven, document, market, small, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    text = forven("research", *small).out
    show, export, onward = (line.split() for line in re.findall(r"^  forven (.+?) +#", text, re.MULTILINE))
    words = " ".join(text.lower().split())
    assert all(check["name"].replace("_", " ") in words for check in document(*show)["checks"])
    assert forven(*export).code == forven(*onward).code == 0


def test_research_can_be_narrowed_and_kept_from_the_seal(cluster, forven, document, market, small):
    found = document("research", *small, "--indicator", "rsi", "--regime", "calm", "--no-look")
    assert found["looks"] == 0
    assert all("rsi(" in each["source"] and "calm" in each["source"] for each in found["front"])
    assert "'rsi'" in forven("evolve", *small, "--indicator", "rsj").err


def test_gauntlet_stores_the_verdict_that_show_prints(forven, document, market):
    judged = document("gauntlet", RULE, "--market", "X")
    assert (judged["verdict"], judged["looks"]) == ("rejected", 0)
    assert document("show", judged["id"])["checks"] == judged["checks"]
    shown = forven("show", judged["id"]).out.lower()
    assert all(check["name"].replace("_", " ") in shown for check in judged["checks"])


def test_audit_and_calibrate_print_their_findings(cluster, forven, market, small, tmp_path):
    assert re.search(r"[123] of 3", forven("audit", *small, "--shuffles", 2).out)
    config = tmp_path / "tiny.yaml"
    config.write_text("evolution: {islands: 1, population: 30, research_generations: 2}")
    printed = forven("calibrate", "--nulls", 1, "--edges", 0, "--years", 3, "--config", config).out
    assert "0 of 6" in printed


def test_an_unknown_market_is_one_line(cluster, forven, market):
    result = forven("research", "--market", "X", "--market", "NOPE")
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert "NOPE" in result.err


def test_demo_is_labelled_keeps_out_of_the_workspace_and_shows_the_way_to_paper(
    cluster, forven, document, forven_home, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    text = forven("demo", "--generations", 10).out
    reports = [Path(each) for each in re.findall(r"^Report: (.+)$", text, re.MULTILINE)]
    assert text.count("generated, not real") == len(set(reports)) == 3
    assert all("generated, not real" in each.read_text(encoding="utf-8") for each in reports)
    assert ("certificate on NOISE is false" in text) == ("rule certified on NOISE" in text)
    assert ("missed it" in text, "rule certified on PLANTED" in text) == (False, True)
    assert list(forven_home.iterdir()) == []
    monkeypatch.setenv("FORVEN_HOME", re.search(r"export FORVEN_HOME=(\S+)", text)[1])
    for line in re.findall(r"^  forven (.+?) +#", text.partition("forven serve")[0], re.MULTILINE):
        document(*line.split())
    assert [(each["stage"], each["markets"]) for each in document("agents")["agents"]] == [
        ("paper", ["PLANTED"])
    ]
