"""A rule of entries and exits, or of quotes, run row by row on each member of one account.

As in its backtest, each member has a model that trades at a size too small to ruin it. The account stakes each of the
model's trades, at its entry, with an equal share of its equity among the members then listed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cpp_ext import _kernel
from forven_core.clock import YEAR_SECONDS
from forven_core.markets.bars import Floats, Market, Series, bar_closes
from forven_core.markets.instrument import Instrument
from forven_core.markets.order_book import OrderBook
from forven_core.strategies.code import Code, Input, apply, constant, read_outside, store
from forven_core.strategies.language import Strategy
from forven_core.strategies.shared_account import SMALL, as_traded, at_small_size, member_codes
from forven_core.strategies.straddle_costs import spreads_paid, straddle_rates
from forven_core.strategies.universe_tables import UniverseTables, costs_in, too_large
from forven_core.trading.limits import Limits
from forven_core.trading.member_history import MemberRows
from forven_core.trading.portfolio import (
    IN_FULL,
    Allowance,
    PortfolioTrader,
    Quote,
    shares_within,
    signed_value,
)
from forven_core.trading.records import Activity, ClosedTrade, Fill, Position, Withheld
from forven_core.trading.trader import Trader

_NO_LIMITS = Limits(price_band=1e9, max_drawdown=1, orders_per_minute=1e12, duplicate_seconds=0)
_FARTHEST_STOP = 10  # times the entry price. Beyond it lies only the price that would ruin a model's short.
_UNKNOWN = 1e-300  # stands for NaN in a weight, which the kernel would turn into 0


class _Entry(NamedTuple):
    time: float
    side: str
    quantity: float
    price: float


class _Move(NamedTuple):
    """What a model did in one bar or at one quote, in its own money. `before` is up to the open, or its entry."""

    before: float
    after: float
    entry: _Entry | None
    ended: list[ClosedTrade]  # entered earlier
    made: list[ClosedTrade]  # entered and closed here
    value: float  # signed, of its main leg afterwards
    upkeep: float = 0.0
    # A straddle's: paid by the trade that was held before, and by the one entered.
    spreads: tuple[float, float] = (0.0, 0.0)


@dataclass
class _Stake:
    """The account's part in a model's open trade."""

    flat_equity: float = 1.0  # the model's, when it was last flat
    multiple: float = 0.0  # real units for each of the model's; 0 while a trade is sat out
    money: float = 0.0
    entry_equity: float = 0.0  # the account's; 0 if it never entered
    entered: float = 0.0  # the multiple at entry
    trimmed_pnl: float = 0.0

    def pay(self, cost: float) -> float:
        """Counts one of the model's costs against this trade, and gives it in real money."""
        self.trimmed_pnl -= self.multiple * cost
        return self.multiple * cost


class EntryTrader(PortfolioTrader):
    def act(
        self, quotes: Mapping[str, Quote], allowance: Allowance = IN_FULL, books: Mapping[str, OrderBook] = {}
    ) -> Activity:
        if self.finished or self.latest > self.time:
            return self._activity()
        hedge, moves = quotes.get(self.strategy.hedge or ""), {}
        for place, name in enumerate(self.names):
            if name in quotes and self._history.listed[place] and (hedge or not self.strategy.hedge):
                own = self._model_books(place, books, allowance.scales.get(name, 1.0))
                moves[place] = self._now(place, "act", *quotes[name], hedge=hedge, books=own)
        self._book(moves, allowance, self._history.listed.sum(), quotes)
        return self._activity()

    def touch(self, quotes: Mapping[str, Quote], books: Mapping[str, OrderBook] = {}) -> Activity:
        places = (self._places[name] for name in quotes if name in self._places)
        self._book(
            {
                place: self._now(
                    place, "touch", *quotes[self.names[place]], books=self._model_books(place, books)
                )
                for place in places
            }
        )
        return self._activity()

    def _model_books(
        self, place: int, books: Mapping[str, OrderBook], scale: float = 1.0
    ) -> dict[str, OrderBook]:
        """In the units of the member's model, at the stake that it has, or else at the one that an entry would get."""
        stake, share = self._stakes[place], self.balance.equity / max(self._history.listed.sum(), 1)
        multiple = stake.multiple or float(scale * share / (SMALL * stake.flat_equity))
        legs = books.keys() & {self.names[place], self.strategy.hedge} if multiple else ()
        return {name: books[name].scaled(1 / multiple) for name in legs}

    def trim(self, market: str, quantity: float, price: float) -> Activity:
        place = self._places[market]
        self._book({place: self._now(place, "touch", price, price)})
        model, stake = self._models[place], self._stakes[place]
        if (held := model.position.quantity) and (cut := stake.multiple - quantity / held) > 0:
            fee = cut * abs(held) * price * model.costs.rates[0]
            stake.trimmed_pnl += cut * (model.equity - stake.flat_equity) - fee
            stake.money *= 1 - cut / stake.multiple
            stake.multiple = quantity / held
            self.balance.gain(-fee)
            if not quantity:
                self._record(place, _cut_short(model, price), "manual")
        return self._activity()

    def flatten(self) -> Activity:
        self._book({place: self._now(place, "flatten") for place in range(len(self.names))})
        return self._activity()

    def resume(self) -> None:
        """A trade that is being sat out ends, or a rule that is always in the market would wait for ever."""
        super().resume()
        idle = (place for place, stake in enumerate(self._stakes) if not stake.multiple)
        self._book({place: self._now(place, "flatten") for place in idle})

    @property
    def positions(self) -> list[Position]:
        """The members' legs in one hedge are one position."""
        found: dict[str, Position] = {}
        for model, stake in zip(self._models, self._stakes, strict=True):
            for leg in model.legs if stake.multiple else ():
                sizes = ("quantity", "notional", "unrealized_pnl")
                real = leg._replace(**{name: getattr(leg, name) * stake.multiple for name in sizes})
                if (real.stop or 0) > _FARTHEST_STOP * real.entry_price:
                    real = real._replace(stop=None)
                if other := found.get(leg.market):
                    real = real._replace(
                        quantity=real.quantity + other.quantity,
                        notional=abs(signed_value(real) + signed_value(other)),
                        unrealized_pnl=real.unrealized_pnl + other.unrealized_pnl,
                    )
                found[leg.market] = real
        return [each for each in found.values() if each.quantity]

    def _warm(self, members: Mapping[str, Any]) -> None:
        strategy, rows = self.strategy, self._history.past()
        codes = member_codes(strategy)
        shared = {
            slot: code
            for slot, code in codes.items()
            if strategy.needs_universe and code.constant is None and slot != "hedge"
        }
        self._signals = _SharedSignals(shared) if shared else None
        codes |= {slot: read_outside(Input("column", slot)) for slot in shared}
        rules = [_model_rule(strategy, codes, binary) for binary in (False, True)]
        self._columns: list[dict[str, Series]] = [{} for _ in self.names]
        if rows and self._signals:
            self._signals.advance(rows, self._history.inputs(rows, self._signals.programs), slice(None))
            self._note_signals(rows, rows.tables.values(list(shared.values())))
        elif shared:
            empty = Series(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
            self._columns = [dict.fromkeys(shared, empty) for _ in self.names]
        self._upkeep = UniverseTables.costs_of(self.markets, self.costs)[2:].T.tolist()
        self._models: list[Trader] = []
        self._stakes: list[_Stake] = []
        for place, market in enumerate(self.markets):
            rule, known = rules[market.instrument is Instrument.BINARY], self._known(place, self.time)
            saved = members.get(market.name)
            self._models.append(
                Trader.restore(saved[0].encode(), rule, known)
                if saved
                else Trader(rule, known, costs_in(market, self.costs), 1.0, _NO_LIMITS)
            )
            self._stakes.append(_Stake(*saved[1]) if saved else _Stake())
        self._values = np.array([signed_value(model.position) for model in self._models])

    def _members(self) -> dict[str, Any]:
        return {
            name: [model.state().decode(), astuple(stake)]
            for name, model, stake in zip(self.names, self._models, self._stakes, strict=True)
        }

    def _known(self, place: int, time: int) -> Market:
        market = as_traded(self.markets[place].before(time))
        if (resolution := self.markets[place].resolution) and time >= self.markets[place].close_time():
            market = replace(market, resolution=resolution)
        return replace(market, columns=self._columns[place]) if self._signals else market

    def _note_signals(self, rows: MemberRows, tables: Sequence[Floats]) -> None:
        """The models read them as columns. `tables` are of the new rows."""
        assert self._signals
        for place, (market, own) in enumerate(zip(rows.tables.markets, rows.panel.rows, strict=True)):
            new = own >= rows.first
            stamps = market.bars.timestamp[new]
            self._columns[place] = {
                slot: Series(
                    stamps, bar_closes(stamps, market.bar_seconds), table[own[new] - rows.first, place]
                )
                for slot, table in zip(self._signals.slots, tables, strict=True)
            }

    def _catch_up(self) -> None:
        """Bars that came after their rows were traded, and resolutions. They lead to exits, but to no entry."""
        for place, (market, model) in enumerate(zip(self.markets, self._models, strict=True)):
            seen = market.count_closed(self.time)
            late = seen and market.close_time(seen - 1) > (model.time or 0)
            if late or (market.resolution and seen == len(market.bars) and not model.market.resolution):
                self._book({place: self._now(place, "advance", self._known(place, self.time))})
                if not self._history.listed[place]:
                    self._book({place: self._now(place, "flatten")})

    def _trade_rows(self, rows: MemberRows, allowance: Allowance) -> None:
        if self._signals:
            given = self._history.inputs(rows, self._signals.programs)
            values = [self._signals.advance(rows, given, slice(row, row + 1)) for row in rows.new]
            self._note_signals(rows, list(np.array(values).swapaxes(0, 1)))
        moves: dict[int, dict[int, _Move]] = defaultdict(dict)
        for place in range(len(self.names)):
            for row, move in self._member_moves(rows, place):
                moves[row][place] = move
        for row in rows.new:
            self._book(moves[row], allowance, rows.panel.listed[row])
            held, multiples = self._values, np.array([each.multiple for each in self._stakes])
            self._mark(int(rows.closes[row]), float(held @ multiples), float(abs(held) @ multiples))
        if self.balance.equity <= 0:
            self._book({place: self._now(place, "flatten") for place in range(len(self.names))})

    def _member_moves(self, rows: MemberRows, place: int) -> Iterator[tuple[int, _Move]]:
        market, own, model = rows.tables.markets[place], rows.panel.rows[place], self._models[place]
        first_new, flat = int(own.searchsorted(rows.first)), self._stakes[place].flat_equity
        for first, stop, end in rows.panel.spells[place].tolist():
            if first >= max(first_new, 1):  # It lists again, and the last signal is from its listing before.
                model.advance(self._known(place, market.close_time(first)), 0)
                model.flatten()
                first += 1
            if (first := max(first, first_new)) < stop:
                moves = self._advance(place, market, slice(first, stop))
                yield from zip(own[first:stop].tolist(), moves, strict=True)
            if rows.first <= end < len(rows.closes):
                move, stamp = self._now(place, "flatten"), int(rows.panel.timestamp[end])
                ended = [each._replace(exit_time=stamp, exit_reason="end") for each in move.ended]
                self._stakes[place].flat_equity += sum(each.pnl for each in ended)  # in case it lists again
                yield end, move._replace(ended=ended)
        self._stakes[place].flat_equity = flat  # `_book` follows it through these rows.

    def _advance(self, place: int, market: Market, span: slice) -> Iterator[_Move]:
        model, bars, (rolls, borrowing) = self._models[place], as_traded(market).bars, self._upkeep[place]
        equity, (_, held, _, mark, *_) = model.equity, model.position
        activity = model.advance(self._known(place, market.close_time(span.stop - 1)))
        fills, trades = defaultdict(list), iter(activity.trades)
        for fill in activity.fills:
            fills[fill.time].append(fill)
        flat, last_stamp = self._stakes[place].flat_equity, int(bars.timestamp[max(span.start - 1, 0)])
        columns = (bars.timestamp[span], bars.open[span], bars.close[span])
        # A model whose market has resolved marks no further bar.
        marks = zip(activity.equity.tolist(), activity.exposure.tolist(), strict=True)
        for stamp, opened, closed in zip(*(each.tolist() for each in columns), strict=True):
            value, (after, exposure) = held * mark, next(marks, (equity, 0.0))
            upkeep = (abs(value) * rolls + max(-value, 0) * borrowing) * (stamp - last_stamp) / YEAR_SECONDS
            at_open, was_held = equity + held * (opened - mark), held
            held, flat, at_entry, entry, ended, made = _followed(
                market.name, held, flat, fills[stamp], trades
            )
            at_open = at_open if at_entry is None else at_entry
            yield _Move(
                at_open - equity, after - at_open, entry, ended, made, exposure * after, upkeep
            )._replace(spreads=self._spreads(market, stamp, was_held, held, fills[stamp], closed))
            equity, mark, last_stamp = after, closed, stamp
        self._stakes[place].flat_equity = flat

    def _now(self, place: int, method: str, *arguments: Any, **named: Any) -> _Move:
        """Calls a method of the member's model that trades no new row."""
        model, name = self._models[place], self.names[place]
        equity, held = model.equity, model.position.quantity
        activity: Activity = getattr(model, method)(*arguments, **named)
        flat = self._stakes[place].flat_equity
        _, _, at_entry, entry, ended, made = _followed(
            name, held, flat, activity.fills, iter(activity.trades)
        )
        middle = model.equity if at_entry is None else at_entry
        now = model.position
        spreads = self._spreads(self.markets[place], self.time - 1, held, 0, activity.fills, now.mark)
        return _Move(
            middle - equity, model.equity - middle, entry, ended, made, signed_value(now), 0, spreads
        )

    def _spreads(
        self, market: Market, stamp: int, before: float, after: float, fills: Sequence[Fill], price: float
    ) -> tuple[float, float]:
        if not market.instrument.is_straddle or not (before or fills):
            return 0.0, 0.0
        traded = sum(each.quantity for each in fills if each.market == market.name)
        rates = price * straddle_rates(market, self.costs, np.array([stamp]))[:, 0]
        opening, closing, rolling = spreads_paid(before, after, traded, rates)
        return float(closing + rolling), float(opening)

    def _book(
        self,
        moves: Mapping[int, _Move],
        allowance: Allowance | None = None,
        listed: float = 1,
        quotes: Mapping[str, Quote] = {},
    ) -> None:
        """Rule 6, for one row or one moment. With no `allowance`, entries are sat out."""
        balance, stakes = self.balance, self._stakes
        balance.gain(sum(stakes[at].multiple * (move.before - move.upkeep) for at, move in moves.items()))
        ending, entries = 0.0, {}
        for place, move in moves.items():
            stake, self._values[place] = stakes[place], move.value
            ending -= stake.pay(move.spreads[0])
            if move.entry:
                entries[place] = move.entry
            else:
                ending += stake.multiple * move.after
            for trade in move.ended:
                self._record(place, trade)
                stakes[place] = _Stake(stakes[place].flat_equity + trade.pnl)
        if balance.unpaid:
            balance.pay_out(balance.equity - sum(each.money for each in stakes))
        if entries and allowance:
            self._stake(entries, allowance, (balance.equity + balance.unpaid) / max(listed, 1), quotes)
        for place in entries:
            ending += stakes[place].multiple * moves[place].after - stakes[place].pay(moves[place].spreads[1])
            for trade in moves[place].made:
                self._record(place, trade)
                stakes[place] = _Stake(stakes[place].flat_equity + trade.pnl)
        balance.gain(ending)

    def _stake(
        self, entries: Mapping[int, _Entry], allowance: Allowance, share: float, quotes: Mapping[str, Quote]
    ) -> None:
        stakes, refusal = self._stakes, self._refusal(quotes)
        multiples, worths = np.array([each.multiple for each in stakes]), abs(self._values)
        entering = np.isin(np.arange(len(stakes)), list(entries))
        for place, entry in entries.items():
            name, whole = self.names[place], share / (SMALL * stakes[place].flat_equity)
            scale = 0.0 if name in allowance.excluded else allowance.scales.get(name, 1.0)
            multiples[place] = 0.0 if refusal else whole * scale
            no_shares = entry.side == "sell" and self.markets[place].instrument is Instrument.BINARY
            worths[place] = entry.quantity * (1 - entry.price if no_shares else entry.price)
            if refusal or scale < 1:
                noted = Withheld(entry.time, entry.side, entry.quantity * whole, entry.price, scale)
                self._withheld.append(
                    noted._replace(check=refusal[0], reason=refusal[1]) if refusal else noted
                )
        if quotes and allowance.max_value is not None:
            at_asks = np.array([self._worth(place, quotes) for place in range(len(stakes))])
            multiples *= shares_within(at_asks * multiples, entering, allowance.max_value)
        shares, limit = self._within_limits(worths * multiples, entering)
        for place, entry in entries.items():
            whole, kept = float(multiples[place]), float(shares[place])
            if limit and kept < 1:
                self._withheld.append(
                    Withheld(entry.time, entry.side, entry.quantity * whole, entry.price, kept, *limit)
                )
            if multiple := whole * kept:
                flat = stakes[place].flat_equity
                stakes[place] = _Stake(flat, multiple, multiple * SMALL * flat, self.balance.equity, multiple)

    def _worth(self, place: int, quotes: Mapping[str, Quote]) -> float:
        """Of all the model's legs, at the asks."""
        legs = self._models[place].engine.legs()
        return sum(abs(leg.quantity) * quotes.get(leg.market, (0, leg.mark))[1] for leg in legs)

    def _record(self, place: int, trade: ClosedTrade, reason: str = "") -> None:
        stake = self._stakes[place]
        if stake.entry_equity:
            pnl = stake.multiple * trade.pnl + stake.trimmed_pnl
            real = trade._replace(
                exit_reason=reason or trade.exit_reason,
                quantity=trade.quantity * stake.entered,
                net_return=pnl / stake.entry_equity,
                pnl=pnl,
            )
            self._trades.append((self.names[place], real))
            stake.entry_equity = 0.0


def _followed(
    market: str, held: float, flat_equity: float, fills: Sequence[Fill], trades: Iterator[ClosedTrade]
) -> tuple[float, float, float | None, _Entry | None, list[ClosedTrade], list[ClosedTrade]]:
    """Follows a model through these fills, taking from `trades` those that they close.

    Gives what it then holds and its equity when last flat. Then its equity at the last entry, that entry, and the
    trades closed before and after it.
    """
    entry, at_entry, ended, made = None, None, list[ClosedTrade](), list[ClosedTrade]()
    for fill in fills:
        if fill.market != market:
            continue
        if not held:
            entry, at_entry = _Entry(fill.time, fill.side, fill.quantity, fill.price), flat_equity
            ended, made = ended + made, []
        held += fill.signed_quantity
        if abs(held) < 1e-9 * fill.quantity:
            held, trade = 0.0, next(trades)
            flat_equity += trade.pnl
            (made if entry else ended).append(trade)
    return held, flat_equity, at_entry, entry, ended, made


def _cut_short(model: Trader, price: float) -> ClosedTrade:
    """The model's open trade, as if it had ended now."""
    position, time = model.position, model.time or 0
    side = "long" if position.quantity > 0 else "short"
    return ClosedTrade(
        side, model.entry_time, position.entry_price, time, price, "", abs(position.quantity), 0, 0
    )


def _model_rule(strategy: Strategy, codes: dict[str, Code], binary: bool) -> Strategy:
    inputs = frozenset(each for code in codes.values() for each in code.inputs)
    return replace(strategy, program=at_small_size(codes, binary), inputs=inputs)


class _SharedSignals:
    """The values of slots that compare members. Each is run as a weight, which the kernel can take a row at a time."""

    def __init__(self, codes: Mapping[str, Code]) -> None:
        unscaled = constant(1e9).instructions + store("max_leverage")
        self.slots = list(codes)
        self.programs = [
            apply("or_else", code, constant(_UNKNOWN)).instructions + store("weight") + unscaled
            for code in codes.values()
        ]
        self._accounts: list[_kernel.Portfolio] = []

    def advance(self, rows: MemberRows, given: Mapping[int, Floats], span: slice) -> Floats:
        """Shaped (slots, members), at the last of these rows."""
        status, years = rows.tables.status[span], rows.panel.years[span]
        if not self._accounts:
            free = np.zeros(4 * status.shape[1])
            with too_large():
                self._accounts = [
                    _kernel.Portfolio([each], list(given), rows.panel.groups, free, False)
                    for each in self.programs
                ]
        still, tables = np.zeros(status.shape), [table[span] for table in given.values()]
        for account in self._accounts:
            account.advance([status, still, still], years, np.zeros(len(years), bool), tables, False)
        values = np.array([account.weights()[1] for account in self._accounts])
        return np.where(values == _UNKNOWN, np.nan, values)
