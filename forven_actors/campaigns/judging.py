"""The gauntlet for one strategy of a person's choosing. It is quick enough to need no cluster."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from forven_actors.campaigns.candidates import candidate
from forven_actors.operations.results import Candidate
from forven_core.config import Costs, GauntletConfig
from forven_core.errors import ForvenError
from forven_core.exchanges.fees import venue_costs
from forven_core.store import Store
from forven_core.store.strategies import TRIAL
from forven_core.strategies.cost import GAUNTLET_RUNS
from forven_core.strategies.loading import traded
from forven_core.strategies.resolving import register, resolve
from gauntlet.finalist import judge
from gauntlet.judge import Case, MarketCache


def run_gauntlet(
    strategy: str | Path,
    markets: Sequence[str] | None = None,
    *,
    costs: Costs | None = None,
    config: GauntletConfig | None = None,
    tune: bool = False,
    store: Store | None = None,
) -> Candidate:
    """Judge a strategy (a file, a stored id or its text). It takes a look only if it passes on open bars.

    With `tune`, its best parameters are applied first, and the verdict is of that new version.
    """
    with nullcontext(store) if store else Store() as workspace:
        rule, known = resolve(strategy, workspace)
        if known and known.origin == TRIAL:
            raise ForvenError(
                f"{known.id} is a forward trial, so only its own days judge it. Run `forven trials {known.id}`."
            )
        names = [markets] if isinstance(markets, str) else list(markets or (known.markets if known else ()))
        if not names:
            raise ForvenError("No market was given. Give --market NAME.")
        costs = venue_costs(workspace, traded(names, rule.hedge), costs or (known.costs if known else None))
        cache, seal = MarketCache(workspace), workspace.markets.open_until(traded(names, rule.hedge))
        history = cache.history(sorted(set(names)), rule, seal, costs)
        history.check_cost([rule], GAUNTLET_RUNS)
        history.run(rule)  # a rule that cannot run is not stored
        stored = register(workspace, rule, names, costs, known)
        return candidate(
            *judge(workspace, Case(workspace, stored.id, config or GauntletConfig(), cache), tune)
        )
