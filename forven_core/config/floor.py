"""The trading floor's settings. Keys are never among them: they come from the environment."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from forven_core.errors import NotFoundError, did_you_mean
from forven_core.model import Model


class AccountConfig(Model):
    """One wallet on one exchange. Its name is the venue that a live approval is given for."""

    exchange: str = Field(description="A ccxt id.")
    instruments: Literal["perpetual", "spot"] = "perpetual"
    currency: str = Field("USDT", description="What its markets are quoted and settled in.")
    test_network: bool = False


_BUILT_IN = {
    "hyperliquid": AccountConfig(exchange="hyperliquid", currency="USDC"),
    "binance": AccountConfig(exchange="binance"),
    "binance-spot": AccountConfig(exchange="binance", instruments="spot"),
}
_BUILT_IN |= {
    f"{name}-test": each.model_copy(update={"test_network": True}) for name, each in _BUILT_IN.items()
}
_AccountName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9-]{0,39}$")]


class FloorConfig(Model):
    live_venue: _AccountName = Field("hyperliquid", description="The account used when none is named.")
    accounts: dict[_AccountName, AccountConfig] = Field(
        default_factory=dict, description="Accounts besides, or in place of, the built-in ones."
    )
    entry_slippage_bps: float = Field(
        50, gt=0, le=1000, description="How far past its price an entry may fill."
    )
    entry_seconds: float = Field(
        60, ge=1, le=3600, description="How long a target's price is good for entries."
    )
    unknown_order_seconds: float = Field(
        20,
        ge=15,
        le=3600,
        description="How long a venue must deny an order before it counts as never placed.",
    )

    def account(self, name: str) -> AccountConfig:
        known = _BUILT_IN | self.accounts
        if name not in known:
            hint = did_you_mean(name[:40], known) or " Add it under floor.accounts."
            raise NotFoundError(f"There is no account {name[:40]!r}.{hint}")
        return known[name]
