"""Operations on markets and series."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Operation

if TYPE_CHECKING:
    import forven_core.exchanges.fetch


class Fetch(Operation):
    """Downloads closed bars from an exchange. The hive's FORVEN_EXCHANGE_URL holds, if it is set."""

    lane = Lane.JOB

    exchange: str = Field(description="A ccxt id such as binance, or kalshi or polymarket.")
    symbol: str
    timeframe: str = "1h"
    since: str | None = None
    until: str | None = None
    name: str | None = Field(None, description="The market to create or extend.")
    jumps: Literal["keep", "splice"] | None = Field(None, description="For a jump in price that is in doubt.")
    base_url: str | None = Field(None, exclude=True)  # a proxy's address may hold a password

    def run(self, hive: LocalHive) -> "forven_core.exchanges.fetch.Fetched":
        from forven_core.exchanges.fetch import fetch_market

        rest = self.model_dump(exclude={"exchange"})
        return fetch_market(hive.store, self.exchange, progress=hive.progress, base_url=self.base_url, **rest)
