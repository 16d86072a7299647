"""An exchange's own books for one account. It shares no code with the gateway, which is checked against it."""

from collections import Counter, deque
from dataclasses import dataclass, field
from decimal import Decimal as D


class Rejection(Exception):
    """Named by one word, which each format turns into its own error."""


@dataclass
class Listing:
    price: D = D(100)
    step: D = D("0.01")
    min_value: D = D(10)
    contract_size: D = D(1)
    inverse: bool = False
    liquidation_price: D | None = None
    isolated: bool = False
    leverage: int = 20
    at_open_interest_cap: bool = False
    max_stops: int | None = None
    depth: tuple = (("0.01", "1000000"),)  # each level's distance from the price, and its size

    def levels(self, side):
        return [[str(self.price + side * D(gap)), str(size)] for gap, size in self.depth]


@dataclass
class Order:
    coin: str
    size: D  # signed, in contracts
    client_id: str = ""
    reduce_only: bool = False
    limit: D | None = None
    trigger: D | None = None
    id: int = 0
    at: float = 0
    status: str = "open"  # then filled, canceled or expired
    trades: list = field(default_factory=list)
    fills_on_cancel: D = D(0)
    shrunk: D = D(0)  # taken off a reduce-only order as the position fell
    ended_at: float = 0

    @property
    def left(self):
        return (abs(self.size) - self.filled - self.shrunk).copy_sign(self.size)

    @property
    def filled(self):
        return sum((abs(trade.size) for trade in self.trades), D(0))

    @property
    def average(self):
        return sum(abs(t.size) * t.price for t in self.trades) / self.filled if self.trades else D(0)


@dataclass
class Trade:
    id: int
    order: Order
    at: float
    size: D
    price: D
    fee: D
    fee_in_base: bool


@dataclass
class Partial:
    """The next order fills this share, and ends or, given `on_cancel`, rests and fills that as it is cancelled."""

    share: D
    on_cancel: D | None = None


class ExchangeBooks:
    """Also the clock. Orders fill at the listed price. Spot buys pay their fee in the coin."""

    def __init__(self, spot=False, shrinks=False):
        self.shrinks = shrinks  # reduce-only orders shrink with the position, and end with it
        self.spot, self.time = spot, 1_800_000_000.0
        self.listings = {"BTC": Listing(), "ETH": Listing()}
        self.fee_rate = D("0.001")
        self.cash, self.positions = D(100_000), Counter()  # positions are in contracts
        self.received, self.orders, self.trades, self.payments = [], [], [], []
        self.partials = deque()
        self.penalties = []  # for liquidations, beyond their trades' fees
        self.stated_fee_rate = D("0.00045")  # what the account is told; fills pay a rounder `fee_rate`
        self.hedged = False
        self.largest_position = D("Infinity")  # stands for the margin

    def now(self):
        return self.time

    def coins(self, coin):
        return self.positions[coin] * self.listings[coin].contract_size

    def equity(self):
        return self.cash + sum(self.coins(coin) * each.price for coin, each in self.listings.items())

    def stops(self, coin):
        return [o for o in self.orders if o.coin == coin and o.trigger and o.status == "open"]

    def submit(self, order):
        self.received.append(order)
        self._check(order)
        order.id, order.at = 1000 + len(self.orders), self.time
        self.orders.append(order)
        if order.trigger:
            return order
        if order.limit and (order.limit - self.listings[order.coin].price) * order.size < 0:
            order.status = "expired"
        else:
            self._execute(order)
        return order

    def find(self, id=None, client_id=None):
        for order in reversed(self.orders):
            if str(order.id) == str(id) or (client_id and order.client_id == client_id):
                return order
        raise Rejection("unknown")

    def cancel(self, order):
        if order.status != "open":
            raise Rejection("finished")
        self._fill(order, order.fills_on_cancel)
        order.status, order.ended_at = "canceled", self.time
        return order

    def move(self, coin, price):
        self.listings[coin].price = price = D(price)
        for stop in sorted(self.stops(coin), key=lambda each: each.trigger * each.size.compare(0)):
            if stop.status == "open" and (price - stop.trigger) * stop.size >= 0:
                self._execute(stop, may_rest=False)

    def trade_by_hand(self, coin, size):
        return self.submit(Order(coin, D(size)))

    def liquidate(self, coin, penalty=0):
        self.submit(Order(coin, -self.positions[coin], reduce_only=True))
        for stop in self.stops(coin):
            self.cancel(stop)
        self.cash -= D(penalty)
        self.penalties.append((coin, self.time, -D(penalty)))

    def pay_funding(self, coin, rate):
        if amount := -self.coins(coin) * self.listings[coin].price * D(rate):
            self.cash += amount
            self.payments.append((coin, self.time, amount))

    def _check(self, order):
        listing, held = self.listings[order.coin], self.positions[order.coin]
        if not order.size or order.size % listing.step:
            raise Rejection("step")
        closes_all = order.reduce_only and abs(order.size) >= abs(held)
        value = abs(order.size) * listing.contract_size * (order.trigger or listing.price)
        if value < listing.min_value and not closes_all:
            raise Rejection("minimum")
        if order.trigger and (listing.price - order.trigger) * order.size >= 0:
            raise Rejection("passed")
        if order.reduce_only and not order.trigger and order.size * held >= 0:
            raise Rejection("reduce")
        if listing.at_open_interest_cap and abs(held + order.size) > abs(held) and not order.reduce_only:
            raise Rejection("cap")
        if (
            order.trigger
            and listing.max_stops is not None
            and len(self.stops(order.coin)) >= listing.max_stops
        ):
            raise Rejection("stops")
        locked = sum(stop.size for stop in self.stops(order.coin))
        if self.spot and held + locked + order.size < 0:
            raise Rejection("funds")
        if abs(held + order.size) > self.largest_position:
            raise Rejection("funds")

    def _execute(self, order, may_rest=True):
        size, step, held = abs(order.left), self.listings[order.coin].step, self.positions[order.coin]
        if order.reduce_only:
            size = min(size, abs(held)) if order.size * held < 0 else D(0)
        partial = self.partials.popleft() if self.partials and order.client_id else Partial(D(1))
        now = size * partial.share // step * step
        first = now / 2 // step * step
        self._fill(order, first)
        self._fill(order, now - first)
        if partial.on_cancel is not None and may_rest and now < size:
            order.fills_on_cancel = min(size * partial.on_cancel // step * step, size - now)
        else:
            order.status, order.ended_at = "expired" if order.left else "filled", self.time

    def _fill(self, order, size):
        listing, held = self.listings[order.coin], self.positions[order.coin]
        if order.reduce_only:
            size = min(size, abs(held)) if order.size * held < 0 else 0
        if not size:
            return
        size, in_base = size.copy_sign(order.size), self.spot and order.size > 0
        value = size * listing.contract_size * listing.price
        fee = self.fee_rate * (size if in_base else abs(value))
        self.positions[order.coin] += size - (fee if in_base else 0)
        self.cash -= value + (0 if in_base else fee)
        order.trades.append(
            trade := Trade(len(self.trades) + 1, order, self.time, size, listing.price, fee, in_base)
        )
        self.trades.append(trade)
        for stop in self.stops(order.coin) if self.shrinks else ():
            if stop is not order and stop.reduce_only:
                room = max(-self.positions[order.coin] * stop.size.compare(0), 0)
                stop.shrunk += max(abs(stop.left) - room, 0)
                if not room:
                    stop.status, stop.ended_at = "reduceOnlyCanceled", self.time
