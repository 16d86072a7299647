"""What searches and research campaigns return."""

from datetime import datetime
from pathlib import Path

from pydantic import Field

from forven_core.config import Costs
from forven_core.display import Displayed, Listing
from forven_core.evidence import Check, Verdict
from forven_core.model import Model


class Member(Model):
    """A stored strategy, with its figures on the open bars. Several markets make one account."""

    id: str
    source: str
    sharpe: float
    skill_sharpe: float
    total_return: float
    daily_drawdown: float = Field(description="The deepest fall of equity marked at each day's end.")
    trades: int
    complexity: int | None = Field(description="A bred rule's length, in bits of choice.")


class ArchiveCell(Model):
    """The best skill Sharpe found for one behaviour."""

    holding: str
    direction: str
    exposure: str
    style: str
    skill_sharpe: float


class SearchResult(Displayed, Model):
    markets: list[str]
    generated: bool = Field(description="Some market's prices are generated, not real.")
    costs: Costs
    seed: int
    sealed_from: datetime
    generations: int
    total_generations: int = Field(description="With those of the earlier runs that this one carried on.")
    evaluated: int = Field(description="Distinct genomes backtested.")
    cache_hits: int
    search_seconds: float
    search_bars: int
    archive_coverage: float
    archive_axes: dict[str, list[str]] = Field(description="Each behaviour's labels, in order.")
    archive: Listing[ArchiveCell]
    evicted: int = Field(description="Elites that a dream found fragile.")
    front: Listing[Member] = Field(description="By skill Sharpe, the best first.")


class Candidate(Displayed, Member):
    markets: list[str] = Field(default_factory=list)
    generated: bool = False
    verdict: Verdict
    reason: str
    robustness: float = Field(description="From 0 to 100, for ranking.")
    look: int | None = Field(description="Which look at the sealed bars it took, if any.")
    checks: Listing[Check]
    warnings: list[str] = Field(default_factory=list, description="Likely mistakes in its rule.")


class FunnelStep(Model):
    name: str
    remaining: int
    fell: dict[str, int] = Field(description="How many fell here, by reason.")


class ResearchResult(SearchResult):
    verdict: Verdict
    reason: str
    looks: int = Field(description="Looks taken so far at these markets' sealed bars.")
    workspace_looks: int
    expected_false_certificates: float
    funnel: list[FunnelStep]
    candidates: Listing[Candidate] = Field(description="The finalist first, then the best that fell.")
    finalist: str | None = Field(None, description="The id of the one that passed every check on open bars.")
    report: Path | None

    @property
    def certified(self) -> Listing[Candidate]:
        return Listing(each for each in self.candidates if each.verdict is Verdict.CERTIFIED)
