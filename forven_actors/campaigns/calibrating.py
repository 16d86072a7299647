"""Runs whole campaigns on markets whose truth is known, and counts the verdicts."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any, NamedTuple, TypeVar

import numpy as np

from forven_actors.operations.measurements import Calibration, CalibrationPlan, CalibrationRow, Rate
from forven_actors.operations.results import ResearchResult
from forven_core.config import Costs, GauntletConfig, HiveConfig
from forven_core.display import Reporter
from forven_core.errors import ConfigError
from forven_core.markets.bars import Market
from forven_core.markets.generated import FAMILIES, MAX_SHARPE, noise_market, planted_market
from forven_core.markets.generated.flaws import misdated, with_bounce, with_wicks
from forven_core.markets.resampled import random_signs
from forven_core.scratch import scratch_folder
from forven_core.store import Store
from forven_core.store.certificates import current_engine
from forven_core.strategies.history import History
from gauntlet.examination import run_gates
from gauntlet.judge import Case
from gauntlet.subject import Holdout

Research = Callable[[Store, str, Costs, int], ResearchResult]  # store, market, costs, seed
Outcome = dict[str, Any]
T = TypeVar("T")

NULLS = ("noise", "strong_drift", "low_costs", "random_signs", "false_wicks", "bounce", "misdated_input")
GATES = ("deflated_sharpe", "walk_forward", "cpcv_pbo", "bootstrap_robustness", "structural_validation")
_LOW_COSTS = Costs(fee_bps=0.1, slippage_bps=0)
# Markets of a kind take these in turn.
_DRIFTS = (1.5, -0.5)  # a year
_WICKS = (0, 0.3, 3)  # times their true length
_HALF_SPREADS_BPS = (20, 10, 50)
_MISDATINGS = ((1, 1), (1, 5), (24, 24), (168, 96))  # hours in a bar, and hours too early
_NAME = "CALIBRATION"


class Trial(NamedTuple):
    kind: str
    sharpe: float
    seed: int

    def turn(self, choices: Sequence[T]) -> T:
        return choices[self.seed // 1000 % len(choices)]


def calibrate(
    store: Store, plan: CalibrationPlan, config: HiveConfig, research: Research, report: Reporter
) -> Calibration:
    """Each market gets a scratch workspace. Only its outcome is kept in `store`, for resuming."""
    for sharpe in plan.sharpes:
        if not 0 < sharpe <= MAX_SHARPE:
            raise ConfigError(
                f"A planted Sharpe of {sharpe:g} is out of range. Give one above 0, up to {MAX_SHARPE:g}."
            )
    real = store.markets.load(plan.real_market) if plan.real_market else None
    settings = config.model_dump_json(include={"costs", "evolution", "gauntlet"})
    versions = (metadata.version("forven-actors"), current_engine())
    trials, outcomes = list(_trials(plan)), {}
    for done, trial in enumerate(trials):
        report("Calibrating", done, len(trials), trial.kind.replace("_", " "))
        source = real.fingerprint() if real and trial.kind == "random_signs" else plan.years
        key = json.dumps(["calibration", versions, settings, plan.campaigns, source, trial])
        if not (outcome := store.checkpoints.load(key)):
            started = time.perf_counter()
            costs = _LOW_COSTS if trial.kind == "low_costs" else config.costs
            outcome = _outcome(
                _market(trial, plan, costs, real), costs, plan.campaigns, config.gauntlet, research
            )
            outcome["seconds"] = time.perf_counter() - started
            store.checkpoints.save(key, outcome)
        outcomes[trial] = outcome
    report("Calibrating", len(trials), len(trials), "")
    seconds = sum(outcome["seconds"] for outcome in outcomes.values()) / max(len(trials), 1)
    return Calibration(plan=plan, rows=list(_rows(outcomes)), seconds_per_market=seconds)


def _trials(plan: CalibrationPlan) -> Iterator[Trial]:
    """Kinds take turns, so that a run cut short has some of each. No two markets share their noise."""
    for number in range(max(plan.nulls, plan.edges)):
        seed = 1000 * (plan.first_seed + number)
        for place, kind in enumerate(NULLS):
            if number < plan.nulls and (plan.real_market or kind != "random_signs"):
                yield Trial(kind, 0.0, seed + place)
        for level, sharpe in enumerate(plan.sharpes if number < plan.edges else ()):
            for place, family in enumerate(FAMILIES):
                yield Trial(family, sharpe, seed + 10 * (level + 1) + place)


def _market(trial: Trial, plan: CalibrationPlan, costs: Costs, real: Market | None) -> Market:
    if trial.sharpe:
        return planted_market(
            _NAME, trial.seed, family=trial.kind, sharpe=trial.sharpe, years=plan.years, costs=costs
        )
    if real and trial.kind == "random_signs":
        return replace(random_signs(real, np.random.default_rng(trial.seed)), name=_NAME, generated=True)
    drift = trial.turn(_DRIFTS) if trial.kind == "strong_drift" else 0.0
    noise = noise_market(_NAME, trial.seed, years=plan.years, drift=drift)
    if trial.kind == "false_wicks":
        return with_wicks(noise, trial.turn(_WICKS))
    if trial.kind == "bounce":
        return with_bounce(noise, trial.turn(_HALF_SPREADS_BPS), np.random.default_rng([trial.seed, 1]))
    if trial.kind == "misdated_input":
        hours, early = trial.turn(_MISDATINGS)
        return replace(noise, others={"INPUT": misdated(noise, "INPUT", 3600 * hours, 3600 * early)})
    return noise


def _outcome(
    market: Market, costs: Costs, campaigns: int, config: GauntletConfig, research: Research
) -> Outcome:
    with scratch_folder("calibration") as home, Store(home) as scratch:
        for each in (market, *market.others.values()):
            scratch.markets.add(replace(each, others={}))
        results = [research(scratch, _NAME, costs, seed) for seed in range(campaigns)]
        best = results[0].candidates[:1]
        checks = best[0].checks if best else []
        if best and not best[0].look:
            subject = Case(scratch, best[0].id, config).subject
            seal = scratch.markets.info(_NAME).sealed_from
            checks = run_gates(Holdout(subject, History([market], costs, seal), looks=1))
        return {
            "certified": any(result.certified for result in results),
            "looks": results[-1].looks,
            "passed": [check.name for check in checks if check.passed and check.name in GATES],
            "reason": results[0].reason,
        }


def _rows(outcomes: dict[Trial, Outcome]) -> Iterator[CalibrationRow]:
    for sharpe in sorted({trial.sharpe for trial in outcomes}):
        level = [trial for trial in outcomes if trial.sharpe == sharpe]
        for kind in [*dict.fromkeys(trial.kind for trial in level), "all"]:
            chosen = [outcomes[trial] for trial in level if kind in (trial.kind, "all")]
            yield CalibrationRow(
                kind=kind,
                sharpe=sharpe,
                certified=Rate.count([each["certified"] for each in chosen]),
                looked=Rate.count([each["looks"] > 0 for each in chosen]),
                gates={gate: Rate.count([gate in each["passed"] for each in chosen]) for gate in GATES},
            )
