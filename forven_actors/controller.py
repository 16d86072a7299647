"""The hive, as scripts, the command and the server use it."""

from dataclasses import replace
from typing import Any, Self

from forven_actors.laboratory import Laboratory
from forven_core.markets.bars import Market
from forven_core.store import MarketInfo


class HiveController(Laboratory):
    """Starts Ray when it is first needed, and stops it on `close`, or when the process ends."""

    def close(self) -> None:
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_market(self, name: str, source: Any) -> MarketInfo:
        """Store or extend a market from a file, a pandas frame or a Market."""
        from forven_core.markets.reader import read_source

        market = (
            replace(source, name=name) if isinstance(source, Market) else read_source(source, name).market
        )
        return self.store.markets.add(market)
