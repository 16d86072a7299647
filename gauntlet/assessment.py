"""A verdict on returns made elsewhere. Nothing shows how they were made, so it is never a certificate."""

import math
from bisect import bisect_left
from pathlib import Path
from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import Field

from forven_core.clock import DAY_SECONDS
from forven_core.display import Displayed
from forven_core.errors import DataError
from forven_core.markets.bars import Floats, Ints, bar_opens
from forven_core.markets.reader.returns import TrackRecords
from forven_core.markets.timeframe import months_in
from forven_core.model import Model
from forven_core.strategies.tear_sheet import TearSheet
from gauntlet.bootstrap import resampled_sharpes
from gauntlet.statistics import CONFIDENCE, Sample, haircut, minimum_track_record
from gauntlet.variants import deflated, effective_trials, select_best

MIN_PERIODS = 30
MAX_TRIALS = 10**9
_TWO_SIDED = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_LEADERS = 10
_TOO_GOOD = 5.0  # an annual Sharpe


class Alpha(Model):
    """From a regression on the benchmark, over the periods that both have."""

    benchmark: str
    periods: int
    beta: float
    alpha: float = Field(description="The yearly return that the benchmark does not explain.")
    interval: tuple[float, float] = Field(description="95%.")
    probability: float = Field(description="As `deflated_sharpe`, for the returns that are left.")


class Assessment(Displayed, Model):
    """Figures are of the best variant. Sharpe ratios are annual, and over a rate of 0."""

    verdict: Literal["passed", "failed", "undecided"]
    reason: str
    variants: int
    best: str
    sharpe: float
    sharpe_interval: tuple[float, float] = Field(description="95%, before allowing for the trials.")
    trials: int = Field(description="Those declared, or the effective ones if they are more.")
    effective_trials: int = Field(description="How many independent variants these amount to.")
    deflated_sharpe: float = Field(description="The confidence that it beats the luckiest of the trials.")
    most_trials: int = Field(description="The most with which that would be above 0.95, up to a billion.")
    haircut_sharpe: float = Field(description="What one trial would need to be as surprising.")
    pbo: float | None = Field(
        description="How often the best in half of the periods is below median in the rest."
    )
    bootstrap_positive: float = Field(description="The share of block resamples with a positive Sharpe.")
    bootstrap_interval: tuple[float, float]
    years: float
    years_needed: float | None = Field(description="For this Sharpe to pass with these trials.")
    against_benchmark: Alpha | None
    leaders: dict[str, float] = Field(description="The highest Sharpe ratios, by variant.")
    tear_sheet: TearSheet
    warnings: list[str]
    notes: list[str] = Field(default_factory=list, description="How the file was read.")
    report: Path | None = None
    sharpes: list[float] = Field(default_factory=list, exclude=True)


def assess_records(
    records: TrackRecords, trials: int | None = None, benchmark: TrackRecords | None = None
) -> Assessment:
    per_year, root = records.periods_per_year, math.sqrt(records.periods_per_year)
    lengths = (~np.isnan(records.returns)).sum(axis=1)
    eligible = lengths >= min(MIN_PERIODS, lengths.max())
    returns = records.returns if eligible.all() else records.returns[eligible]
    names = [name for name, kept in zip(records.names, eligible, strict=True) if kept]
    found = select_best(returns, per_year, trials)
    known = ~np.isnan(returns[found.best])
    times, own, sample = records.times[known], returns[found.best, known], found.sample
    if len(own) < 3:
        raise DataError(f"The longest record has {len(own)} returns. Give a longer one.")
    ratio, margin = sample.sharpe * root, _TWO_SIDED * math.sqrt(sample.spread / (len(own) - 1)) * root
    resampled, needed = resampled_sharpes(own) * root, minimum_track_record(sample, trials=found.trials)
    alpha = benchmark and _alpha(returns, found.best, found.trials, records, benchmark)
    draft = Assessment(
        verdict="undecided",
        reason="",
        variants=len(records.names),
        best=names[found.best],
        sharpe=ratio,
        sharpe_interval=(ratio - margin, ratio + margin),
        trials=found.trials,
        effective_trials=found.effective_trials,
        deflated_sharpe=found.deflated_sharpe,
        most_trials=bisect_left(
            range(1, MAX_TRIALS + 1), True, key=lambda n: deflated(sample, n) <= CONFIDENCE
        ),
        haircut_sharpe=min(ratio, haircut(sample, found.trials).sharpe * root),
        pbo=found.pbo,
        bootstrap_positive=np.mean(resampled > 0),
        bootstrap_interval=np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist(),
        years=len(own) / per_year,
        years_needed=needed / per_year if math.isfinite(needed) else None,
        against_benchmark=alpha,
        leaders={names[at]: found.sharpes[at] for at in np.argsort(-found.sharpes, kind="stable")[:_LEADERS]},
        tear_sheet=TearSheet.of(times, own, per_year),
        warnings=[],
        sharpes=found.sharpes.tolist(),
    )
    verdict, reason = _verdict(draft)
    warnings = _warnings(draft, sample, trials, int((~eligible).sum()))
    return draft.model_copy(update={"verdict": verdict, "reason": reason, "warnings": warnings})


def _verdict(found: Assessment) -> tuple[str, str]:
    periods, alpha = found.tear_sheet.periods, found.against_benchmark
    if periods < MIN_PERIODS or found.years < 0.95:  # A calendar year of a market has holidays.
        return "undecided", (
            f"The record is too short to judge: {periods:,} periods, or {found.years:.2f} years. "
            f"A year and {MIN_PERIODS} periods are needed."
        )
    if found.sharpe <= 0:
        return "failed", f"It does not make money: its Sharpe is {found.sharpe:.2f}."
    tried = f"as the best of {found.trials:,} trials" if found.trials > 1 else "as the only thing tried"
    said = (
        f"A Sharpe of {found.sharpe:.2f} over {found.years:.1f} years, {tried}, beats luck with "
        f"{_confidence(found.deflated_sharpe)} confidence, and over {CONFIDENCE:.0%} is needed."
    )
    if found.deflated_sharpe <= CONFIDENCE:
        return "failed", said
    if found.bootstrap_positive <= CONFIDENCE:
        return (
            "failed",
            f"{said} But only {found.bootstrap_positive:.1%} of resamples of its record make money.",
        )
    if found.tear_sheet.total_return <= 0:
        return "failed", f"{said} But compounded at this size, it loses {-found.tear_sheet.total_return:.0%}."
    if alpha and alpha.probability <= CONFIDENCE:
        return "failed", (
            f"{said} But without what the benchmark explains, {alpha.alpha:+.1%} a year is left, and that beats "
            f"luck with only {_confidence(alpha.probability)}."
        )
    return "passed", said


def _confidence(probability: float) -> str:
    return "over 99.9%" if probability > 0.999 else f"{probability:.1%}"


def _warnings(found: Assessment, sample: Sample, declared: int | None, too_short: int) -> list[str]:
    passes, highest = found.deflated_sharpe > CONFIDENCE, next(iter(found.leaders))
    said = {
        f"No count of trials was given, so only what is here is counted. It would fail as the best of more than "
        f"{found.most_trials:,}. Give all that you tried as --trials.": passes
        and declared is None
        and found.most_trials < MAX_TRIALS,
        f"These variants alone amount to {found.effective_trials:,} trials, so that count is used in place of "
        "the one given.": declared is not None and declared < found.effective_trials,
        "No benchmark was given, so holding a market that rose counts as an edge. Give one as --benchmark.": passes
        and found.against_benchmark is None,
        f"A Sharpe above {_TOO_GOOD:g} more often comes from a look at the future, or from costs left out, than "
        "from an edge.": found.sharpe > _TOO_GOOD,
        f"Its returns resemble the ones before, as smoothed or overlapping ones do. Its {sample.periods:,} periods "
        f"count as {sample.independent_periods:,.0f}, and its Sharpe is overstated.": sample.dependence > 1.5,
        f"{highest[:60]!r} has a higher Sharpe, over a shorter record that is weaker evidence.": (
            found.leaders[highest] > found.sharpe + 1e-9 and found.sharpe > 0
        ),
        f"Variants with under {MIN_PERIODS} returns were passed over: {too_short:,}.": too_short > 0,
    }
    return [text for text, holds in said.items() if holds]


def _alpha(returns: Floats, best: int, trials: int, records: TrackRecords, benchmark: TrackRecords) -> Alpha:
    """Variants that all hold the market look alike, so their trials are counted again once it is taken out."""
    market = max(
        _on_dates(benchmark, records.times, records.bar_seconds),
        key=lambda each: abs(np.nansum(each * returns[best])),
    )
    shared = ~np.isnan(market) & ~np.isnan(returns[best])
    periods, own = int(shared.sum()), int((~np.isnan(returns[best])).sum())
    if periods < max(3, own / 2) or not np.ptp(market[shared]):
        raise DataError(
            f"The benchmark has returns for {periods:,} of the record's {own:,} periods. "
            "Give one that covers at least half of them, and that varies."
        )
    market, returns = market[shared], np.nan_to_num(returns[:, shared])
    centred = market - market.mean()
    betas = returns @ centred / (centred @ centred)
    left = returns - betas[:, None] * market
    sample, per_year = Sample.of(left[best]), records.periods_per_year
    alpha = float(left[best].mean()) * per_year
    margin = _TWO_SIDED * float(left[best].std(ddof=2)) * per_year / math.sqrt(sample.independent_periods)
    return Alpha(
        benchmark=benchmark.names[0],
        periods=periods,
        beta=betas[best],
        alpha=alpha,
        interval=(alpha - margin, alpha + margin),
        probability=deflated(sample, max(trials, effective_trials(left))),
    )


def _on_dates(benchmark: TrackRecords, times: Ints, bar_seconds: int) -> list[Floats]:
    """Its returns compounded over each of these periods, for each way to read their dates.

    A month is a calendar's. A week may be dated by its last day, as pandas does, or by its first, as exchanges do.
    """
    if benchmark.bar_seconds > bar_seconds:
        raise DataError("The benchmark's bars are longer than the record's. Give one with bars as short.")
    if months_in(bar_seconds):
        starts = bar_opens(times, bar_seconds)
        spans = [(starts, bar_opens(starts + bar_seconds + bar_seconds // 2, bar_seconds))]
    else:
        ends = times + DAY_SECONDS
        spans = [(np.append(ends[0] - bar_seconds, ends[:-1]), ends)]
        if bar_seconds > DAY_SECONDS:
            spans.append((times, np.append(times[1:], times[-1] + bar_seconds)))
    return [_compounded(benchmark, *each) for each in spans]


def _compounded(benchmark: TrackRecords, starts: Ints, ends: Ints) -> Floats:
    first, last = np.searchsorted(benchmark.times, [starts, ends])
    growth = np.append(0, np.cumsum(np.log1p(np.maximum(benchmark.returns[0], -1 + 1e-12))))
    covered = (ends > benchmark.times[0]) & (starts <= benchmark.times[-1])
    return np.where(covered, np.expm1(growth[last] - growth[first]), np.nan)
