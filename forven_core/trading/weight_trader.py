"""A weight rule, run row by row. Numbers are those of the rules in docs/universes.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cpp_ext import _kernel
from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Market
from forven_core.markets.order_book import OrderBook
from forven_core.markets.panel import TRADING, UNLISTED
from forven_core.strategies.straddle_costs import spreads_paid, straddle_rates
from forven_core.strategies.universe_tables import UniverseTables, too_large
from forven_core.trading.engine import side_name
from forven_core.trading.member_history import MemberRows
from forven_core.trading.portfolio import IN_FULL, Allowance, Mask, PortfolioTrader, Quote, shares_within
from forven_core.trading.records import Activity, ClosedTrade, Position, Withheld

_MAINTENANCE_RATE = 0.025  # as in cpp_ext/src/fills.hpp

# What is stored of each member. `entry_` fields and `pnl` are of the position on its present side.
_MEMBER = np.dtype(
    [
        *((name, float) for name in ("quantity", "mark", "entry_time", "entry_price", "entry_equity", "pnl")),
        ("acted", bool),  # It has been traded at a quote since the last row closed.
        ("settled_until", float),  # Funding up to this time has been charged.
    ]
)


class WeightTrader(PortfolioTrader):
    """The backtest's own account in the kernel steps through each row, and says what weights are due.

    These books trade to them with the real equity, at the real prices.
    """

    def act(
        self, quotes: Mapping[str, Quote], allowance: Allowance = IN_FULL, books: Mapping[str, OrderBook] = {}
    ) -> Activity:
        own = self._own
        bids, asks = np.array([quotes.get(name, (np.nan, np.nan)) for name in self.names], float).T
        if not self.finished and self.latest <= self.time and (quoted := bids > 0).any():
            self._move(np.where(quoted, (bids + asks) / 2, own["mark"]))
            half_spread = np.where(quoted, asks - bids, 0) / np.where(quoted, asks + bids, 1)
            most = allowance.max_value and allowance.max_value / (1 + half_spread.max())
            free = quoted & ~own["acted"]
            wanted = self._wanted(free, *self._scales(allowance), self.time, most, quotes)
            change = wanted - own["quantity"]
            orders = zip(self.names, change.tolist(), strict=True)
            impact = np.array([books[name].impact(each) if name in books else 0.0 for name, each in orders])
            self._trade(wanted, half_spread + impact * (1 + np.sign(change) * half_spread), self.time)
            own["acted"] |= quoted
        return self._activity()

    def touch(self, quotes: Mapping[str, Quote], books: Mapping[str, OrderBook] = {}) -> Activity:
        return self._activity()

    def trim(self, market: str, quantity: float, price: float) -> Activity:
        place, marks, kept = self._places[market], self._own["mark"].copy(), self._own["quantity"].copy()
        marks[place], kept[place] = price, quantity
        self._move(marks)
        self._trade(kept, np.zeros(len(kept)), self.time, "manual")
        return self._activity()

    def flatten(self) -> Activity:
        self._trade(np.zeros(len(self.names)), self._slippage, self.time, "flatten")
        return self._activity()

    @property
    def positions(self) -> list[Position]:
        rows = zip(self.names, self._own[["quantity", "mark", "entry_price"]].tolist(), strict=True)
        return [
            Position(name, held, entry, mark, abs(held) * mark, held * (mark - entry))
            for name, (held, mark, entry) in rows
            if held
        ]

    def _warm(self, members: Mapping[str, Any]) -> None:
        self._own = np.zeros(len(self.names), _MEMBER)
        for place, market in enumerate(self.markets):
            if saved := members.get(market.name):
                self._own[place] = tuple(saved[0])
                self._follow_split(place, market, *saved[1:])
            elif seen := market.count_closed(self.time):
                self._own["mark"][place], self._own["settled_until"][place] = (
                    market.bars.close[seen - 1],
                    self.time,
                )
        self._buffer = self.strategy.slots.get("buffer") or 0.0
        self._due = np.full(len(self.names), np.nan)
        self._model: _kernel.Portfolio | None = None
        self._member_costs = UniverseTables.costs_of(self.markets, self.costs)
        self._fee, self._slippage, self._rolls, self._borrowing = self._member_costs
        if rows := self._history.past():
            given, born = self._inputs(rows), int(rows.closes.searchsorted(self._born, "right"))
            self._step_model(rows, given, slice(born)).restart()
            self._step_model(rows, given, slice(born, None))

    def _members(self) -> dict[str, Any]:
        return {
            market.name: [own, *self._unit(market)]
            for market, own in zip(self.markets, self._own.tolist(), strict=True)
        }

    def _unit(self, market: Market) -> tuple[int, float] | tuple[()]:
        """The stamp and the close of a bar that is surely finished. Only a change of units restates it."""
        row = market.count_closed(self.time) - 2
        return (int(market.bars.timestamp[row]), float(market.bars.close[row])) if row >= 0 else ()

    def _follow_split(self, place: int, market: Market, stamp: int | None = None, close: float = 0) -> None:
        bars = market.bars
        if (
            stamp is not None
            and (row := bars.count_before(stamp)) < len(bars)
            and bars.timestamp[row] == stamp
        ):
            ratio, own = bars.close[row] / close, self._own[place]
            own["quantity"] /= ratio
            own["mark"] *= ratio
            own["entry_price"] *= ratio

    def _inputs(self, rows: MemberRows) -> dict[int, Floats]:
        return self._history.inputs(rows, [self.strategy.program])

    def _step_model(self, rows: MemberRows, given: Mapping[int, Floats], span: slice) -> _kernel.Portfolio:
        if self._model is None:
            with too_large():
                self._model = _kernel.Portfolio(
                    [self.strategy.program], list(given), rows.panel.groups, self._member_costs.ravel(), False
                )
        years = rows.panel.years[span]
        moves, tables = ([table[span] for table in each] for each in (rows.tables.moves, given.values()))
        self._model.advance(moves, years, np.zeros(len(years), bool), tables, False)
        self._due = self._model.weights()[1]
        return self._model

    def _catch_up(self) -> None:
        """A settlement may be reported after its bar was traded. One over a day late is a backfill."""
        own, time = self._own, self.time
        owed = np.zeros(len(own))
        for place, market in enumerate(self.markets):
            if (funding := market.funding) and (seen := market.count_closed(time)):
                since = max(own["settled_until"][place], time - DAY_SECONDS)
                first, stop = funding.time.searchsorted([int(since), market.close_time(seen - 1)], "right")
                if first < stop:
                    owed[place] = funding.value[first:stop].sum() * own["mark"][place]
                    own["settled_until"][place] = funding.time[stop - 1]
        if owed.any():
            self._move(own["mark"].copy(), owed)

    def _trade_rows(self, rows: MemberRows, allowance: Allowance) -> None:
        own, panel, markets, given = self._own, rows.panel, rows.tables.markets, self._inputs(rows)
        opens = panel.on_bars(each.bars.close if each.closes_only else each.bars.open for each in markets)
        closes = panel.on_bars(each.bars.close for each in markets)
        status, gap, _, *funding = rows.tables.moves
        early, late = (funding[0] * opens / (1 + gap), funding[1] * opens) if funding else (0 * gap,) * 2
        scales, excluded = self._scales(allowance)
        for row in rows.new:
            trading, stamp = status[row] == TRADING, int(panel.timestamp[row])
            if self.balance.equity > 0:
                value = own["quantity"] * own["mark"]
                upkeep = (abs(value) * self._rolls - value.clip(max=0) * self._borrowing) * panel.years[row]
                self._move(np.where(trading, opens[row], own["mark"]), early[row], upkeep)
                at_open = self.balance.equity - self.balance.unpaid
                wanted = self._wanted(trading & ~own["acted"], scales, excluded, stamp)
                ended = status[row] == UNLISTED
                self._trade(np.where(ended, 0, wanted), self._slippage, stamp, ended=ended)
                self._move(np.where(trading, closes[row], own["mark"]), late[row])
                self._check_margin(at_open, stamp)
            own["acted"] = False
            self._step_model(rows, given, slice(row, row + 1))
            held, marks = own["quantity"], own["mark"]
            self._mark(int(rows.closes[row]), float(held @ marks), float(abs(held) @ marks))
        for place, market in enumerate(markets):
            if market.funding and len(market.bars):
                charged = market.funding.before(market.close_time()).time[-1:]
                own["settled_until"][place] = max([own["settled_until"][place], *charged])

    def _check_margin(self, at_open: float, time: int) -> None:
        gross, balance = float(abs(self._own["quantity"]) @ self._own["mark"]), self.balance
        if balance.equity <= max(0.0, min(_MAINTENANCE_RATE * gross, at_open / 2, gross - at_open)):
            self._trade(np.zeros(len(self.names)), self._slippage, time, "ruin")
            balance.gain(-balance.equity)

    def _wanted(
        self,
        free: Mask,
        scales: Floats,
        excluded: Mask,
        time: int,
        max_value: float | None = None,
        quotes: Mapping[str, Quote] = {},
    ) -> Floats:
        """Rule 2 and the buffer: each quantity, once the `free` members have been traded at their marks."""
        own, balance = self._own, self.balance
        held, marks = own["quantity"], own["mark"]
        if not (due := free & ~np.isnan(self._due)).any():
            return np.where(free & excluded, 0, held)
        balance.pay_out(balance.equity)
        weights = np.where(due & ~excluded, self._due, 0) * np.where(scales > 0, scales, 1)
        target = np.where(due, weights * balance.equity / np.where(due, marks, 1), held)
        target *= shares_within(abs(target) * marks, due, max_value)
        wanted = np.where(abs(target - held) > self._buffer * abs(target), target, held)
        refusal = self._refusal(quotes)
        reduced = wanted.clip(held.clip(max=0), held.clip(min=0))
        if (cut := np.flatnonzero((wanted != reduced) & ((scales < 1) | bool(refusal)))).size:
            change, place = float((wanted - held)[cut[0]]), cut[0]
            noted = Withheld(time, side_name(change), abs(change), float(marks[place]), float(scales[place]))
            self._withheld.append(noted._replace(check=refusal[0], reason=refusal[1]) if refusal else noted)
        wanted = np.where((scales == 0) | bool(refusal), reduced, wanted)
        wanted *= shares_within(abs(wanted) * marks, due, max_value)
        shares, limit = self._within_limits(abs(wanted) * marks, due)
        if limit:
            place = (abs(wanted) * marks * (1 - shares)).argmax()
            side, quantity = side_name(wanted[place]), float(abs(wanted[place]))
            self._withheld.append(
                Withheld(time, side, quantity, float(marks[place]), float(shares[place]), *limit)
            )
        return wanted * shares

    def _move(self, marks: Floats, funding: Floats | float = 0.0, upkeep: Floats | float = 0.0) -> None:
        """Marks the holdings at these prices. `funding` is paid by each unit held long."""
        own, balance = self._own, self.balance
        paid = own["quantity"] * funding + upkeep
        gains = own["quantity"] * (marks - own["mark"]) - paid
        own["mark"] = marks
        own["pnl"] += gains
        balance.funding += balance.share(float(paid.sum()))
        balance.gain(float(gains.sum()))

    def _pay_rolls(self, wanted: Floats, stamp: int) -> Floats:
        """Charges what is kept of each straddle for its roll, and gives the spread on what is traded."""
        own, stamps = self._own, np.array([stamp])
        rates = np.hstack([straddle_rates(each, self.costs, stamps) for each in self.markets])
        rates[2] *= [stamp in each.bars.timestamp for each in self.markets]
        traded = abs(wanted - own["quantity"])
        opening, closing, rolling = spreads_paid(own["quantity"], wanted, traded, rates)
        self._move(own["mark"].copy(), upkeep=rolling * own["mark"])
        return np.asarray((opening + closing) / np.where(traded > 0, traded, 1))

    def _trade(
        self, wanted: Floats, slippage: Floats, time: int, reason: str = "", ended: Mask | None = None
    ) -> None:
        """At the marks, worsened by `slippage`."""
        own, balance, held = self._own, self.balance, self._own["quantity"].copy()
        change = wanted - held
        if any(each.instrument.is_straddle for each in self.markets):
            slippage = slippage + self._pay_rolls(wanted, time if ended is not None else self.time - 1)
        prices = own["mark"] * (1 + np.sign(change) * slippage)
        slipped, fees = abs(prices - own["mark"]), prices * self._fee  # of each unit
        turns = np.sign(wanted) != np.sign(held)
        own["pnl"] -= np.where(turns, abs(held), abs(change)) * (slipped + fees)
        for place in np.flatnonzero(turns & (held != 0)).tolist():
            why = "end" if ended is not None and ended[place] else "reverse" if wanted[place] else "signal"
            quantity, _, entry_time, entry_price, entry_equity, pnl, *_ = own[place].item()
            trade = ClosedTrade(
                "long" if quantity > 0 else "short",
                int(entry_time),
                entry_price,
                time,
                float(prices[place]),
                reason or why,
                abs(quantity),
                pnl / entry_equity,
                pnl,
            )
            self._trades.append((self.names[place], trade))
        grows = np.flatnonzero(~turns & (abs(wanted) > abs(held)))
        own["entry_price"][grows] += ((prices - own["entry_price"]) * change)[grows] / wanted[grows]
        own["entry_price"][turns], own["pnl"][turns] = prices[turns], (-abs(wanted) * (slipped + fees))[turns]
        own["entry_time"][turns], own["entry_equity"][turns] = time, balance.equity
        own["quantity"] = wanted
        paid_slippage, paid_fees = float(abs(change) @ slipped), float(abs(change) @ fees)
        balance.slippage += balance.share(paid_slippage)
        balance.fees += balance.share(paid_fees)
        balance.traded += balance.share(float(abs(change) @ own["mark"]))
        balance.gain(-paid_slippage - paid_fees)
        if balance.unpaid and not wanted.any():
            balance.pay_out(balance.equity)
