"""Runs whole campaigns on markets whose truth is known, and counts the verdicts."""

import json
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple, TypeVar

import numpy as np

from evolution.pool import LocalPool
from evolution.progress import Run
from evolution.search import Search
from evolution.storing import open_problem
from forven_actors.campaigns.research import research
from forven_actors.operations.measurements import Calibration, CalibrationPlan, CalibrationRow, Rate
from forven_core.config import Costs, HiveConfig, Scope
from forven_core.display import Reporter, silent
from forven_core.errors import ConfigError
from forven_core.markets.bars import Market
from forven_core.markets.generated import FAMILIES, MAX_SHARPE, noise_market, planted_market
from forven_core.markets.generated.flaws import misdated, with_bounce, with_wicks
from forven_core.markets.generated.universes import UNIVERSE_FAMILIES, noise_universe, planted_universe
from forven_core.markets.resampled import random_signs
from forven_core.scratch import scratch_folder
from forven_core.store import Store
from forven_core.store.certificates import current_engine
from forven_core.strategies.history import History
from gauntlet.examination import run_gates
from gauntlet.judge import Case
from gauntlet.subject import Holdout

Outcome = dict[str, Any]
T = TypeVar("T")
# Does a job for each item, and gives the results as they come.
Runner = Callable[[Callable[[Any], T], Sequence[Any]], Generator[T, None, None]]

NULLS = ("noise", "strong_drift", "low_costs", "random_signs", "false_wicks", "bounce", "misdated_input")
UNIVERSE_NULLS = ("noise", "strong_drift")
GATES = ("deflated_sharpe", "walk_forward", "cpcv_pbo", "bootstrap_robustness", "structural_validation")
_LOW_COSTS = Costs(fee_bps=0.1, slippage_bps=0)
# Markets of a kind take these in turn.
_DRIFTS = (1.5, -0.5)  # a year
_UNIVERSE_DRIFTS = (0.2, -0.1, 0.1, -0.2)
_WICKS = (0, 0.3, 3)  # times their true length
_HALF_SPREADS_BPS = (20, 10, 50)
_MISDATINGS = ((1, 1), (1, 5), (24, 24), (168, 96))  # hours in a bar, and hours too early
_NAME = "CALIBRATION"
_SEEDS_APART, _MAX_KINDS = 1000, 40


class Trial(NamedTuple):
    kind: str
    sharpe: float
    seed: int

    def turn(self, choices: Sequence[T]) -> T:
        return choices[self.seed // _SEEDS_APART % len(choices)]


def calibrate(
    store: Store,
    plan: CalibrationPlan,
    config: HiveConfig,
    run: Runner[tuple[Trial, Outcome]],
    report: Reporter,
) -> Calibration:
    """Each market gets a scratch workspace. Only its outcome is kept in `store`, for resuming."""
    for sharpe in plan.sharpes:
        if not 0 < sharpe <= MAX_SHARPE:
            raise ConfigError(
                f"A planted Sharpe of {sharpe:g} is out of range. Give one above 0, up to {MAX_SHARPE:g}."
            )
    if plan.universes and plan.real_market:
        raise ConfigError(
            "A real market's bars are a null for single markets only. Leave out --market or --universes."
        )
    real = store.markets.load(plan.real_market) if plan.real_market else None
    settings = config.model_dump_json(include={"costs", "evolution", "gauntlet"})
    common = ["calibration", metadata.version("forven-actors"), current_engine(), settings, plan.campaigns]

    def key(trial: Trial) -> str:
        source = real.fingerprint() if real and trial.kind == "random_signs" else plan.years
        return json.dumps([*common, plan.universes, source, trial])

    outcomes = {trial: store.checkpoints.load(key(trial)) or {} for trial in _trials(plan)}
    left = [trial for trial, outcome in outcomes.items() if not outcome]
    done = len(outcomes) - len(left)
    report("Calibrating", done, len(outcomes), "")
    with closing(run(partial(_researched, plan=plan, config=config, real=real), left)) as finished:
        for trial, outcome in finished:
            store.checkpoints.save(key(trial), outcome)
            outcomes[trial], done = outcome, done + 1
            number = trial.seed // _SEEDS_APART - plan.first_seed + 1
            report("Calibrating", done, len(outcomes), f"{trial.kind.replace('_', ' ')} {number}")
    seconds = sum(outcome["seconds"] for outcome in outcomes.values()) / max(len(outcomes), 1)
    return Calibration(plan=plan, rows=list(_rows(outcomes)), seconds_per_market=seconds)


def _trials(plan: CalibrationPlan) -> Iterator[Trial]:
    """Kinds take turns, so that a run cut short has some of each. No two markets share their noise."""
    nulls, families = (UNIVERSE_NULLS, UNIVERSE_FAMILIES) if plan.universes else (NULLS, FAMILIES)
    for number in range(max(plan.nulls, plan.edges)):
        seed = _SEEDS_APART * (plan.first_seed + number)
        for place, kind in enumerate(nulls):
            if number < plan.nulls and (plan.real_market or kind != "random_signs"):
                yield Trial(kind, 0.0, seed + place)
        for level, sharpe in enumerate(plan.sharpes if number < plan.edges else ()):
            for place, family in enumerate(families):
                yield Trial(family, sharpe, seed + _MAX_KINDS * (level + 1) + place)


def _researched(
    trial: Trial, plan: CalibrationPlan, config: HiveConfig, real: Market | None
) -> tuple[Trial, Outcome]:
    started = time.perf_counter()
    if trial.kind == "low_costs":
        config = config.model_copy(update={"costs": _LOW_COSTS})
    with scratch_folder("calibration") as home, Store(home) as scratch:
        if plan.universes:
            markets = _universe(trial, plan)
            scratch.markets.add_universe(_NAME, markets)
        else:
            markets = [_market(trial, plan, config.costs, real)]
            for each in (*markets, *markets[0].others.values()):
                scratch.markets.add(replace(each, others={}))
        outcome = _outcome(scratch, markets, config, plan.campaigns)
    return trial, outcome | {"seconds": time.perf_counter() - started}


def _universe(trial: Trial, plan: CalibrationPlan) -> list[Market]:
    if trial.sharpe:
        return planted_universe(_NAME, trial.seed, family=trial.kind, sharpe=trial.sharpe, years=plan.years)
    drift = trial.turn(_UNIVERSE_DRIFTS) if trial.kind == "strong_drift" else 0.0
    return noise_universe(_NAME, trial.seed, years=plan.years, drift=drift)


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


def _outcome(store: Store, markets: Sequence[Market], config: HiveConfig, campaigns: int) -> Outcome:
    """The islands take turns on one core, and find just what they would as actors."""
    problem, seal = open_problem(store, [_NAME], config, Scope(inputs=list(markets[0].others)))
    results = []
    for seed in range(campaigns):
        search = Search(LocalPool(), store, problem, "campaign")
        run = Run(dreaming=False, seed=seed, generations=problem.research_generations)
        results.append(research(store, search, run, seal, search.blank(), config.gauntlet, silent))
    best = results[0].candidates[:1]
    checks = best[0].checks if best else []
    if best and not best[0].look:
        subject = Case(store, best[0].id, config.gauntlet).subject
        checks = run_gates(Holdout(subject, History(markets, problem.costs, seal), looks=1))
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
