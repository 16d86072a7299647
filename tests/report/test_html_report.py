import json
import os
import shutil
import subprocess
from datetime import UTC, datetime
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

from forven_actors.report import figures
from forven_actors.report.page import Gauge, gauge, template, write_page
from forven_actors.report.series import drawdown, periods, thin
from forven_actors.results import ArchiveCell, Candidate, FunnelStep, ResearchResult
from forven_core.config import Costs
from forven_core.evidence import Check
from forven_core.strategies.result import Backtest, Trade

START, HOUR, DAY = 1_577_836_800, 3600, 86_400
SEAL = START + 260 * DAY
MARKUP = """'></script><img src="x" onerror="alert(1)">"""


def make_backtest(days=400, market="BTC", bar_seconds=HOUR):
    random = np.random.default_rng(1)
    timestamp = np.arange(START, START + days * DAY, bar_seconds)
    equity = np.cumprod(1 + random.normal(1e-4, 4e-3, len(timestamp)))
    daily = random.normal(1e-3, 0.03, days)
    return Backtest(
        market=market,
        costs=Costs(),
        total_return=equity[-1] - 1,
        buy_and_hold_return=np.prod(1 + daily) - 1,
        sharpe=1.0,
        skill_sharpe=0.9,
        max_drawdown=0.2,
        time_in_market=0.4,
        fees_paid=0.2,
        slippage_paid=0.1,
        trades=[Trade("long", int(t), 1, int(t) + HOUR, 1, "signal", 1, 0) for t in timestamp[::240]],
        timestamp=timestamp,
        equity=equity,
        days=START + DAY * np.arange(days),
        daily_returns=daily,
        skill_returns=daily,
        market_returns=daily,
        funding_paid=0.05,
        bars_missing_funding=0,
        exposure=np.ones(len(timestamp)),
    )


def make_check(value=0.01, threshold=0.05, text="deflated_sharpe"):
    return Check(name=text, value=value, threshold=threshold, passed=True, reason=text, metrics={text: text})


def make_result(text="plain", **changes):
    member = {
        "source": f"long_entry = close < open  # {text}",
        "sharpe": 1.0,
        "skill_sharpe": 0.9,
        "total_return": 0.5,
        "daily_drawdown": 0.2,
        "trades": 40,
        "complexity": 3,
    }
    checks = [make_check(text=text), make_check(value=None), make_check(value=float("nan"))]
    fields = {
        "markets": [text],
        "generated": False,
        "costs": Costs(),
        "seed": 1,
        "sealed_from": datetime.fromtimestamp(SEAL, UTC),
        "generations": 5,
        "total_generations": 5,
        "evaluated": 2500,
        "cache_hits": 3,
        "search_seconds": 1.0,
        "search_bars": 6240,
        "archive_coverage": 0.25,
        "archive_axes": {"holding": ["hours", "days"], "direction": ["long", "short"]}
        | {"exposure": ["low"], "style": [text]},
        "archive": [
            ArchiveCell(holding="days", direction="long", exposure="low", style=text, skill_sharpe=0.9)
        ],
        "evicted": 0,
        "front": [member | {"id": text}],
        "verdict": "certified",
        "reason": text,
        "looks": 1,
        "workspace_looks": 4,
        "expected_false_certificates": 0.15,
        "funnel": [FunnelStep(name=text, remaining=2, fell={text: 2498})],
        "candidates": [
            Candidate(
                **member, id="first", verdict="certified", reason=text, robustness=70, look=1, checks=checks
            ),
            Candidate(
                **member, id="second", verdict="rejected", reason=text, robustness=9, look=None, checks=checks
            ),
        ],
        "report": None,
    }
    return ResearchResult(**fields | changes)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        self.figures = [json.loads(tag["data-figure"]) for _, tag in self.tags if "data-figure" in tag]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += data


@pytest.fixture
def render(tmp_path):
    def render(result, **backtests):
        path = write_page(tmp_path, "research", template("report.html"), result=result, backtests=backtests)
        return Page(path.read_text(encoding="utf-8"))

    return render


def test_the_verdict_leads_and_every_figure_is_valid_plotly(render):
    page = render(make_result(), first=[make_backtest()], second=[make_backtest(260)])
    assert page.text.split()[:3] == ["1", "rule", "certified"]
    assert "0.15 false certificates" in page.text
    assert "generated" not in page.text
    kinds = [go.Figure(figure).data[0].type for figure in page.figures]
    assert kinds == ["scatter", "waterfall", "scatter", "waterfall", "scatter", "heatmap"]


def test_text_stays_text_and_nothing_is_loaded(render):
    page = render(make_result(MARKUP), first=[make_backtest(market=MARKUP)])
    assert f"long_entry = close < open  # {MARKUP}" in page.text
    assert [tag.get("src") or tag["href"] for _, tag in page.tags if {"src", "href"} & set(tag)] == ["data:,"]
    assert "<img" not in json.dumps(page.figures)


def test_a_campaign_that_found_nothing_still_has_a_report(render):
    empty = make_result(generated=True, verdict="rejected", candidates=[], front=[], archive=[], funnel=[])
    text = render(empty).text
    assert "Nothing certified" in text
    assert "generated, not real" in text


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
    assert (opened.trades, sealed.trades) == (26, 14)


@pytest.mark.parametrize(
    ("value", "threshold", "expected"),
    [(1, 4, Gauge(0, 25, 100)), (-1, 1, Gauge(0, 50, 100)), (2, 0, Gauge(0, 100, 0)), (0, 0, Gauge(0, 0, 0))],
)
def test_a_gauge_runs_from_zero(value, threshold, expected):
    assert gauge(make_check(value, threshold)) == expected


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_a_browser_draws_the_charts(render, tmp_path):
    render(make_result(), first=[make_backtest()], second=[make_backtest(260)])
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--dump-dom"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    command = ["chromium", *flags, (tmp_path / "reports/research-0001.html").as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout)
    assert sum("js-plotly-plot" in (tag.get("class") or "") for _, tag in page.tags) == 4
    assert len(page.figures) == 2  # the closed candidate's are yet to be drawn
