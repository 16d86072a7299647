import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from report_rig import HOUR, MARKUP, SEAL, Page, make_backtest, make_check, make_result

from forven_actors.report import figures
from forven_actors.report.page import Gauge, gauge, template, write_page
from forven_actors.report.series import periods, thin
from forven_core.markets.bars import Series
from forven_core.markets.generated import noise_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from forven_core.strategies.tear_sheet import drawdown


@pytest.fixture
def render(tmp_path):
    def render(result, **backtests):
        path = write_page(tmp_path, "research", template("report.html"), result=result, backtests=backtests)
        return Page(path.read_text(encoding="utf-8"))

    return render


def test_the_verdict_leads_and_every_figure_is_valid_plotly(render):
    page = render(make_result(), first=make_backtest(), second=make_backtest(260))
    assert page.text.split()[:3] == ["1", "rule", "certified"]
    assert "0.15 false certificates" in page.text
    assert "generated" not in page.text
    kinds = [go.Figure(figure).data[0].type for figure in page.figures]
    assert kinds == ["scatter", "scatter", "waterfall", "scatter", "waterfall", "scatter", "heatmap"]


def test_text_stays_text_and_nothing_is_loaded(render):
    page = render(make_result(MARKUP), first=make_backtest(market=MARKUP))
    assert f"long_entry = close < open  # {MARKUP}" in page.text
    assert [tag.get("src") or tag["href"] for _, tag in page.tags if {"src", "href"} & set(tag)] == ["data:,"]
    assert "<img" not in json.dumps(page.figures)


def test_a_campaign_that_found_nothing_still_has_a_report(render):
    empty = make_result(generated=True, verdict="rejected", candidates=[], front=[], archive=[], funnel=[])
    text = render(empty).text
    assert "Nothing certified" in text
    assert "generated, not real" in text


def test_a_page_takes_the_next_number_and_a_failed_one_leaves_nothing(render, tmp_path, monkeypatch):
    render(make_result())
    render(make_result())
    monkeypatch.setattr("pathlib.Path.write_bytes", lambda path, html: path.touch() or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        render(make_result())
    assert sorted(each.name for each in (tmp_path / "reports").iterdir()) == [
        "research-0001.html",
        "research-0002.html",
    ]


def test_only_a_backtest_past_the_seal_is_shaded():
    (shade,) = figures.equity_figure(make_backtest(), SEAL)["layout"]["shapes"]
    assert (shade["x0"], shade["x1"]) == ("2020-09-17T00:00", "2021-02-03T23:00")
    assert "shapes" not in figures.equity_figure(make_backtest(260), SEAL)["layout"]


def test_the_heat_map_puts_a_cell_under_its_labels():
    trace = figures.archive_figure(make_result())["data"][0]
    assert (trace["x"][1], trace["y"][0]) == (["hours", "days"], ["long", "short"])
    assert trace["z"] == [[None, 0.9], [None, None]]


def test_a_long_history_is_thinned_without_losing_its_worst_fall():
    backtest = make_backtest(2100, bar_seconds=300)
    figure = figures.equity_figure(backtest, SEAL)
    equity = pd.Series([1, *backtest.equity])
    assert min(figure["data"][2]["y"]) == pytest.approx((equity / equity.cummax() - 1).min(), rel=1e-4)
    assert len(json.dumps(figure)) < 200_000


@pytest.mark.parametrize("length", [1, 2, 1600, 1601, 12_345])
def test_thinning_keeps_ends_and_extremes(length):
    values = np.random.default_rng(length).normal(size=length)
    assert {0, length - 1, values.argmin(), values.argmax()} <= set(thin(values)) <= set(range(length))


def test_drawdown_counts_from_starting_equity():
    assert drawdown(np.array([0.5, 2.0, 1.5, 0.0])).tolist() == [0.5, 0, 0.25, 1]


def test_open_and_sealed_periods_compound_to_the_whole():
    whole = make_backtest()
    opened, sealed = periods(whole, SEAL)
    assert (opened.last, sealed.first) == (SEAL - HOUR, SEAL)
    assert (1 + opened.total_return) * (1 + sealed.total_return) == pytest.approx(1 + whole.total_return)
    assert sealed.buy_and_hold_return == pytest.approx(np.prod(1 + whole.market_returns[260:]) - 1)
    assert (opened.trades, sealed.trades) == (37, 20)  # the Mondays


def test_open_bars_have_one_buy_and_hold_wherever_in_a_day_the_seal_falls():
    market = noise_market("X", 1, years=0.1, bar_seconds=HOUR)
    times = market.bars.timestamp
    backtester = Backtester(replace(market, funding=Series(times, times, np.full(len(times), 1e-4))))
    rule = parse("long_entry = hour == 3\nmax_bars = 2")
    opened = periods(backtester.run(rule), int(times[400]))[0]
    assert opened.buy_and_hold_return == backtester.run(rule, 0, 400).buy_and_hold_return


@pytest.mark.parametrize(
    ("value", "threshold", "expected"),
    [(1, 4, Gauge(0, 25, 100)), (-1, 1, Gauge(0, 50, 100)), (2, 0, Gauge(0, 100, 0)), (0, 0, Gauge(0, 0, 0))],
)
def test_a_gauge_runs_from_zero(value, threshold, expected):
    assert gauge(make_check(value, threshold)) == expected


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_a_browser_draws_the_charts(render, tmp_path):
    render(make_result(), first=make_backtest(), second=make_backtest(260))
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--dump-dom"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    command = ["chromium", *flags, (tmp_path / "reports/research-0001.html").as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout)
    assert sum("js-plotly-plot" in (tag.get("class") or "") for _, tag in page.tags) == 5
    assert len(page.figures) == 2  # the closed candidate's are yet to be drawn
