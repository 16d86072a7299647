"""What must be said beside a market or a strategy wherever it appears, and where a name leads."""

from functools import cached_property
from urllib.parse import quote, urlencode

from forven_core.store import MarketInfo, Store, StrategyRecord

_PAGES = {
    "strategies": "/strategies/{}",
    "crucibles": "/crucibles/{}",
    "agents": "/swarm?agent={}",
}


class Labels:
    """For one rendering of one page."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def markets(self) -> list[MarketInfo]:
        return self._store.markets.list()

    @cached_property
    def generated(self) -> set[str]:
        return {row[0] for row in self._store.database.rows("SELECT name FROM markets WHERE generated")}

    def record(self, strategy_id: str) -> StrategyRecord:
        return self._store.strategies.get(strategy_id)

    def on_generated(self, strategy_id: str) -> bool:
        return not self.generated.isdisjoint(self.record(strategy_id).markets)

    def uncertified(self, strategy_id: str) -> bool:
        return self._store.evidence.certificate_fault(strategy_id) is not None

    def page_of(self, name: str) -> str:
        """The page of the strategy, crucible, agent or market of that name; empty if there is none."""
        for table, page in _PAGES.items():
            if self._store.database.row(f"SELECT 1 FROM {table} WHERE id = ?", name):
                return page.format(quote(name, safe=""))
        if self._store.database.row("SELECT 1 FROM markets WHERE name = ?", name):
            return f"/markets?{urlencode({'name': name})}"
        return ""
