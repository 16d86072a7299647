"""Stored markets, kept once read, so that the strategies of one request share their bars and indicators."""

from collections.abc import Hashable, Sequence

from forven_core.config import Costs
from forven_core.markets.bars import Market
from forven_core.store import Store
from forven_core.strategies.language import Strategy
from forven_core.strategies.loading import whole_markets
from gauntlet.history import History


class Shelf:
    """It misses later imports, so it must not outlive the request."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._markets: dict[Hashable, list[Market]] = {}
        self._histories: dict[Hashable, History] = {}

    def markets(self, names: Sequence[str], strategy: Strategy, until: int | None = None) -> list[Market]:
        """As `whole_markets` gives them."""
        if (key := _key(names, strategy, until)) not in self._markets:
            if until is not None:
                self.markets(names, strategy)  # while the whole is held, the store reads no file again
            self._markets[key] = whole_markets(self._store, names, strategy, until)
        return self._markets[key]

    def history(self, names: Sequence[str], strategy: Strategy, until: int | None, costs: Costs) -> History:
        if (key := (_key(names, strategy, until), costs)) not in self._histories:
            self._histories[key] = History(self.markets(names, strategy, until), costs)
        return self._histories[key]


def _key(names: Sequence[str], strategy: Strategy, until: int | None) -> Hashable:
    return tuple(names), strategy.others, strategy.series, until
