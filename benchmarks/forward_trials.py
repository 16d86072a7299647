"""How often forward trials certify worthless rules and real edges, when they are read every day for five years.

python benchmarks/forward_trials.py [--runs 400] [--markets 60]

All rows but the last are the forward test alone, on drawn returns. The last is a whole trial, with all five gates.
"""

import argparse
from collections.abc import Callable
from itertools import cycle
from unittest.mock import patch

import numpy as np

from forven_core.clock import YEAR_SECONDS, SystemClock
from forven_core.config import Costs, GauntletConfig
from forven_core.markets.bars import Floats, Market
from forven_core.markets.generated import planted_market, planted_rule
from forven_core.scratch import scratch_folder
from forven_core.store import Store
from forven_core.strategies.language import parse
from forven_core.strategies.skill import market_skill
from gauntlet.forward_test import passing_days
from gauntlet.trials import start_trial

DAYS, YEARS, PAST_YEARS = 365, 5, 4
FAMILIES = ("reversal", "momentum", "breakout", "volatility_conditioned")


def fat_tails(rng: np.random.Generator) -> Floats:
    """Student's t with 4 degrees of freedom, under a volatility that wanders for months. Its variance is 1."""
    decay = 0.97 ** np.arange(200)
    level = 0.5 * np.convolve(rng.standard_normal(DAYS * YEARS + 199), decay / np.linalg.norm(decay), "valid")
    return np.asarray(rng.standard_t(4, DAYS * YEARS) / np.sqrt(2) * np.exp(level - 0.25))


def crashes(rng: np.random.Generator) -> Floats:
    """Small gains that pay for four large losses a year."""
    losses = 8 * ((rng.random(DAYS * YEARS) < 4 / DAYS) - 4 / DAYS)
    return np.asarray(0.5 * rng.standard_normal(DAYS * YEARS) - losses)


def runs_on(rng: np.random.Generator) -> Floats:
    draws = fat_tails(rng)
    return draws + 0.3 * np.roll(draws, 1)


def drifting(rng: np.random.Generator, market: Floats) -> Floats:
    """The skill returns of being long in three quarters of 90-day stretches, picked at random."""
    held = np.repeat(rng.random(DAYS * YEARS // 90 + 1) < 0.75, 90)[: len(market)].astype(float)
    return market_skill(held * market, market, held, DAYS)


def test_alone(runs: int) -> None:
    daily = DAYS**-0.5
    kinds: dict[str, Callable[[np.random.Generator, Floats], Floats]] = {
        "No edge": lambda rng, market: fat_tails(rng),
        "No edge, four crashes a year": lambda rng, market: crashes(rng),
        "No edge, each day like the last": lambda rng, market: runs_on(rng),
        "Sharpe 1": lambda rng, market: fat_tails(rng) + daily,
        "Sharpe 2": lambda rng, market: fat_tails(rng) + 2 * daily,
        "Sharpe 3": lambda rng, market: fat_tails(rng) + 3 * daily,
        "No edge, long for months at a time in a market of Sharpe 2": drifting,
    }
    for name, draw in kinds.items():
        rng, days = np.random.default_rng(0), []
        for _ in range(runs):
            market = fat_tails(rng) + 2 * daily
            days.append(next(passing_days(draw(rng, market) / 100, market / 100, DAYS, 20), np.inf))
        show(name, days)


def whole_trial(market: Market, text: str) -> float:
    """The day on which it is certified. A verdict is of the first day that passed, so one reading stands for all."""
    rule, start = parse(text), int(market.bars.timestamp[0]) + PAST_YEARS * YEAR_SECONDS
    with scratch_folder("trial") as folder, patch.object(SystemClock, "now") as now:
        now.return_value = start
        with Store(folder, durable=False) as store:
            store.markets.add(market.before(start))
            parent = store.strategies.add(
                rule.source, rule.version, [market.name], Costs(), origin="user", seen_until=None
            )
            trial = start_trial(store, parent.id, GauntletConfig())
            now.return_value = market.close_time()
            store.markets.add(market)
            trial.update()
            verdict = store.evidence.latest(trial.id)
    return (
        float(str(verdict.checks[0].metrics["days"]))
        if verdict and verdict.verdict == "certified"
        else np.inf
    )


def planted_trials(markets: int) -> None:
    """Edges that trade both sides, so that their skill Sharpe is their plain one. They run for two years."""
    days = []
    for seed, family in zip(range(markets), cycle(FAMILIES)):
        market = planted_market("M", seed, family=family, sharpe=2, years=PAST_YEARS + 2)
        days.append(whole_trial(market, planted_rule(family, seed) + "\nsize = 0.5"))
    show("A planted Sharpe of 2", days, (1, 2))


def show(name: str, days: list[float], by: tuple[int, ...] = (1, 2, 5)) -> None:
    shares = (np.mean(np.array(days) <= years * DAYS) for years in by)
    print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--markets", type=int, default=60)
    arguments = parser.parse_args()
    if arguments.runs:
        test_alone(arguments.runs)
    if arguments.markets:
        planted_trials(arguments.markets)
