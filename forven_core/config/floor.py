"""The trading floor's settings. Keys are never among them: they come from the environment."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from forven_core.clock import DAY_SECONDS
from forven_core.errors import NotFoundError, did_you_mean
from forven_core.model import Model


class AccountConfig(Model):
    """One wallet on one exchange. Its name is the venue that a live approval is given for."""

    exchange: str = Field(description="A ccxt id.")
    instruments: Literal["perpetual", "spot"] = "perpetual"
    currency: str = Field("USDT", description="What its markets are quoted and settled in.")
    test_network: bool = False
    fee_bps: float | None = Field(None, ge=0, le=1000, description="Its taker fee, if not the listed one.")


class Source(Model):
    """Where a stored market's new bars and quotes come from."""

    exchange: str = Field(description="A ccxt id.")
    symbol: str = Field(max_length=300, description="A ccxt symbol, such as BTC/USDC:USDC.")
    base_url: str | None = Field(None, description="A proxy to ask instead.")
    fee_bps: float | None = Field(None, ge=0, le=1000, description="The taker fee that the exchange lists.")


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
    depth_check_value: float = Field(
        10_000,
        ge=0,
        description="The order book is read before an entry worth this much, and after a smaller one falls short.",
    )
    entry_seconds: float = Field(
        60, ge=1, le=3600, description="How long a target's price is good for entries."
    )
    protective_stop_pct: float = Field(
        0.3,
        ge=0.02,
        le=0.33,
        description="How far off a stop rests for a live position whose rule has none.",
    )
    unknown_order_seconds: float = Field(
        20,
        ge=15,
        le=3600,
        description="How long a venue must deny an order before it counts as never placed.",
    )

    feeds: dict[str, Source | None] = Field(
        default_factory=dict,
        description="By market, in place of its last fetch's source. None feeds nothing.",
    )
    poll_seconds: float = Field(
        15, ge=1, le=3600, description="Between requests while a websocket is silent."
    )
    stale_seconds: float = Field(60, ge=1, le=3600, description="An older quote or bar allows no entry.")
    member_wait_seconds: float = Field(
        20, ge=1, le=3600, description="How long after a close a portfolio waits for a member's bar."
    )
    max_drawdown_pct: float = Field(0.10, gt=0, lt=1, description="A fraction of an account's highest worth.")
    max_daily_loss_pct: float = Field(0.05, gt=0, lt=1, description="A fraction of its worth at 00:00 UTC.")
    liquidation_warning_pct: float = Field(0.15, gt=0, lt=1, description="A fraction of the mark price.")
    liquidation_critical_pct: float = Field(0.07, gt=0, lt=1)
    risk_seconds: float = Field(10, ge=1, le=60, description="Between readings of an account.")
    reconcile_seconds: float = Field(600, ge=10, le=3600)
    freeze_seconds: float = Field(600, ge=15, le=3600, description="A loop silent for longer is frozen.")
    heartbeat_seconds: float = Field(300, ge=10, le=DAY_SECONDS)

    @property
    def known_accounts(self) -> dict[str, AccountConfig]:
        return _BUILT_IN | self.accounts

    def account(self, name: str) -> AccountConfig:
        known = self.known_accounts
        if name not in known:
            hint = did_you_mean(name[:40], known) or " Add it under floor.accounts."
            raise NotFoundError(f"There is no account {name[:40]!r}.{hint}")
        return known[name]
