"""One symbol's ledgers and orders. Positions change only in `Book.post`, so they stay the sum of the entries."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal

from daemon.floor.gateway.instrument import VenueInstrument
from daemon.floor.gateway.records import HOUSE, ZERO, Entry, EntryKind
from forven_core.clock import DAY_SECONDS

Shares = dict[str, Decimal]
_FINEST = Decimal("1e-12")
OUTSIDE = "liquidated or closed by hand"


@dataclass
class Ledger:
    strategy_id: str = ""
    position: Decimal = ZERO
    cash: Decimal = ZERO
    fees: Decimal = ZERO
    funding: Decimal = ZERO
    stated: Decimal | None = None  # the target in force, as given
    stated_at: float = 0
    goal: Decimal = ZERO  # what is traded toward: the target after rounding, fees in kind and refusals
    # By side, so that a position stays protected while its reversal is under way.
    stops: dict[int, Decimal | None] = field(default_factory=dict)
    refusal: str = ""
    closed_by: str = ""
    closed_side: int = 0
    just_entered: bool = False  # until its stop has been compared with the venue's liquidation price

    @property
    def kept(self) -> Decimal:
        """The part of the position that the goal keeps."""
        return min(self.position, self.goal, key=abs) if self.position * self.goal > 0 else ZERO

    @property
    def stop(self) -> Decimal | None:
        return self.stops.get(side(self.position))

    @property
    def closing(self) -> Decimal:
        """The change that closes the rest."""
        return self.kept - self.position

    @property
    def adds_risk(self) -> bool:
        return self.goal != self.kept

    def refuse(self, reason: str) -> None:
        """Drops what would add risk. Whatever the target closes is still closed."""
        self.goal, self.stated, self.refusal = self.kept, None, reason

    def close(self, cause: str) -> None:
        """Aims at zero, and bars this side until the agent shows that it knows."""
        if self.goal:
            self.closed_by, self.closed_side = cause, side(self.goal)
        self.goal, self.stated = ZERO, None


@dataclass
class VenueOrder:
    quantity: Decimal
    price: Decimal  # the market's when it was planned, or a stop's trigger
    shares: Shares  # whom it is for, in the order that they are served
    reduce_only: bool
    is_stop: bool = False
    limit: Decimal | None = None
    client_id: str = ""
    venue_id: str = ""
    sent_at: float = 0
    cancelled_at: float = 0  # when that was last asked for
    denials: list[float] = field(default_factory=list)  # when the venue said that it has no such order
    shortfalls: list[float] = field(default_factory=list)  # when it listed too few of its trades
    ended: bool = False  # the venue says that it no longer rests, and it is not booked yet
    obsolete: bool = False  # a stop that may still rest, but is to be replaced
    cut: str = ""  # why an entry is smaller than was wanted. The rest is dropped once it has filled.

    @property
    def side(self) -> str:
        return "buy" if self.quantity > 0 else "sell"

    @property
    def counts(self) -> bool:
        """Whether a stop can be relied on."""
        return not self.obsolete and not self.cancelled_at


@dataclass
class VenueTrade:
    venue_id: str
    at: float
    quantity: Decimal  # unsigned
    price: Decimal
    fee: Decimal = ZERO
    base_fee: Decimal = ZERO
    estimated: bool = False
    id: str = ""
    side: int = 0


@dataclass
class OutsideClose:
    """A recent liquidation or close by hand, for which the venue may yet list a fee."""

    since: float
    until: float
    shares: Shares
    fee: Decimal = ZERO  # booked so far


@dataclass
class Backoff:
    failures: int = 0
    until: float = 0
    reason: str = ""

    def fail(self, now: float, reason: str, longest_seconds: float) -> None:
        self.until = now + min(2 ** min(self.failures, 10), longest_seconds)
        self.failures, self.reason = self.failures + 1, reason


@dataclass
class Book:
    instrument: VenueInstrument
    price: Decimal
    priced_at: float
    funded_until: float
    ledgers: dict[str, Ledger] = field(default_factory=lambda: {HOUSE: Ledger()})
    venue_price: Decimal = ZERO  # the last that came from the venue itself, and not from a caller
    order: VenueOrder | None = None  # while there is one, no other is sent
    stops: list[VenueOrder] = field(default_factory=list)
    ordered_at: float = 0
    order_backoff: Backoff = field(default_factory=Backoff)
    stop_backoff: Backoff = field(default_factory=Backoff)
    stop_refusals: int = 0  # in a row
    agreed_at: float = 0  # a recent time at which the venue held what the book does
    disputed: bool = False  # the venue lists trades that the book cannot account for
    outside_trades: dict[str, float] = field(default_factory=dict)  # those lately booked, with their times
    outside_close: OutsideClose | None = None
    vanished_at: float | None = None  # since when every read of the venue has lacked the position
    problem: str = ""
    saved: str = ""  # its text in the store
    # Written to their own tables by the next save.
    new_entries: list[Entry] = field(default_factory=list)
    new_outcomes: list[tuple[VenueOrder, str]] = field(default_factory=list)
    new_events: list[tuple[str, str]] = field(default_factory=list)

    @property
    def symbol(self) -> str:
        return self.instrument.symbol

    @property
    def net(self) -> Decimal:
        return total(ledger.position for ledger in self.ledgers.values())

    def refuse_entries(self, reason: str) -> None:
        for ledger in self.ledgers.values():
            if ledger.adds_risk:
                ledger.refuse(reason)

    @property
    def exiting(self) -> bool:
        return any(each.closing for agent, each in self.ledgers.items() if agent != HOUSE)

    @property
    def is_open(self) -> bool:
        """Whether there is anything to watch. Dust that is too small to sell is not."""
        held = any(each.position or each.goal for agent, each in self.ledgers.items() if agent != HOUSE)
        return bool(held or self.order or self.stops or self.instrument.tradable(self.net, self.price))

    def post(self, entry: Entry) -> None:
        ledger = self.ledgers[entry.agent]
        ledger.position += entry.quantity
        ledger.cash += entry.cash
        ledger.fees += entry.fee
        if entry.kind == "funding":
            ledger.funding += entry.cash
        self.new_entries.append(entry)

    def entry(self, agent: str, kind: EntryKind, quantity: Decimal, at: float) -> Entry:
        """A trade at the book's price, with no fee."""
        strategy_id = self.ledgers[agent].strategy_id
        return Entry(at, agent, strategy_id, self.symbol, kind, quantity, self.price, -quantity * self.price)

    def post_trades(self, order: VenueOrder, trades: list[VenueTrade]) -> None:
        quantity = total(each.quantity for each in trades).copy_sign(order.quantity)
        if order.is_stop:
            self._post_shares(self.close_out(quantity, order.shares, "stop"), trades, "stop", order.client_id)
            return
        self._post_shares(shares := serve(quantity, order.shares), trades, "order", order.client_id)
        for agent in shares:
            self.ledgers[agent].just_entered |= bool(order.limit)

    def post_outside(self, quantity: Decimal, trades: list[VenueTrade]) -> None:
        """Closes `quantity` by trades that the gateway did not make. They may have closed more than it holds."""
        part = abs(quantity) / total(each.quantity for each in trades)
        ours = [replace(each, quantity=each.quantity * part, fee=each.fee * part) for each in trades]
        last = trades[-1]
        stopped = [
            a for a, each in self.ledgers.items() if each.stop and (last.price - each.stop) * quantity >= 0
        ]
        self._post_shares(shares := self.close_out(quantity, stopped, OUTSIDE), ours, "outside", "")
        earlier = self.outside_close
        if not earlier or trades[0].at - earlier.until > DAY_SECONDS:  # venues drop old fees from their lists
            earlier = OutsideClose(trades[0].at, 0, {})
        self.outside_close = replace(earlier, until=last.at, shares=shares)
        message = f"{abs(quantity).normalize():f} was {OUTSIDE}, at {self.venue_price:.8g}."
        self.new_events.append(("outside", message))

    def _post_shares(self, shares: Shares, trades: list[VenueTrade], kind: EntryKind, client_id: str) -> None:
        """Everyone gets the average price, and a share of the fees by quantity."""
        quantity, value = total(shares.values()), total(t.quantity * t.price for t in trades)
        self.venue_price = price = value / abs(quantity)
        at = max(t.at for t in trades)
        values = split(value.copy_sign(quantity), shares)
        fees = split(total(t.fee for t in trades), shares)
        base_fees = split(total(t.base_fee for t in trades), shares)
        for agent, share in shares.items():
            entry = replace(
                self.entry(agent, kind, share - base_fees[agent], at),
                price=price,
                cash=-values[agent] - fees[agent],
                fee=fees[agent] + base_fees[agent] * price,
                client_id=client_id,
                estimated=any(t.estimated for t in trades),
            )
            self.post(entry)
            if (ledger := self.ledgers[agent]).goal > 0:  # coins taken as a fee are not bought again
                ledger.goal = max(ledger.goal - base_fees[agent], ZERO)
        for stop in self.stops:  # Hyperliquid shrinks it to the position, and does not grow it again
            stop.obsolete |= stop.reduce_only and (self.net + stop.quantity) * stop.quantity > 0

    def close_out(self, quantity: Decimal, first: Iterable[str], cause: str) -> Shares:
        """Shares out a change that nobody asked for among those whom it closes, `first` before the rest."""
        oldest_first = sorted(self.ledgers.items(), key=lambda item: item[1].just_entered)
        held = {agent: -each.position for agent, each in oldest_first if each.position * quantity < 0}
        named = {agent: held[agent] for agent in first if agent in held}
        shares = serve(
            quantity, named | {agent: each for agent, each in held.items() if agent == HOUSE} | held
        )
        self.close_agents(named | shares, quantity, cause)
        return shares

    def close_agents(self, agents: Iterable[str], quantity: Decimal, cause: str) -> None:
        """Those of them who still aim at the side that `quantity` closes."""
        for agent in agents:
            if self.ledgers[agent].goal * quantity < 0:
                self.ledgers[agent].close(cause)
                self.order_backoff.until = 0


def side(quantity: Decimal) -> int:
    return (quantity > 0) - (quantity < 0)


def total(amounts: Iterable[Decimal]) -> Decimal:
    return sum(amounts, ZERO)


def serve(quantity: Decimal, claims: Shares) -> Shares:
    """Meets claims of the same sign in turn, which keeps whole steps whole. The house takes any excess."""
    shares = {}
    for agent, claim in claims.items():
        if share := min(claim, quantity, key=abs):
            shares[agent] = share
            quantity -= share
    if quantity:
        shares[HOUSE] = shares.get(HOUSE, ZERO) + quantity
    return shares


def split(amount: Decimal, weights: Shares) -> Shares:
    """In proportion, and summing to `amount` exactly."""
    whole = total(weights.values())
    parts = {agent: (amount * weight / whole).quantize(_FINEST) for agent, weight in weights.items()}
    parts[next(iter(parts))] += amount - total(parts.values())
    return parts
