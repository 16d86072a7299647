"""An Engine's limits, and the words for breaking one."""

import math

from pydantic import Field

from cpp_ext import _kernel
from forven_core.model import Model


class Limits(Model):
    """Sizes are multiples of equity, which is the capital given plus the profit or loss since."""

    price_band: float = Field(
        0.25, gt=0, description="Furthest from the last bar's price: a fraction of it, or of a binary payout."
    )
    max_order: float = Field(5.0, gt=0)
    max_position: float = Field(6.0, gt=0, description="One leg, with the open orders on its side.")
    max_notional: float = Field(8.0, gt=0, description="Both legs, with every open order.")
    max_drawdown: float = Field(0.5, gt=0, le=1)
    orders_per_minute: float = Field(100.0, ge=1, le=1e12)
    duplicate_seconds: float = Field(1.0, ge=0, le=1e9)


def explain(code: int, value: float, limit: float) -> tuple[str, str]:
    """The name of the check that the kernel says failed, and why; both are empty if none did."""
    return explain_check(_kernel.CHECKS[code], value, limit)


def explain_check(check: str, value: float = 0.0, limit: float = 0.0) -> tuple[str, str]:
    match check:
        case "kill_switch":
            reason = "Trading is halted, so only orders that reduce a position pass. Resume it first."
        case "price_sanity" if not limit:
            reason = "The market has no price yet. Wait for a bar or a quote."
        case "price_sanity":
            reason = f"The price {value:g} is too far from the last, {limit:g}. Check it, or move it nearer."
        case "order_size" if math.isnan(limit):
            reason = f"The quantity is {value:g}. Make it positive and finite."
        case "order_size":
            reason = f"The order is worth {value:,.2f}, over the limit of {limit:,.2f}. Make it smaller."
        case "position_limit":
            reason = f"The position could reach {value:,.2f}, over the limit of {limit:,.2f}. Order less."
        case "notional_cap":
            reason = (
                f"Positions and open orders would total {value:,.2f}, over the cap of {limit:,.2f}. "
                "Cancel an order, or order less."
            )
        case "drawdown":
            reason = (
                f"Equity is {value:.1%} below its peak, and the limit is {limit:.1%}. "
                "Only orders that reduce a position pass until the drawdown is reset."
            )
        case "rate_limit" if value:
            reason = f"{value:,.0f} orders are open, which is the most allowed. Cancel some."
        case "rate_limit":
            reason = f"The limit of {limit:g} orders a minute is used up. Wait, then send it again."
        case "duplicate":
            reason = f"The same order was accepted {value:g} s ago. To repeat it, leave {limit:g} s between."
        case _:
            reason = ""
    return check, reason
