"""How often the gauntlet certifies hand-written rules that can earn nothing but drift.

    python benchmarks/drift.py --seeds 25

Each seed gives one market and one universe of daily bars at each of four drifts. A rule leans the way of the drift.
"""

import argparse
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs, GauntletConfig
from forven_core.evidence import first_fault
from forven_core.markets.bars import Market, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.universes import noise_universe
from forven_core.store.seals import own_seal
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.skill import sharpe
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.examination import prepare, run_gates
from gauntlet.subject import Holdout, Subject

YEARS, MEMBERS = 12, 12
BASKET_SHARPES = (-2, -1, 1, 2)
COSTS = Costs(fee_bps=0.5, slippage_bps=0)  # so low that they hide nothing
# A member's mean log return in a year, for each unit of Sharpe.
DRIFT = {"market": 0.57, "universe": 0.135}
RULES = {
    "slow trend": "weight = 0.002 * clip(roc(close, 250) / (16 * risk), -2, 2) / risk / members()",
    "slow, one side": "weight = {sign} * 0.3 * ({sign} * roc(close, 120) > 0) / members()",
    "always in": "weight = {sign} / members()",
    "always in, by risk": "weight = {sign} * 0.005 / risk / members()",
    "always in, by entries": "{side}_entry = risk > 0\nmax_bars = 20\nsize = 0.3",
    "half size": "weight = {sign} * 0.5 / members()",
    "rising": 'weight = {sign} * 0.3 * column("age") / members()',
    "rising, by risk": 'weight = {sign} * 0.008 * column("age") ** 2 / risk / members()',
}


def markets_of(kind: str, seed: int, ratio: float) -> list[Market]:
    """With a column `age`, which goes from 0 to 1 over the history."""
    drift = math.expm1(DRIFT[kind] * ratio)
    markets = (
        [noise_market("M", seed, years=YEARS, bar_seconds=DAY_SECONDS, drift=drift)]
        if kind == "market"
        else noise_universe("U", seed, members=MEMBERS, years=YEARS, drift=drift)
    )
    first, last = markets[0].bars.timestamp[[0, -1]]

    def aged(market: Market) -> Market:
        stamps = market.bars.timestamp
        age = Series(stamps, stamps + DAY_SECONDS, (stamps - first) / (last - first))
        return replace(market, columns={"age": age}, terms=market.terms._replace(cost_bps=None))

    return list(map(aged, markets))


def rule_of(name: str, sign: int) -> Strategy:
    text = RULES[name].format(sign=sign, side="long" if sign > 0 else "short")
    risk = "risk = volatility(60)\n" * ("risk" in text)
    return parse(f'"""The market goes on as it has."""\n{risk}{text}')


def outcomes(opened: History, sealed: History, rule: Strategy) -> Iterator[str]:
    """The stages that it passes. A certificate needs them all, so the cheapest goes first."""
    holdout = Holdout(Subject(rule, opened, GauntletConfig()), sealed, looks=1)
    if run_deflated_sharpe(holdout).passed:
        yield "deflated Sharpe"
        if not first_fault(run_gates(holdout)):
            yield "five gates"
            if not first_fault(prepare(holdout.subject, tune=False)[1]):
                yield "certified"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=25)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    stages, cases = ("deflated Sharpe", "five gates", "certified"), options.seeds * len(BASKET_SHARPES)
    for kind in DRIFT:
        passed, measured = Counter[tuple[str, str]](), np.zeros(len(BASKET_SHARPES))
        for case in range(cases):
            place = case % len(BASKET_SHARPES)
            markets = markets_of(kind, options.first_seed + case, BASKET_SHARPES[place])
            seal = own_seal(markets[0].bars.timestamp)
            opened, sealed = (
                History([each.before(seal) for each in markets], COSTS),
                History(markets, COSTS, seal),
            )
            measured[place] += sharpe(sealed.benchmark, sealed.days_per_year) / options.seeds
            for name in RULES:
                rule = rule_of(name, 1 if BASKET_SHARPES[place] > 0 else -1)
                passed.update((name, stage) for stage in outcomes(opened, sealed, rule))
        print(
            f"\nOne {kind}, {cases} cases. Mean Sharpe of holding it, at each drift: {measured.round(1).tolist()}"
        )
        print(f"{'':24}" + "".join(f"{stage:>17}" for stage in stages))
        for name in RULES:
            print(f"{name:24}" + "".join(f"{passed[name, stage]:>17}" for stage in stages))


if __name__ == "__main__":
    main()
