"""How results are put into words, the same in the terminal and in reports."""

import math
from datetime import UTC, datetime

from forven_actors.results import Candidate, ResearchResult
from forven_core.config import Costs
from forven_core.evidence import Check, Verdict

MISSING = "n/a"
GENERATED = "These prices are generated, not real. Nothing here says anything about a real market."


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


def costs(paid: Costs) -> str:
    return f"{paid.fee_bps:g} bps fee and {paid.slippage_bps:g} bps slippage a side"


def outcome(check: Check) -> str:
    return "passed" if check.passed else "failed" if check.decided else "undecided"


def role(first: Candidate) -> str:
    """What to call a campaign's first candidate, which may have fallen before the sealed bars."""
    return "Finalist" if any(check.sealed for check in first.checks) else "Best candidate"


def headline(result: ResearchResult) -> str:
    markets = ", ".join(result.markets)
    return {
        Verdict.CERTIFIED: f"{count(len(result.certified), 'rule')} certified on {markets}",
        Verdict.REJECTED: f"Nothing certified on {markets}",
        Verdict.INCONCLUSIVE: f"Too little evidence to decide on {markets}",
    }[result.verdict]


def looks(result: ResearchResult) -> str:
    return (
        f"These sealed bars have had {count(result.looks, 'look')}, and each one raises the bar for the "
        f"next. The workspace has taken {count(result.workspace_looks, 'look')} in all, from which luck "
        f"alone would be expected to give {result.expected_false_certificates:.2f} false certificates."
    )
