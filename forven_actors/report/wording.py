"""How results are put into words, the same in the terminal and in reports."""

from __future__ import annotations

import math
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from forven_actors.operations.backtesting import BacktestRun
    from forven_actors.operations.exporting import Export
    from forven_actors.operations.measurements import Audit, Calibration
    from forven_actors.operations.results import Candidate, Member, ResearchResult, SearchResult
    from forven_actors.operations.strategy_detail import StrategyDetail
    from forven_core.config import Costs
    from forven_core.evidence import Check
    from forven_core.options.surface import Surface
    from forven_core.strategies.result import Backtest

MISSING = "n/a"
GENERATED = "These prices are generated, not real. Nothing here says anything about a real market."
NO_FRONT = "No rule traded often enough. Breed more generations, or lower min_trades_per_year."
FLATTERED = (
    "These figures come from the bars that the rules were bred on, so they flatter them. "
    "'forven research' judges a finalist on the sealed bars."
)
RETURN_AND_PROFIT = "An agent's capital changes as it goes, so its return and its profit may differ in sign."
RANKED = "Simple rules that agree with other good ones rank first, whatever has the highest Sharpe."
AUDIT_MEANING = (
    "A small p says that the open bars hold a pattern which chance would not. Only the sealed bars can say "
    "whether it lasts."
)


def percent(fraction: float, signed: bool = True) -> str:
    if not math.isfinite(fraction):
        return MISSING
    style = ".2e" if abs(fraction) >= 1e7 else ",.0f" if abs(fraction) >= 10 else ".1f"
    return f"{100 * fraction:{'+' if signed else ''}{style}}%"


def ratio(value: float) -> str:
    return f"{value:.2f}" if math.isfinite(value) else MISSING


def number(value: float | None) -> str:
    """A figure of unknown scale, such as a check's value: three significant digits, or a whole number."""
    if value is None or not math.isfinite(value):
        return MISSING
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def price(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 100 else f"{amount:#.5g}"


def count(many: int, noun: str) -> str:
    return f"{many:,} {noun}{'' if many == 1 else 's'}"


def date(time: datetime | int, style: str = "%Y-%m-%d") -> str:
    return (time if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)).strftime(style)


def label(name: str) -> str:
    """`deflated_sharpe` as `Deflated Sharpe`."""
    words = name.replace("_", " ")
    for word in ("Sharpe", "Monte Carlo", "CPCV PBO"):
        words = words.replace(word.lower(), word)
    return words[:1].upper() + words[1:]


def fell(why: str) -> str:
    """A funnel's `failed beyond_luck` as `failed the check "Beyond luck"`."""
    verb, _, check = why.partition(" ")
    return f'failed the check "{label(check)}"' if verb == "failed" else why.replace("_", " ")


def costs(paid: Costs) -> str:
    by_price = (
        f", and {paid.binary_fee_bps / 1e4:g} * price * (1 - price) a share" if paid.binary_fee_bps else ""
    )
    return f"{paid.fee_bps:g} bps fee and {paid.slippage_bps:g} bps slippage a side{by_price}"


def costs_paid(result: Backtest) -> str:
    own = ", or a member's own cost_bps" if len(result.holdings.names) > 1 else ""
    return f"After {costs(result.costs)}{own}."


def benchmark(result: Backtest) -> str:
    return "Equal-weight basket" if len(result.holdings.names) > 1 else "Buy and hold"


def outcome(check: Check) -> str:
    return "passed" if check.passed else "failed" if check.decided else "undecided"


def span(result: Backtest) -> str:
    stamps = result.timestamp
    return f"{result.market}, {date(int(stamps[0]))} to {date(int(stamps[-1]))}, {count(len(stamps), 'bar')}"


def seal(run: BacktestRun) -> str:
    """Empty for a file of bars, which has none."""
    if run.look is not None:
        return f"This run read the sealed bars, and is recorded as look {run.look} at them."
    if run.sealed_from is None:
        return ""
    return (
        f"Stopped at the seal: bars from {date(run.sealed_from)} are kept for judging. "
        "--unseal (in Python, unseal=True) goes on, and counts as a look."
    )


def volatility(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.1%}"


def surface_summary(surface: Surface) -> str:
    return (
        f"The underlying is at {surface.underlying:,.6g}. For 30 days the level is {volatility(surface.level)} and "
        f"the skew {volatility(surface.skew)}. The term slope, to 90 days, is {volatility(surface.term_slope)}."
    )


def export_headline(found: Export) -> str:
    return f"{found.strategy.id} on {found.run.result.market}"


def effort(result: SearchResult) -> str:
    rules = count(result.evaluated, "distinct rule")
    return f"{', '.join(result.markets)}: {rules} backtested in {result.search_seconds:.1f} s"


def settings(result: SearchResult) -> str:
    generations = count(result.generations, "generation")
    if result.total_generations != result.generations:
        generations += f" ({result.total_generations:,} in all)"
    evicted = f" Evicted {count(result.evicted, 'fragile elite')}." if result.evicted else ""
    return (
        f"{generations} with seed {result.seed}, on {count(result.search_bars, 'bar')} before the seal at "
        f"{date(result.sealed_from)}, after {costs(result.costs)}. "
        f"The archive holds {result.archive_coverage:.0%} of behaviours.{evicted}"
    )


def open_figures(member: Member) -> str:
    return (
        f"On open bars: skill Sharpe {ratio(member.skill_sharpe)}, Sharpe {ratio(member.sharpe)}, "
        f"drawdown {percent(member.daily_drawdown, signed=False)} marked daily, {count(member.trades, 'trade')}."
    )


def standing(judged: Candidate | StrategyDetail) -> str:
    if not judged.look and any(check.sealed for check in judged.checks):
        return f"Robustness {judged.robustness:.0f} of 100. It was judged in a forward trial."
    look = f"look {judged.look}" if judged.look else "no look"
    return f"Robustness {judged.robustness:.0f} of 100. It took {look} at the sealed bars."


def role(first: Candidate) -> str:
    """What to call a campaign's first candidate, which may have fallen before the sealed bars."""
    return "Finalist" if any(check.sealed for check in first.checks) else "Best candidate"


def headline(result: ResearchResult) -> str:
    markets = ", ".join(result.markets)
    return {
        "certified": f"{count(len(result.certified), 'rule')} certified on {markets}",
        "rejected": f"Nothing certified on {markets}",
        "inconclusive": f"Too little evidence to decide on {markets}",
    }[result.verdict]


def looks(result: ResearchResult) -> str:
    return (
        f"These sealed bars have had {count(result.looks, 'look')}, and each one raises the bar for the "
        f"next. The workspace has taken {count(result.workspace_looks, 'look')} in all, from which luck "
        f"alone would be expected to give {result.expected_false_certificates:.2f} false certificates."
    )


def next_steps(result: ResearchResult) -> dict[str, str]:
    """Commands, and what each is for."""
    if not result.candidates:
        return {"forven data import --help": "add a longer history, or other markets"}
    best = result.candidates[0].id
    steps = {
        f"forven show {best}": "every check in full",
        f"forven export {best}": "its rule, trades and equity",
    }
    if result.certified:
        return steps | {f"forven why {best}": "its way to paper trading"}
    if result.candidates[0].look or result.verdict == "inconclusive":
        return steps | {f"forven trial {best}": "judge it on the bars to come, which often takes years"}
    return steps | {"forven data import --help": "search other markets, or a universe of many"}


def audit_headline(audit: Audit) -> str:
    return (
        f"{audit.market}: one search of its open bars, and {len(audit.shuffled_merits)} of shuffles of them"
    )


def audit_outcome(audit: Audit) -> str:
    searches = len(audit.shuffled_merits) + 1
    return f"The real search comes in place {audit.rank} of {searches}: p = {audit.p_value:.3g}."


def calibration_method(result: Calibration) -> str:
    kind = "universe" if result.plan.universes else "market"
    return (
        f"{count(result.plan.campaigns, 'campaign')} on each generated {kind}, at {result.seconds_per_market:.1f} s of "
        "one core each. Under each rate is its 95% interval. The five gates (deflated Sharpe, walk-forward, "
        f"overfitting, bootstrap and structural) were run on every {kind}'s best candidate, even where research "
        "took no look."
    )
