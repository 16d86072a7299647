"""The small searches that supply a replay's replacements."""

from dataclasses import replace

from evolution.archive import Archive
from evolution.entries.evaluator import EntryEvaluator
from evolution.island import Island
from evolution.problem import Problem
from evolution.storing import shortfall, store_found
from forven_core.clock import DAY_SECONDS
from forven_core.config import HiveConfig
from forven_core.exchanges.fees import venue_costs
from forven_core.store import Store
from swarm.execution.market_data import MarketData

HISTORY_DAYS = 730
REST_DAYS = 30
_CACHE_MEGABYTES = 64


class Breeder:
    """One island, on the bars that closed before the store's clock. Each market has an archive of its own."""

    def __init__(self, store: Store, config: HiveConfig, generations: int, seed: int) -> None:
        self._store, self._supply, self._costs = store, MarketData(store), config.costs
        self._config = config.evolution.model_copy(update={"cache_megabytes": _CACHE_MEGABYTES})
        self._generations, self._seed = generations, seed
        self._elites: dict[str, list[str]] = {}
        self._bred_at: dict[str, int] = {}

    def breed(self, name: str) -> None:
        """Stores the front of a search of this market, unless it was searched lately."""
        now = int(self._store.clock.now())
        if now - self._bred_at.get(name, 0) < REST_DAYS * DAY_SECONDS:
            return
        market = self._supply.feed([name], [], now).markets[name]
        recent = replace(
            market, bars=market.bars[market.bars.count_before(now - HISTORY_DAYS * DAY_SECONDS) :]
        )
        problem = Problem([recent], venue_costs(self._store, [name], self._costs), self._config)
        if shortfall(problem):
            return
        evaluator, elders = EntryEvaluator(problem), self._elites.get(name, [])
        epoch = Island(evaluator, elders).advance(self._generations, f"{self._seed} {name} {now}", [], None)
        # The elders are scored afresh, so that an edge that has died leaves the archive.
        elites = [each.genome for each in Archive(evaluator.scored(elders).elites()).offer(epoch.elites)]
        front = evaluator.findings(list(dict.fromkeys(elites + epoch.population)), [], 0).front
        store_found(self._store, problem, front)
        self._elites[name], self._bred_at[name] = elites, now
