"""One strategy on a set of markets, in one account: what weight rules and entry rules have in common."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from forven_core.config import Costs
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Floats, Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.order_book import OrderBook
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy
from forven_core.trading.limits import Limits, explain_check
from forven_core.trading.member_history import MemberHistory, MemberRows
from forven_core.trading.records import Activity, ClosedTrade, Position, Withheld

STATE_VERSION = 1
_LIMITS = Limits()
_ROOM_ABOVE_TESTED, _TESTED_QUANTILE = 2, 0.99  # not the highest, which one bad price could set
_SHORT_OF_A_LIMIT = 1 - 1e-12  # so that rounding cannot pass it

Quote = tuple[float, float]  # bid, ask
Mask = NDArray[np.bool_]
Refusal = tuple[str, str]  # the check, and why


class Allowance(NamedTuple):
    """How much of what the rule wants may be taken. Reductions are always made."""

    scales: Mapping[str, float] = {}  # by member, from 0 to 1; one that is left out has 1
    excluded: Collection[str] = ()  # the members that are held at 0
    max_value: float | None = None  # of all positions together, for trades at quotes


IN_FULL = Allowance()


@dataclass
class Balance:
    """`growth` and `pnl` leave out deposits and withdrawals. `unpaid` is one that waits: negative for a cut."""

    capital: float
    equity: float
    unpaid: float = 0.0
    pnl: float = 0.0
    growth: float = 1.0
    peak: float = 1.0
    marked_pnl: float = 0.0
    marked_growth: float = 1.0
    # Sums of each payment over the equity at the time.
    fees: float = 0.0
    slippage: float = 0.0
    funding: float = 0.0
    traded: float = 0.0  # the same, of the value that a weight rule bought and sold

    def gain(self, amount: float) -> None:
        amount = max(amount, -self.equity)
        if self.equity > 0:
            self.growth *= 1 + amount / self.equity
        self.equity += amount
        self.pnl += amount

    def share(self, amount: float) -> float:
        return amount / self.equity if self.equity > 0 else 0.0

    def pay_out(self, most: float) -> None:
        """Makes a waiting cut, or as much of it as `most` allows."""
        amount = min(-self.unpaid, max(most, 0.0), self.equity * (1 - 1e-6))
        self.equity -= amount
        self.unpaid += amount


class PortfolioTrader(ABC):
    """Indicators warm up on all of `markets`, and trading starts after `born`. `state` resumes an earlier one.

    It keeps the Engine's kill switch, price band, drawdown limit and limits on what is held. Those last are wider
    for a rule that held more in its backtest, as one on quiet markets may. Not for use by two threads at once.
    """

    def __init__(
        self,
        strategy: Strategy,
        markets: Sequence[Market],
        costs: Costs,
        capital: float,
        born: int,
        state: bytes | None = None,
    ) -> None:
        self.strategy, self.costs, self._born = strategy, costs, born
        self.names = [each.name for each in markets]
        self.balance, self.halted = Balance(capital, capital), False
        self._places = {name: place for place, name in enumerate(self.names)}
        self._trades: list[tuple[str, ClosedTrade]] = []
        self._withheld: list[Withheld] = []
        self._marks: list[tuple[float, ...]] = []
        self.market = max(markets, key=lambda each: each.days_per_year)
        if state is None:
            self._history = MemberHistory(strategy, markets, born)
            self._warm({})
            return
        try:
            saved = json.loads(state)
            if saved["version"] != STATE_VERSION:
                raise ForvenError(
                    f"The portfolio's state has version {saved['version']!r:.20}, and this release reads "
                    f"{STATE_VERSION}. Upgrade forven-actors."
                )
            self.balance, self.halted = Balance(*map(float, saved["balance"])), saved["halted"]
            self._history = MemberHistory(strategy, markets, saved["time"])
            self._warm(saved["members"])
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ForvenError(
                f"The portfolio's state is damaged ({error!r:.80}). Start a new agent."
            ) from None

    def advance(
        self, markets: Sequence[Market], allowance: Allowance = IN_FULL, overdue: int = 2**62
    ) -> Activity:
        """Trades the rows not yet seen. `markets` are the members' whole histories, or only what is new.

        A row that closed after `overdue` waits until every listed member has a bar in it or after it.
        Afterwards `market` is an index of the members in equal weights, over these rows and the one before.
        """
        if self._history.add(markets):
            members = self._members()
            self._history = MemberHistory(self.strategy, self._history.markets, self.time)
            self._warm(members)
        self._catch_up()
        if rows := self._history.take(max(self._history.complete_until(), overdue)):
            self._trade_rows(rows, allowance)
            self.market = _index(rows)
        return self._activity()

    def set_capital(self, capital: float) -> None:
        """Pays in or out whatever brings equity to `capital`. A cut waits until positions can shrink with it."""
        balance = self.balance
        if capital != balance.capital and not self.finished:
            balance.capital, balance.unpaid = capital, min(capital - balance.equity, 0.0)
            balance.equity = max(balance.equity, capital)

    def halt(self) -> None:
        """Until `resume`, positions may only shrink."""
        self.halted = True

    def resume(self) -> None:
        self.halted = False

    @property
    def time(self) -> int:
        """When the last row traded closed."""
        return self._history.time

    @property
    def markets(self) -> list[Market]:
        """All that it has been given, including bars that wait for another member's."""
        return self._history.markets

    @property
    def latest(self) -> int:
        """When the last bar of any member closed. It is after `time` while a row waits."""
        return self._history.latest

    @property
    def finished(self) -> bool:
        """Whether it can never trade again: it is ruined, or all its markets have resolved."""
        resolved = all(each.resolution for each in self.markets)
        return self.balance.equity <= 0 or (resolved and self.latest <= self.time)

    def state(self) -> bytes:
        """JSON of all but the indicators, which are worked out again."""
        own = {"time": self.time, "balance": astuple(self.balance), "halted": self.halted}
        return to_json({"version": STATE_VERSION, **own, "members": self._members()})

    @abstractmethod
    def act(
        self, quotes: Mapping[str, Quote], allowance: Allowance = IN_FULL, books: Mapping[str, OrderBook] = {}
    ) -> Activity:
        """Does now, in the members that have a quote, what their next opens would; once a bar for each."""

    @abstractmethod
    def touch(self, quotes: Mapping[str, Quote], books: Mapping[str, OrderBook] = {}) -> Activity:
        """Fires the stops and targets that the quotes reach."""

    @abstractmethod
    def trim(self, market: str, quantity: float, price: float) -> Activity:
        """Cuts one position down to what a venue really holds."""

    @abstractmethod
    def flatten(self) -> Activity:
        """Closes every position at its last price. Halt to stay flat."""

    @property
    @abstractmethod
    def positions(self) -> list[Position]:
        """Those that are open."""

    @abstractmethod
    def _warm(self, members: Mapping[str, Any]) -> None:
        """Works the indicators out up to `time`, and takes up what `_members` gave. A new member is left out."""

    @abstractmethod
    def _members(self) -> dict[str, Any]: ...

    @abstractmethod
    def _catch_up(self) -> None:
        """Books what has become known of the rows already traded."""

    @abstractmethod
    def _trade_rows(self, rows: MemberRows, allowance: Allowance) -> None:
        """Calls `_mark` at the close of each."""

    def _scales(self, allowance: Allowance) -> tuple[Floats, Mask]:
        """Each member's, and which are excluded."""
        excluded = np.array([name in allowance.excluded for name in self.names])
        return np.array([allowance.scales.get(name, 1.0) for name in self.names]), excluded

    def _refusal(self, quotes: Mapping[str, Quote]) -> Refusal | None:
        """Why no position may grow now. One wild quote stops all, since it misstates the equity that sizes them."""
        if self.halted:
            return explain_check("kill_switch")
        for market in self.markets if quotes else ():
            if market.name in quotes and len(market.bars) and market.close_time() == self.time:
                price, last = sum(quotes[market.name]) / 2, float(market.bars.close[-1])
                whole = 1 if market.instrument is Instrument.BINARY else last
                if abs(price - last) > _LIMITS.price_band * whole:
                    return explain_check("price_sanity", price, last)
        drawdown, most = 1 - self.balance.growth / self.balance.peak, _LIMITS.max_drawdown
        return explain_check("drawdown", drawdown, most) if drawdown > most else None

    def _within_limits(self, values: Floats, free: Mask) -> tuple[Floats, Refusal | None]:
        """The share of each of these unsigned values that may be held, and any limit that they pass."""
        position, total = np.array([_LIMITS.max_position, _LIMITS.max_notional]) * self.balance.equity
        if total <= 0 or (values.max() <= position and values.sum() <= total):
            return np.ones(len(values)), None
        position, total = position * self._widening, total * self._widening
        shares = np.where(free, position / np.maximum(values, position), 1)
        if (shares < 1).any():
            refusal = explain_check("position_limit", float(values[free].max()), position)
        else:
            refusal = explain_check("notional_cap", float(values.sum()), total)
        shares *= shares_within(values * shares, free, total)
        return shares, refusal if (shares * values < values).any() else None

    @cached_property
    def _widening(self) -> float:
        """What the limits on holdings are multiplied by. Few portfolios come near enough to them to ask."""
        past = [each.before(self._born) for each in self.markets]
        if not any(len(each.bars) for each in past):
            return 1.0
        gross = History(past, self.costs, pessimistic=False).run(self.strategy).holdings.gross
        tested = float(np.quantile(gross[gross > 0], _TESTED_QUANTILE)) if gross.any() else 0.0
        return max(1.0, _ROOM_ABOVE_TESTED * tested / _LIMITS.max_notional)

    def _mark(self, time: int, net_value: float, gross_value: float) -> None:
        balance = self.balance
        net_return = balance.growth / balance.marked_growth - 1 if balance.marked_growth > 0 else 0.0
        gain = balance.pnl - balance.marked_pnl
        held = balance.share(net_value), balance.share(gross_value)
        self._marks.append((time, balance.equity, net_return, gain, *held))
        balance.marked_growth, balance.marked_pnl = balance.growth, balance.pnl
        balance.peak = max(balance.peak, balance.growth)

    def _activity(self) -> Activity:
        times, equity, returns, pnl, exposure, gross = np.array(self._marks).reshape(-1, 6).T
        trades, withheld = self._trades, self._withheld
        self._trades, self._withheld, self._marks = [], [], []
        return Activity(
            [],
            [trade for _, trade in trades],
            [each for each in withheld if each.check],
            [each for each in withheld if not each.check],
            times.astype(np.int64),
            equity,
            returns,
            pnl,
            exposure,
            [market for market, _ in trades],
            gross=gross,
        )


def shares_within(values: Floats, free: Mask, most: float | None) -> Floats:
    """What to multiply each unsigned value by, so that all come to `most` or less. The `free` ones shrink alike."""
    movable = values[free].sum()
    if most is None or values.sum() <= most or not movable:
        return np.ones(len(values))
    return np.where(free, max(most - values[~free].sum(), 0) / movable * _SHORT_OF_A_LIMIT, 1)


def signed_value(position: Position) -> float:
    return math.copysign(position.notional, position.quantity)


def _index(rows: MemberRows) -> Market:
    panel, first = rows.panel, max(rows.first - 1, 0)
    level = np.cumprod(1 + rows.tables.returns[first:].sum(axis=1) / np.maximum(panel.listed[first:], 1))
    bars = Bars(panel.timestamp[first:], level, level, level, level, np.zeros(len(level)))
    return Market("", bars, panel.bar_seconds, panel.days_per_year)
