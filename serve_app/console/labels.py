"""What must be said beside a market or a strategy wherever it appears, and where a name leads."""

from functools import cached_property
from urllib.parse import urlencode

from forven_core.store import MarketInfo, Store, StrategyRecord
from forven_core.store.crucibles import Crucibles
from forven_core.store.roster import Roster


class Labels:
    """For one rendering of one page."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def markets(self) -> list[MarketInfo]:
        return [each for each in self._store.markets.list() if not each.imported_in]

    @cached_property
    def generated(self) -> set[str]:
        return self._store.markets.generated()

    @cached_property
    def _market_names(self) -> set[str]:
        return set(self._store.markets.names())

    def record(self, strategy_id: str) -> StrategyRecord:
        return self._store.strategies.get(strategy_id)

    def on_generated(self, strategy_id: str) -> bool:
        return not self.generated.isdisjoint(self.record(strategy_id).markets)

    def uncertified(self, strategy_id: str) -> bool:
        return self._store.evidence.certificate_fault(strategy_id) is not None

    def page_of(self, name: str) -> str:
        """The page of the strategy, crucible, agent or market of that name; empty if there is none."""
        if name in self._store.strategies:
            return f"/strategies/{name}"
        if name in Crucibles(self._store):
            return f"/crucibles/{name}"
        if name in Roster(self._store):
            return f"/swarm?{urlencode({'agent': name})}"
        return f"/markets?{urlencode({'name': name})}" if name in self._market_names else ""
