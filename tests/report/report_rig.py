"""Made-up results, and a reader of the pages that show them."""

import json
from datetime import UTC, datetime
from html.parser import HTMLParser

import numpy as np

from forven_actors.operations.results import ArchiveCell, Candidate, FunnelStep, ResearchResult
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
        days_per_year=365,
        holdings=None,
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


def make_check(value=0.01, threshold=0.05, text="monte_carlo"):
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
