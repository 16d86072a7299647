"""Made-up results, and a reader of the pages that show them."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from html.parser import HTMLParser

import numpy as np

from forven_actors.operations.results import ArchiveCell, Candidate, FunnelStep, ResearchResult
from forven_core.config import Costs
from forven_core.evidence import Check
from forven_core.markets.bars import Market
from forven_core.markets.generated import noise_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

START, HOUR, DAY = 1_577_836_800, 3600, 86_400
SEAL = START + 260 * DAY
MARKUP = """'></script><img src="x" onerror="alert(1)">"""


def make_backtest(days=400, market="BTC", bar_seconds=HOUR):
    bars = noise_market(market, 1, years=days / 365, bar_seconds=bar_seconds).bars
    bars = replace(bars, timestamp=np.arange(START, START + days * DAY, bar_seconds))
    rule = parse("long_entry = weekday == 0 and hour == 0\nlong_exit = weekday == 5\nsize = 0.5")
    return replace(Backtester(Market(market, bars, bar_seconds)).run(rule), funding_paid=0.05)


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
