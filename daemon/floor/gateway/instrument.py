"""A market's sizes and minimums, in the base coin. ccxt lists them but enforces none."""

from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal
from typing import Any

from daemon.floor.gateway.records import ZERO, GatewayError
from forven_core.config.floor import AccountConfig


@dataclass(frozen=True)
class VenueInstrument:
    symbol: str
    base: str
    spot: bool
    contract_size: Decimal
    step: Decimal
    min_quantity: Decimal
    max_quantity: Decimal | None
    min_value: Decimal
    fee_rate: Decimal
    max_stops: int | None = None  # resting at once
    active: bool = True

    def floor(self, quantity: Decimal) -> Decimal:
        """Toward zero, to a whole number of steps."""
        return (quantity / self.step).to_integral_value(ROUND_DOWN) * self.step

    def one_order(self, quantity: Decimal) -> Decimal:
        """As much of `quantity` as one order can carry."""
        return self.floor(min(abs(quantity), self.max_quantity or abs(quantity)).copy_sign(quantity))

    def tradable(self, quantity: Decimal, price: Decimal) -> bool:
        size = abs(self.floor(quantity))
        return size > 0 and size >= self.min_quantity and size * price >= self.min_value


def exact(number: object) -> Decimal:
    """ccxt's floats print as the venue's own digits. None is zero."""
    return ZERO if number is None else Decimal(str(number))


def instrument_of(market: dict[str, Any], account: AccountConfig) -> VenueInstrument:
    symbol, spot, limits = market["symbol"], account.instruments == "spot", market["limits"]
    if market.get("inverse"):
        raise GatewayError(f"{symbol} is an inverse contract, which is not traded. Use a linear one.")
    fits = market["spot"] if spot else market["swap"] and market["settle"] == account.currency
    if not fits or market["quote"] != account.currency:
        raise GatewayError(
            f"{symbol} is not a {account.instruments} market in {account.currency}. Use an account that trades it."
        )
    size = exact(market.get("contractSize")) or Decimal(1)
    if not (step := exact(market["precision"]["amount"])):
        raise GatewayError(f"{symbol} has no size step on {account.exchange}. Use another market.")
    ranges = [limits.get(name) or {} for name in ("amount", "market")]
    filters = {each.get("filterType"): each for each in market["info"].get("filters", [])}
    stops = filters.get("MAX_NUM_ALGO_ORDERS", {})  # Binance's
    return VenueInstrument(
        symbol=symbol,
        base=market["base"],
        spot=spot,
        contract_size=size,
        step=step * size,
        min_quantity=max(exact(each.get("min")) for each in ranges) * size,
        max_quantity=min((exact(each["max"]) * size for each in ranges if each.get("max")), default=None),
        min_value=exact((limits.get("cost") or {}).get("min")),
        fee_rate=exact(market.get("taker")),
        max_stops=int(stops.get("maxNumAlgoOrders") or stops.get("limit") or 0) or None,
        active=market.get("active") is not False,
    )
