"""Storing a rule that a person has written or edited."""

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Names, Operation, StrategyText
from forven_core.errors import ForvenError
from forven_core.store import StrategyRecord


class SaveStrategy(Operation):
    """Stores a rule, if it runs on the open bars. It has no evidence yet, and no look is taken."""

    lane = Lane.HEAVY

    strategy: StrategyText
    markets: Names = Field(default_factory=list, description="By default, those of its parent.")
    parent_id: str | None = Field(
        None, description="The strategy that it is an edit of, whose costs it keeps."
    )

    def run(self, hive: LocalHive) -> StrategyRecord:
        from forven_actors.operations.backtesting import stored_run
        from forven_actors.operations.settings import chosen_costs
        from forven_core.exchanges.fees import venue_costs
        from forven_core.strategies.loading import traded
        from forven_core.strategies.resolving import register, resolve

        store = hive.store
        rule, known = resolve(self.strategy, store)
        if self.parent_id:
            known = store.strategies.get(self.parent_id)
            if rule.version == known.version and not self.markets:
                raise ForvenError("The rule is unchanged. Comments and layout make no new version.")
        if not (names := sorted(set(self.markets or (known.markets if known else ())))):
            raise ForvenError("No market was given. Give --market NAME.")
        costs = venue_costs(
            store, traded(names, rule.hedge), known.costs if known else chosen_costs(hive.config)
        )
        stored_run(store, rule, names, costs, known, unseal=False)
        return register(store, rule, names, costs, known)
