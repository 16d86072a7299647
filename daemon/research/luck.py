"""The check against luck for written rules, which no search has charged for the choices behind them."""

import math
from dataclasses import replace
from statistics import fmean

import numpy as np

from daemon.research.crucibles import Origin
from daemon.research.entrants import Entrant
from daemon.research.notebook import Notebook
from evolution.fitness import Yardstick
from forven_core.store import Store, StrategyRecord
from forven_core.strategies.language import parse
from forven_core.strategies.loading import open_markets
from gauntlet.history import History
from gauntlet.screen import beyond_luck
from gauntlet.subject import Subject

_TUNING_BITS = 5.6  # the pick of 48 settings
_WRITTEN = ("model", "archetype", "harvest")  # origins


def no_more_than_luck(notebook: Notebook, entrant: Entrant) -> str | None:
    """Why a finalist has not earned a look, or None.

    The loop can try written rules without end, and in time one passes every other check on noise. So its merit
    must pay for being the pick of all those tried on its market.
    """
    store, config = notebook.store, notebook.config
    strategy = store.strategies.get(entrant.strategy_id)
    if _passed_when_bred(store, strategy) or _is_the_operators(notebook, entrant, strategy):
        return None
    rule, tried = parse(strategy.source), max(1, store.strategies.count_on(strategy.markets[0], _WRITTEN))
    history = History(open_markets(store, strategy.markets, rule), strategy.costs)
    yardstick = replace(Yardstick.of(history.markets, config.evolution), min_trades=1)
    bits = np.array([math.log2(tried) + _TUNING_BITS])
    merit = fmean(yardstick.merit(each.score([rule.program]), bits)[0] for each in history.backtesters)
    subject = Subject(rule, history, config.gauntlet)
    if beyond_luck(merit, subject).passed:
        return None
    return (
        f"A skill Sharpe of {subject.record.skill_sharpe:.2f} on open bars is no more than luck gives the "
        f"best of the written rules tried here, which number {tried:,}."
    )


def _passed_when_bred(store: Store, strategy: StrategyRecord) -> bool:
    checks = (check for evidence in store.evidence.history(strategy.id) for check in evidence.checks)
    return any(check.name == "beyond_luck" and check.passed for check in checks)


def _is_the_operators(notebook: Notebook, entrant: Entrant, strategy: StrategyRecord) -> bool:
    """A person's own rule is judged as `forven gauntlet` would judge it."""
    crucible = notebook.crucibles.get(entrant.crucible_id)
    if strategy.origin == "tuning" and strategy.parent_id:
        strategy = notebook.store.strategies.get(strategy.parent_id)
    return crucible.origin is Origin.OPERATOR and crucible.rule is not None and strategy.origin != "model"
