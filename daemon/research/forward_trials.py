"""The loop's work on forward trials: giving near misses one, and keeping every record up to date."""

from daemon.research.context import ResearchContext
from forven_core.clock import SimulatedClock
from forven_core.config import AutonomyMode
from forven_core.errors import ForvenError
from forven_core.store.research import State
from forven_core.store.trials import TrialLog
from gauntlet.trials import ForwardTrial, start_trial


def start_trials(context: ResearchContext, errors: list[str]) -> int:
    """For finalists whose look gave no certificate. Each trial raises the bar for the rest, so few are started."""
    store, trials, started = context.store, TrialLog(context.store), 0
    mode = store.control.mode(context.config.initial_mode)
    if mode is AutonomyMode.Observe or isinstance(store.clock, SimulatedClock):
        return 0
    tried = {store.strategies.get(id).parent_id for id in trials.ids()}
    for entrant in (*context.entrants.having(State.REJECTED), *context.entrants.having(State.INCONCLUSIVE)):
        strategy = store.strategies.get(entrant.strategy_id)
        if strategy.id not in tried and trials.count(strategy.markets) < context.settings.trials_per_ledger:
            try:
                start_trial(store, strategy.id, context.config.gauntlet)
                started += 1
            except ForvenError as error:
                errors.append(f"{strategy.id} has no forward trial. {error}")
    return started


def update_trials(context: ResearchContext) -> None:
    for id in TrialLog(context.store).ids():
        ForwardTrial(context.store, id).update()
