"""Which finalist, if any, is worth a look. Every figure here is from open bars."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from daemon.research.context import ResearchContext
from daemon.research.preflight import certified, present_looks
from evolution.fitness import Fitness
from forven_core.clock import DAY_SECONDS, YEAR_SECONDS
from forven_core.errors import ForvenError
from forven_core.store import Store, StrategyRecord
from forven_core.store.crucibles import CrucibleStatus, Origin
from forven_core.store.research import Entrant, State
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.loading import open_markets, traded
from forven_core.strategies.result import Backtest
from gauntlet.judge import MIN_SEALED_YEARS
from gauntlet.screen import Observations, beyond_luck, distinct
from gauntlet.subject import Subject

NEAR_DUPLICATE = 0.8  # correlation of daily returns with a strategy already looked at
UNRELATED = 0.4  # the same, with one that is certified
NEARLY_AS_STRONG = 0.75  # of the certified strategy's strength
RIVAL_SEARCHES = 3  # between looks, so that the strongest of several is the one judged
MAX_LOOKS_BEGUN = 2  # at one strategy, so that a look which keeps failing cannot use up the budget
_TUNING_BITS = 5.6  # the pick of 48 settings
_WRITTEN = ("model", "archetype", "harvest")  # origins


class LookChoice(NamedTuple):
    """WAITING means that it should have the look."""

    entrant: Entrant
    state: State
    reason: str


def open_record(store: Store, strategy: StrategyRecord) -> Backtest:
    rule = parse(strategy.source)
    return History(open_markets(store, strategy.markets, rule), strategy.costs).run(rule)


def traded_by(strategy: StrategyRecord) -> list[str]:
    """A look is written in the ledger of each of these."""
    return traded(strategy.markets, parse(strategy.source).hedge)


def has_looks(context: ResearchContext, strategy: StrategyRecord) -> bool:
    return context.store.looks.count(traded_by(strategy)) < context.settings.looks_per_seal


def looks_begun(store: Store, strategy: StrategyRecord) -> int:
    """By the gauntlet, at the present seal."""
    looks = present_looks(store, strategy.markets[0])
    return sum((look.strategy_id, look.purpose) == (strategy.id, "gauntlet") for look in looks)


def choose_looks(context: ResearchContext) -> list[LookChoice]:
    """For finalists that have a look to compete for: those set aside, and the strongest of each ledger."""
    store = context.store

    @cache
    def record(strategy_id: str) -> Backtest:
        return open_record(store, store.strategies.get(strategy_id))

    found, contenders = [], []
    for entrant in context.entrants.having(State.WAITING):
        strategy = store.strategies.get(entrant.strategy_id)
        if not has_looks(context, strategy):
            continue
        if looks_begun(store, strategy) >= MAX_LOOKS_BEGUN:
            advice = f"{MAX_LOOKS_BEGUN} looks at it were cut short. Try `forven gauntlet {strategy.id}`."
            found.append(LookChoice(entrant, State.PASSED_OVER, advice))
            continue
        try:
            judged = {
                look.strategy_id: record(look.strategy_id)
                for market in strategy.markets
                for look in present_looks(store, market)
                if look.strategy_id != strategy.id
            }
            own, overfit = record(strategy.id), multiple_testing_fault(context, entrant)
        except ForvenError as error:
            found.append(LookChoice(entrant, State.HELD, str(error)))
            continue
        if reason := overfit or _redundant(store, strategy, own, judged):
            found.append(LookChoice(entrant, State.PASSED_OVER, reason))
        elif reason := _too_few_unseen_bars(store, strategy, own):
            found.append(LookChoice(entrant, State.HELD, reason))
        else:
            contenders.append((_strength(own), entrant, strategy))

    taken: set[str] = set()
    for strength, entrant, strategy in sorted(contenders, key=lambda each: -each[0]):
        markets = traded_by(strategy)
        shared = {name for each in markets for name in store.markets.info(each).shares_ledger_with}
        if not taken.intersection(markets) and _has_had_rivals(context, entrant, strategy):
            reason = f"It is the strongest finalist waiting, with a Sharpe of {strength:.2f} on open bars."
            found.append(LookChoice(entrant, State.WAITING, reason))
        taken |= {*markets, *shared}
    return found


def _strength(record: Backtest) -> float:
    """A certificate needs both skill and an outright profit, so the weaker of the two Sharpe ratios counts."""
    return min(record.skill_sharpe, record.sharpe)


def _redundant(
    store: Store, strategy: StrategyRecord, own: Backtest, judged: dict[str, Backtest]
) -> str | None:
    holders = {id for market in strategy.markets for id in certified(store, market)}
    for id, other in judged.items():
        likeness = distinct(own, {id: other}).value or 0.0
        if likeness >= (UNRELATED if id in holders else NEAR_DUPLICATE):
            return f"On open bars it trades like {id}, which has had its look (correlation {likeness:.2f})."
        if id in holders and _strength(own) < NEARLY_AS_STRONG * _strength(other):
            return f"{id} is already certified here, and is much the stronger on open bars."
    return None


def _too_few_unseen_bars(store: Store, strategy: StrategyRecord, own: Backtest) -> str | None:
    """A look that would end inconclusive is not worth taking."""
    infos = [store.markets.info(name) for name in traded_by(strategy)]
    since = max(*(info.sealed_from for info in infos), (strategy.seen_until or 0) + 1)
    years = (min(info.last_close for info in infos) - since) / YEAR_SECONDS
    observations = Observations.of(own)
    needed = max(MIN_SEALED_YEARS, own.years * observations.needed / max(observations.found, 1))
    if years >= needed:
        return None
    return (
        f"A verdict needs {math.ceil(needed * 365):,} days of bars that it and its author have not seen. "
        f"Import {math.ceil((needed - years) * 365):,} more."
    )


def _has_had_rivals(context: ResearchContext, entrant: Entrant, strategy: StrategyRecord) -> bool:
    active = context.crucibles.having(CrucibleStatus.ACTIVE)
    return (
        context.tasks.searches_since_look(strategy.markets[0]) >= RIVAL_SEARCHES
        or not any(set(each.markets).intersection(strategy.markets) for each in active)
        or context.store.clock.now() - entrant.created_at >= DAY_SECONDS
    )


def multiple_testing_fault(context: ResearchContext, entrant: Entrant) -> str | None:
    """Why a written rule, which no search has charged for its choices, has not earned a look; or None.

    The loop can try written rules without end, and in time one passes every other check on noise. So its merit
    must pay for being the pick of all those tried on its market.
    """
    store, config = context.store, context.config
    strategy = store.strategies.get(entrant.strategy_id)
    if _passed_when_bred(store, strategy) or _is_the_operators(context, entrant, strategy):
        return None
    rule, tried = parse(strategy.source), max(1, store.strategies.count_on(strategy.markets[0], _WRITTEN))
    history = History(open_markets(store, strategy.markets, rule), strategy.costs)
    fitness = replace(Fitness.of(history.markets, config.evolution), min_trades=1)
    bits = np.array([math.log2(tried) + _TUNING_BITS])
    subject = Subject(rule, history, config.gauntlet)
    net, free = subject.backtest, history.run(rule, cost_factor=0)
    score = (net.skill_sharpe, free.skill_sharpe - net.skill_sharpe, len(net.trades), net.total_return)
    scores = np.array(
        [score], [(name, float) for name in ("skill_sharpe", "cost_sharpe", "trades", "total_return")]
    )
    if beyond_luck(fitness.merit(scores, bits)[0], subject).passed:
        return None
    return (
        f"A skill Sharpe of {subject.backtest.skill_sharpe:.2f} on open bars is no more than luck gives the "
        f"best of the written rules tried here, which number {tried:,}."
    )


def _passed_when_bred(store: Store, strategy: StrategyRecord) -> bool:
    checks = (check for evidence in store.evidence.history(strategy.id) for check in evidence.checks)
    return any(check.name == "beyond_luck" and check.passed for check in checks)


def _is_the_operators(context: ResearchContext, entrant: Entrant, strategy: StrategyRecord) -> bool:
    """A person's own rule is judged as `forven gauntlet` would judge it."""
    crucible = context.crucibles.get(entrant.crucible_id)
    if strategy.origin == "tuning" and strategy.parent_id:
        strategy = context.store.strategies.get(strategy.parent_id)
    return crucible.origin is Origin.OPERATOR and crucible.rule is not None and strategy.origin != "model"
