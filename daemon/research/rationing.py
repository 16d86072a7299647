"""Which finalist, if any, is worth a look. Every figure here is from open bars."""

import math
from functools import cache
from typing import NamedTuple

from daemon.research.crucibles import Status
from daemon.research.entrants import Entrant, State
from daemon.research.luck import no_more_than_luck
from daemon.research.notebook import Notebook
from daemon.research.preflight import certified, present_looks
from forven_core.clock import DAY_SECONDS, YEAR_SECONDS
from forven_core.errors import ForvenError
from forven_core.store import Store, StrategyRecord
from forven_core.strategies.language import parse
from forven_core.strategies.loading import open_markets, traded
from gauntlet.examination import MIN_SEALED_TRADES
from gauntlet.history import History, Record
from gauntlet.judge import MIN_SEALED_YEARS
from gauntlet.screen import distinct

NEAR_DUPLICATE = 0.8  # correlation of daily returns with a strategy already looked at
UNRELATED = 0.4  # the same, with one that is certified
NEARLY_AS_STRONG = 0.75  # of the certified strategy's strength
RIVAL_SEARCHES = 3  # between looks, so that the strongest of several is the one judged
MAX_LOOKS_BEGUN = 2  # at one strategy, so that a look which keeps failing cannot use up the ration


class Ruling(NamedTuple):
    """WAITING means that it should have the look."""

    entrant: Entrant
    state: State
    reason: str


def open_record(store: Store, strategy: StrategyRecord) -> Record:
    rule = parse(strategy.source)
    return History(open_markets(store, strategy.markets, rule), strategy.costs).run(rule)


def traded_by(strategy: StrategyRecord) -> list[str]:
    """A look is written in the ledger of each of these."""
    return traded(strategy.markets, parse(strategy.source).hedge)


def has_looks(notebook: Notebook, strategy: StrategyRecord) -> bool:
    return notebook.store.looks.count(traded_by(strategy)) < notebook.settings.looks_per_seal


def looks_begun(store: Store, strategy: StrategyRecord) -> int:
    """By the gauntlet, at the present seal."""
    looks = present_looks(store, strategy.markets[0])
    return sum((look.strategy_id, look.purpose) == (strategy.id, "gauntlet") for look in looks)


def rulings(notebook: Notebook) -> list[Ruling]:
    """For finalists that have a look to compete for: those set aside, and the strongest of each ledger."""
    store = notebook.store

    @cache
    def record(strategy_id: str) -> Record:
        return open_record(store, store.strategies.get(strategy_id))

    found, contenders = [], []
    for entrant in notebook.entrants.having(State.WAITING):
        strategy = store.strategies.get(entrant.strategy_id)
        if not has_looks(notebook, strategy):
            continue
        if looks_begun(store, strategy) >= MAX_LOOKS_BEGUN:
            advice = f"{MAX_LOOKS_BEGUN} looks at it were cut short. Try `forven gauntlet {strategy.id}`."
            found.append(Ruling(entrant, State.PASSED_OVER, advice))
            continue
        try:
            judged = {
                look.strategy_id: record(look.strategy_id)
                for market in strategy.markets
                for look in present_looks(store, market)
                if look.strategy_id != strategy.id
            }
            own, lucky = record(strategy.id), no_more_than_luck(notebook, entrant)
        except ForvenError as error:
            found.append(Ruling(entrant, State.HELD, str(error)))
            continue
        if reason := lucky or _redundant(store, strategy, own, judged):
            found.append(Ruling(entrant, State.PASSED_OVER, reason))
        elif reason := _too_few_unseen_bars(store, strategy, own):
            found.append(Ruling(entrant, State.HELD, reason))
        else:
            contenders.append((_strength(own), entrant, strategy))

    taken: set[str] = set()
    for strength, entrant, strategy in sorted(contenders, key=lambda each: -each[0]):
        markets = traded_by(strategy)
        shared = {name for each in markets for name in store.markets.info(each).shares_ledger_with}
        if not taken.intersection(markets) and _has_had_rivals(notebook, entrant, strategy):
            reason = f"It is the strongest finalist waiting, with a Sharpe of {strength:.2f} on open bars."
            found.append(Ruling(entrant, State.WAITING, reason))
        taken |= {*markets, *shared}
    return found


def _strength(record: Record) -> float:
    """A certificate needs both skill and an outright profit, so the weaker of the two Sharpe ratios counts."""
    return min(record.skill_sharpe, record.annual(record.returns))


def _redundant(store: Store, strategy: StrategyRecord, own: Record, judged: dict[str, Record]) -> str | None:
    holders = {id for market in strategy.markets for id in certified(store, market)}
    for id, other in judged.items():
        likeness = distinct(own, {id: other}).value or 0.0
        if likeness >= (UNRELATED if id in holders else NEAR_DUPLICATE):
            return f"On open bars it trades like {id}, which has had its look (correlation {likeness:.2f})."
        if id in holders and _strength(own) < NEARLY_AS_STRONG * _strength(other):
            return f"{id} is already certified here, and is much the stronger on open bars."
    return None


def _too_few_unseen_bars(store: Store, strategy: StrategyRecord, own: Record) -> str | None:
    """A look that would end inconclusive is not worth taking."""
    infos = [store.markets.info(name) for name in traded_by(strategy)]
    since = max(*(info.sealed_from for info in infos), (strategy.seen_until or 0) + 1)
    years = (min(info.last_close for info in infos) - since) / YEAR_SECONDS
    trades_a_year = max(own.trades, 1) * own.days_per_year / len(own.days)
    needed = max(MIN_SEALED_YEARS, MIN_SEALED_TRADES / trades_a_year)
    if years >= needed:
        return None
    return (
        f"A verdict needs {math.ceil(needed * 365):,} days of bars that it and its author have not seen. "
        f"Import {math.ceil((needed - years) * 365):,} more."
    )


def _has_had_rivals(notebook: Notebook, entrant: Entrant, strategy: StrategyRecord) -> bool:
    active = notebook.crucibles.having(Status.ACTIVE)
    return (
        notebook.tasks.searches_since_look(strategy.markets[0]) >= RIVAL_SEARCHES
        or not any(set(each.markets).intersection(strategy.markets) for each in active)
        or notebook.store.clock.now() - entrant.created_at >= DAY_SECONDS
    )
