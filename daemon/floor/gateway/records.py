"""What a gateway takes and returns. Quantities are signed and in the base coin, never in contracts;
money is in the account's currency; times are seconds since 1970 UTC.
"""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Literal

from forven_core.errors import ForvenError
from forven_core.model import Model

HOUSE = "(house)"
ZERO = Decimal(0)
_LARGEST = Decimal("1e15")

EntryKind = Literal["order", "stop", "cross", "dust", "funding", "adopted", "outside"]


class GatewayError(ForvenError):
    """A venue that failed or refused, or a gateway that cannot be used. Its text holds no key."""


@dataclass(frozen=True, init=False)
class Target:
    """The position that an agent wants in a ccxt symbol, its stop price if any, and the price now."""

    agent: str
    strategy_id: str
    symbol: str
    quantity: Decimal
    stop: Decimal | None
    price: Decimal

    def __init__(
        self,
        agent: str,
        strategy_id: str,
        symbol: str,
        quantity: Decimal | float | str,
        stop: Decimal | float | str | None,
        price: Decimal | float | str,
    ) -> None:
        if not agent or agent == HOUSE:
            raise ForvenError(f"A target's agent cannot be named {agent!r}. Give the agent's id.")
        vars(self).update(
            agent=agent,
            strategy_id=strategy_id,
            symbol=symbol,
            quantity=_number("quantity", quantity, above=-_LARGEST),
            stop=None if stop is None else _number("stop", stop, above=ZERO),
            price=_number("price", price, above=ZERO),
        )


@dataclass(frozen=True)
class Entry:
    """One change to one ledger. `cash` includes the fee; `quantity` is net of a fee taken in the base coin."""

    at: float
    agent: str
    strategy_id: str
    symbol: str
    kind: EntryKind
    quantity: Decimal
    price: Decimal
    cash: Decimal
    fee: Decimal = ZERO
    client_id: str = ""
    estimated: bool = False  # the venue did not give this price or fee


@dataclass(frozen=True)
class Holding:
    """An agent's ledger in one symbol. Cash starts at zero, so its profit is cash + position x price."""

    agent: str
    strategy_id: str
    symbol: str
    position: Decimal
    cash: Decimal
    fees: Decimal
    funding: Decimal  # received; negative when paid


@dataclass(frozen=True)
class Notice:
    agent: str
    symbol: str
    reason: str


@dataclass(frozen=True)
class Status:
    """The books as they stand, so nothing is lost with a Status that nobody read."""

    holdings: list[Holding]
    refused: list[Notice]  # until the agent's next target
    closed: list[Notice]  # with the cause, such as "stop", until the agent states zero or the other side
    waiting: dict[str, str]  # by symbol, what `work` has yet to finish

    def position(self, agent: str, symbol: str) -> Decimal:
        return sum((h.position for h in self.holdings if (h.agent, h.symbol) == (agent, symbol)), ZERO)


@dataclass(frozen=True)
class Reconciliation:
    mismatches: dict[str, tuple[Decimal, Decimal]]  # by symbol: in the books, on the venue
    unchecked: dict[str, str]  # by symbol, "account" or "funding", with the reason

    @property
    def agreed(self) -> bool:
        return not self.mismatches and not self.unchecked


@dataclass(frozen=True)
class Flattening:
    """`flat` only when the books and two reads of the venue all say so. Otherwise call again."""

    flat: bool
    remaining: dict[str, str]


@dataclass(frozen=True)
class VenuePosition:
    symbol: str
    quantity: Decimal
    mark: Decimal | None = None
    liquidation_price: Decimal | None = None  # None is unknown, which is not the same as safe


@dataclass(frozen=True)
class VenueAccount:
    """Judge risk by `growth` and `drawdown`. Only trading moves them; transfers move `equity` too."""

    equity: Decimal | None  # None until a balance has been read
    profit: Decimal  # of all ledgers, after fees and funding
    transfers: Decimal  # the change in equity since the first reading that trading does not explain
    growth: Decimal  # of 1 held since the first reading
    drawdown: Decimal  # a fraction of the highest growth
    positions: list[VenuePosition]
    gaps: list[str]  # what could not be read, and was carried over from the books


class CheckupResult(Model):
    name: str
    symbol: str  # empty for the whole account
    passed: bool
    detail: str


class Diagnosis(Model):
    venue: str
    passed: bool
    checks: list[CheckupResult]


def _number(name: str, value: object, above: Decimal) -> Decimal:
    try:
        if above < (number := Decimal(str(value))) < _LARGEST:
            return number
    except InvalidOperation:
        pass
    raise ForvenError(
        f"A target's {name} is {str(value)[:40]!r}. Give a number above {above:g} and below {_LARGEST:g}."
    )
