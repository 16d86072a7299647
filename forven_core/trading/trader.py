"""One strategy on one market, run bar by bar by the steps that backtests use."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from cpp_ext import _kernel
from forven_core.config import Costs
from forven_core.errors import DataError, ForvenError
from forven_core.markets.bars import Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.order_book import OrderBook
from forven_core.markets.timeframe import bar_close
from forven_core.strategies.language import Strategy
from forven_core.trading.appending import settled_until
from forven_core.trading.engine import ManualEngine, kernel_errors, open_books, side_name
from forven_core.trading.history import RecentHistory
from forven_core.trading.limits import Limits, explain
from forven_core.trading.records import Activity, ClosedTrade, Position, Quotes, Withheld
from forven_core.trading.revisions import RevisionCheck

STATE_VERSION = 1

Quote = tuple[float, float]  # bid, ask

_SHORT_OF_A_LIMIT = 1 - 1e-12  # so that rounding cannot pass it
_MARK_FIELDS = ("equity", "net_return", "pnl", "exposure")
_NO_MARKS = np.empty(0, [(name, float) for name in ("time", *_MARK_FIELDS)])


class Trader:
    """`market` is the history so far: indicators warm up from its first bar, and trading starts after its last.

    `engine` takes manual orders, which share the strategy's books and limits. Not for use by two threads at once.
    """

    def __init__(
        self,
        strategy: Strategy,
        market: Market,
        costs: Costs | None,
        capital: float,
        limits: Limits | None = None,
    ) -> None:
        self._open(strategy, market, costs or Costs(), capital, limits or Limits(), _is_funded(market))
        self._warm(market)

    def advance(self, market: Market, entry_scale: float = 1.0) -> Activity:
        """Trades the bars not yet seen. `market` is the whole history, or only what is new since the last call.

        Entries are made at `entry_scale` of their size, from 0 (skipped) to 1. If rows that it has gone by are
        revised or come late, it works its indicators out again from a whole history, and refuses a part.
        """
        self._history.shorten()
        joined = self._history.joined(market)
        if (time := self.time) is not None and self._revisions.finds_change(market, time):
            self._rework(market)
            joined = self._history.joined(market)
        seen = len(self.market.bars)
        if not len(joined.bars):
            return self._activity()
        # The last bar seen goes in again, in case the market has resolved since.
        start = max(seen - 1, 0)
        with kernel_errors(f"advance over {market.name}", entry_scale):
            marks = self._kernel.advance(self._history.stretch(joined, start), seen - start, entry_scale)
        self._history.market = joined
        self._revisions.note(market)
        if not seen:
            self._first_bar = int(joined.bars.timestamp[0])
        return self._activity(marks)

    def act(
        self,
        bid: float,
        ask: float,
        entry_scale: float = 1.0,
        *,
        hedge: Quote | None = None,
        time: float | None = None,
        max_value: float | None = None,
        books: Mapping[str, OrderBook] = {},
    ) -> Activity:
        """Does now, at this quote, what the next open would; once a bar. A hedged strategy needs `hedge` too.

        An entry is shrunk so that all that is held is worth at most `max_value`, at the asks.
        Fills walk the `books`, which are by market.
        """
        before, now = None if max_value is None else self._kernel.save(), self._now(time)
        with kernel_errors("act on the quote", bid, ask, entry_scale, hedge):
            activity = self._walking(
                books, (bid, ask), hedge, lambda main, leg: self._kernel.act(now, main, leg, entry_scale)
            )
        if before is None or max_value is None or not activity.fills:
            return activity
        held = entered = 0.0
        for leg, price in zip(self.engine.legs(), (ask, hedge[1] if hedge else 0), strict=False):
            made = [each for each in activity.fills if each.market == leg.market and each.order_id is None]
            held += abs(leg.quantity) * price
            if made and made[-1].signed_quantity * leg.quantity > 0:
                entered += made[-1].quantity * price
        if held <= max_value or not entered:
            return activity
        self._kernel.load(before)  # the size is known only once the rule has been run
        share = max(max_value - (held - entered), 0) / entered * _SHORT_OF_A_LIMIT
        return self.act(bid, ask, entry_scale * share, hedge=hedge, time=now, books=books)

    def trim(self, quantity: float, price: float) -> Activity:
        """Cuts the main leg down to `quantity` at `price`, as when a venue closed it or filled only so much.

        Unless the price reaches its stop or target, the strategy sits out the rest of that trade.
        """
        with kernel_errors("trim the position", quantity, price):
            self._kernel.touch(self._now(None), (price, price))
            held = self.position.quantity
            if (excess := held - quantity) * held > 0:
                if self.engine.submit_order(side_name(-excess), abs(excess)).accepted:
                    self._kernel.touch(self._now(None), (price, price))
                else:
                    self._kernel.flatten(self._now(None), (price, price), None)
        return self._activity()

    def unwind(self) -> Activity:
        """Closes every leg at its last price, as when a venue did not fill one. The strategy sits out that trade."""
        before, activity = self._kernel.save(), self.flatten()
        after = self._kernel.save()
        after["model"] = before["model"]
        after["books"] |= {name: before["books"][name] for name in ("model_held", "model_equity")}
        self._kernel.load(after)
        return activity

    def touch(
        self, bid: float, ask: float, *, time: float | None = None, books: Mapping[str, OrderBook] = {}
    ) -> Activity:
        """Fires the stops, targets, resting quotes and manual orders that this quote reaches."""
        with kernel_errors("use the quote", bid, ask):
            return self._walking(
                books, (bid, ask), None, lambda main, _: self._kernel.touch(self._now(time), main)
            )

    def _walking(
        self,
        books: Mapping[str, OrderBook],
        main: Quote,
        hedge: Quote | None,
        trade: Callable[[Quote, Quote | None], None],
    ) -> Activity:
        """The size is known only once the rule has been run, so it is run again at the prices which that size gets."""
        before = self._kernel.save() if books else None
        trade(main, hedge)
        activity = self._activity()

        def walked(quote: Quote, leg: int) -> Quote:
            name = self.engine.legs()[leg].market
            taken = sum(
                each.signed_quantity
                for each in activity.fills
                if each.market == name and each.order_id is None
            )
            return books[name].walked(quote, taken) if name in books else quote

        if before is None or not activity.fills or self.strategy.rests_quotes:
            return activity
        # A target that the worse price no longer reaches is filled as it was.
        for quotes in ((walked(main, 0), hedge and walked(hedge, 1)), (main, hedge)):
            self._kernel.load(before)
            trade(*quotes)
            if (activity := self._activity()).fills or activity.refusals:
                break
        return activity

    def flatten(
        self, quote: Quote | None = None, *, hedge: Quote | None = None, time: float | None = None
    ) -> Activity:
        """Cancels all orders and closes all legs, at the quotes or else the last prices. Halt to stay flat."""
        with kernel_errors("flatten", quote, hedge):
            self._kernel.flatten(self._now(time), quote, hedge)
        return self._activity()

    def set_capital(self, capital: float) -> None:
        """Pays in or out whatever brings equity to `capital`: now, or when the strategy's open trade ends.

        That is neither profit nor drawdown. Giving the present capital again changes nothing.
        """
        with kernel_errors("set the capital", capital):
            self._kernel.set_capital(capital)

    def halt(self) -> None:
        """Refuses entries until `resume`. Stops and exits go on working."""
        self.engine.halt()

    def resume(self) -> None:
        self._kernel.resume()

    @property
    def market(self) -> Market:
        """The end of the history: at least the bars of the last `advance`, and the one before them."""
        return self._history.market

    @property
    def time(self) -> int | None:
        """When the last bar seen closed."""
        return self.market.close_time() if len(self.market.bars) else None

    @property
    def capital(self) -> float:
        """As last set, though the money may not have moved yet."""
        return self._kernel.capital

    @property
    def equity(self) -> float:
        return self.engine.equity

    @property
    def halted(self) -> bool:
        return self.engine.halted

    @property
    def finished(self) -> bool:
        """Whether it can never trade again: it is ruined, or its market has resolved."""
        return self._kernel.finished

    @property
    def position(self) -> Position:
        """The main leg, manual orders included."""
        return self.legs[0]

    @property
    def legs(self) -> list[Position]:
        """The main leg, then any hedge. Hedged and quoting strategies have no stop that could rest on a venue."""
        main, *hedge = self.engine.legs()
        stop, target, *_ = map(_known, self._kernel.levels())
        return [main._replace(stop=stop, target=target), *hedge]

    @property
    def entry_time(self) -> int:
        """Of the strategy's open trade."""
        return int(self._kernel.save()["books"]["trade"]["entry_time"])

    @property
    def quotes(self) -> Quotes:
        *_, bid, ask, quantity = self._kernel.levels()
        return Quotes(_known(bid), _known(ask), quantity)

    def state(self) -> bytes:
        """JSON of all but the indicators, which `restore` works out again."""
        stamps, legs = self.market.bars.timestamp, (self.market, self._history.hedge(self.market))
        state = {
            "version": STATE_VERSION,
            "strategy": self.strategy.version,
            "market": self.market.name,
            "funded": self._funded,
            "first_and_last_bar": [self._first_bar, int(stamps[-1])] if len(stamps) else None,
            "settled_until": {leg.name: settled_until(leg) for leg in legs if leg and len(leg.bars)},
            **self._settings,
            "trader": self._kernel.save(),
        }
        return to_json(state)  # several times quicker than json.dumps, and agents save at every bar

    @classmethod
    def restore(cls, state: bytes, strategy: Strategy, market: Market) -> Self:
        """As it was at `state()`. `market` must hold the bars seen by then; later ones wait for `advance`."""
        trader = cls.__new__(cls)
        try:
            saved = json.loads(state)
            if saved["version"] != STATE_VERSION:
                raise ForvenError(
                    f"The trader's state has version {saved['version']!r:.20}, and this release reads "
                    f"{STATE_VERSION}. Upgrade forven-actors."
                )
            if (saved["strategy"], saved["market"]) != (strategy.version, market.name):
                raise ForvenError(
                    f"The state is of strategy {saved['strategy']:.12} on {saved['market']}, not "
                    f"{strategy.version:.12} on {market.name}. Restore it with its own."
                )
            reported = _as_seen(market, saved["first_and_last_bar"])
            seen = _as_settled(reported, dict(saved["settled_until"]))
            # The capital is a placeholder, which loading replaces.
            trader._open(
                strategy, seen, Costs(**saved["costs"]), 1, Limits(**saved["limits"]), saved["funded"]
            )
            trader._kernel.load(saved["trader"])
            if not strategy.hedge and trader._kernel.engine.holding(1)[0]:
                raise ValueError("it holds a hedge, and the strategy has none")
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ForvenError(f"The trader's state is damaged ({error!r:.80}). Start a new trader.") from None
        trader._warm(reported)
        return trader

    def _open(
        self, strategy: Strategy, market: Market, costs: Costs, capital: float, limits: Limits, funded: bool
    ) -> None:
        self.strategy, self.costs, self._funded = strategy, costs, funded
        self._settings = {"costs": costs.model_dump(), "limits": limits.model_dump()}
        self._history = RecentHistory(strategy, market)
        hedge = self._history.hedge(market)
        books = open_books(capital, costs, limits, (_is_binary(market), _is_binary(hedge)))
        with kernel_errors("run the strategy"):
            self._kernel = _kernel.Trader(
                strategy.program, self._history.keys, books, funded, market.bar_seconds
            )
        self.engine = ManualEngine(
            self._kernel.engine, limits, (market.name, hedge.name) if hedge else (market.name,)
        )

    def _rework(self, market: Market) -> None:
        """Its books stand. `engine` stays the same object, since callers may hold it."""
        fresh, engine = self.restore(self.state(), self.strategy, market), self.engine
        vars(engine).update(vars(fresh.engine))
        vars(self).update(vars(fresh), engine=engine)

    def _warm(self, reported: Market) -> None:
        self._revisions = RevisionCheck(self.strategy, reported)
        if len(self.market.bars):
            self._first_bar = int(self.market.bars.timestamp[0])
            with kernel_errors(f"warm up on {self.market.name}"):
                self._kernel.warm(self._history.stretch(self.market, 0, reported))
            self._history.shorten()

    def _now(self, time: float | None) -> float:
        return self._kernel.engine.time if time is None else time

    def _activity(self, marks: NDArray[np.void] = _NO_MARKS) -> Activity:
        trades = [
            ClosedTrade("long" if row[0] > 0 else "short", int(row[1]), row[2], int(row[3]), *row[4:])
            for row in self._kernel.take_trades()
        ]
        withheld = [
            Withheld(time, side_name(quantity), abs(quantity), price, scale, *explain(*verdict))
            for time, quantity, price, scale, verdict in self._kernel.take_withheld()
        ]
        return Activity(
            self.engine.take_fills(),
            trades,
            [each for each in withheld if each.check],
            [each for each in withheld if not each.check],
            marks["time"].astype(np.int64),
            equity=marks["equity"].copy(),
            returns=marks["net_return"].copy(),
            pnl=marks["pnl"].copy(),
            exposure=marks["exposure"].copy(),
        )


def _is_binary(market: Market | None) -> bool:
    return market is not None and market.instrument is Instrument.BINARY


def _is_funded(market: Market) -> bool:
    return market.funding is not None or market.instrument is Instrument.PERPETUAL


def _as_seen(market: Market, first_and_last_bar: list[int] | None) -> Market:
    if first_and_last_bar is None:
        return market.before(-(2**62))
    first, last = first_and_last_bar
    known = market.before(bar_close(last, market.bar_seconds))
    bars = known.bars[known.bars.count_before(first) :]
    if not len(bars) or bars.timestamp[[0, -1]].tolist() != [first, last]:
        span = " to ".join(f"{np.datetime64(each, 's')}Z" for each in (first, last))
        raise DataError(f"{market.name} lacks bars that the trader has seen. Give it all those from {span}.")
    return replace(known, bars=bars)


def _as_settled(market: Market, until: dict[str, int]) -> Market:
    """Without the settlements that were reported since, so that `advance` charges them."""
    funding = market.funding
    if funding and market.name in until:
        funding = funding.before(int(until[market.name]))
    others = {name: _as_settled(other, until) for name, other in market.others.items()}
    return replace(market, funding=funding, others=others)


def _known(price: float) -> float | None:
    return None if math.isnan(price) else price
