"""Forward trials, as operations. Their results are of sealed bars, so no model is given them."""

from typing import TYPE_CHECKING

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Judged, Lane, Names, Operation, Read, StrategyText
from forven_actors.operations.settings import chosen_costs
from forven_core.errors import ForvenError

if TYPE_CHECKING:
    import gauntlet.trials


class StartTrial(Judged):
    """Freezes a strategy, to be judged on the bars to come. Each trial raises the bar for all on its ledger."""

    lane = Lane.HEAVY

    strategy: StrategyText
    markets: Names = Field(default_factory=list, description="By default, a stored strategy's own.")

    def run(self, hive: LocalHive) -> "gauntlet.trials.TrialReport":
        from forven_core.exchanges.fees import venue_costs
        from forven_core.strategies.loading import traded
        from forven_core.strategies.resolving import register, resolve
        from gauntlet.trials import start_trial

        store = hive.store
        rule, known = resolve(self.strategy, store)
        if not (names := self.markets or (known.markets if known else [])):
            raise ForvenError("No market was given. Give --market NAME.")
        costs = chosen_costs(hive.config) or (known.costs if known else None)
        parent = register(store, rule, names, venue_costs(store, traded(names, rule.hedge), costs), known)
        return start_trial(store, parent.id, hive.config.gauntlet).report()


class ListTrials(Read):
    """The evidence that each forward trial has recorded, and its likely wait. Oldest first."""

    strategy_id: str | None = Field(None, description="Only this trial.")

    def run(self, hive: LocalHive) -> "gauntlet.trials.TrialReports":
        from gauntlet.trials import read_trials

        return read_trials(hive.store, self.strategy_id, update=False)


class UpdateTrials(Operation):
    """Records the days that have ended, gives any verdict that is due, and lists the trials."""

    lane = Lane.HEAVY

    strategy_id: str | None = Field(None, description="Only this trial.")

    def run(self, hive: LocalHive) -> "gauntlet.trials.TrialReports":
        from gauntlet.trials import read_trials

        return read_trials(hive.store, self.strategy_id, update=True)
