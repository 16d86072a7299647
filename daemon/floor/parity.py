"""Why an agent's forward trades did better or worse than its rule's backtest over the same bars.

Each figure is a sum of closed trades' returns, so that moves of capital drop out. The backtest is turned into
the forward record one cause at a time, and each step's change is that cause's share. A weight rule may never close
a trade, so its figures are sums of daily returns.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from pydantic import Field

from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import Entry
from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs
from forven_core.config.floor import FloorConfig
from forven_core.errors import ForvenError, NotFoundError
from forven_core.markets.bars import Market
from forven_core.markets.instrument import Instrument
from forven_core.model import Model
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.market_info import Time
from forven_core.store.recent import Recent
from forven_core.store.roster import Roster
from forven_core.store.sources import sources
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.universe_tables import costs_in
from forven_core.trading import Activity, EntryTrader, PortfolioTrader, WeightTrader
from swarm.execution.market_data import MarketData

_CACHE_MEGABYTES = 32
_FILLS_SHOWN = 100


class ComparedTrade(NamedTuple):
    """A closed trade in one form, whether a backtest, an agent or a venue made it."""

    side: int
    entry_time: int  # these two are the opening stamps of bars
    exit_time: int
    weight: float  # its value at entry, over the account's equity
    entry_price: float
    exit_price: float
    fee_rate: float
    funding: float  # received, for each unit held

    @property
    def net_return(self) -> float:
        move = self.side * (self.exit_price - self.entry_price)
        fee = self.fee_rate * (self.entry_price + self.exit_price)
        return self.weight * (move - fee + self.funding) / self.entry_price


def simulated(trade: Mapping[str, Any], equity: float, fee_rate: float) -> ComparedTrade:
    """From a backtest's or an agent's trade. Its funding is whatever its prices and fees leave unexplained."""
    weight = trade["quantity"] * trade["entry_price"] / equity
    prices = trade["entry_price"], trade["exit_price"]
    trip = ComparedTrade(_side(trade), trade["entry_time"], trade["exit_time"], weight, *prices, fee_rate, 0)
    return trip._replace(funding=(trade["net_return"] - trip.net_return) / weight * trip.entry_price)


@dataclass
class _Open:
    side: int
    entry_time: int
    held: float = 0
    quantity: float = 0
    entry_value: float = 0
    exit_value: float = 0
    fees: float = 0
    funding: float = 0


class RealTrips:
    """Follows an agent's ledger in one symbol from flat to flat. `equities` has its equity at each entry."""

    def __init__(self, equities: Mapping[int, float], bar_seconds: int, offset: int) -> None:
        self._equities, self._bar_seconds, self._offset = equities, bar_seconds, offset
        self._open: _Open | None = None
        self.closed: list[ComparedTrade] = []

    def follow(self, entries: Sequence[Entry], rolls: Mapping[int, float]) -> None:
        """`rolls` has the price at each time when a trade ended and the next began on the same side.

        The gateway trades only the difference then, so the trade is taken as closed and opened again at no cost.
        """
        due = sorted(rolls.items())
        for entry in entries:
            while due and due[0][0] <= entry.at:
                self._roll(*due.pop(0))
            if entry.kind != "funding":
                self._fill(entry.at, float(entry.quantity), float(entry.price), float(entry.fee))
            elif self._open:
                self._open.funding += float(entry.cash)
        for time, price in due:
            self._roll(time, price)

    def _roll(self, time: int, price: float) -> None:
        if trip := self._open:
            held = trip.side * trip.held
            self._fill(time, -held, price, 0)
            self._fill(time, held, price, 0)

    def _fill(self, at: float, quantity: float, price: float, fee: float) -> None:
        bar = int(at - (at - self._offset) % self._bar_seconds)
        left = size = abs(quantity)
        if (trip := self._open) and trip.side * quantity < 0:
            closing = min(size, trip.held)
            trip.held -= closing
            trip.exit_value += closing * price
            trip.fees += fee * closing / size
            left -= closing
            if trip.held <= 1e-9 * trip.quantity:
                self._close(trip, bar)
        if left > 1e-9 * size:
            trip = self._open = self._open or _Open(1 if quantity > 0 else -1, bar)
            trip.held += left
            trip.quantity += left
            trip.entry_value += left * price
            trip.fees += fee * left / size

    def _close(self, trip: _Open, bar: int) -> None:
        self._open = None
        if not self._equities:
            return
        equity = self._equities[min(self._equities, key=lambda time: abs(time - trip.entry_time))]
        self.closed.append(
            ComparedTrade(
                trip.side,
                trip.entry_time,
                bar,
                trip.entry_value / equity,
                trip.entry_value / trip.quantity,
                trip.exit_value / trip.quantity,
                trip.fees / (trip.entry_value + trip.exit_value),
                trip.funding / trip.quantity,
            )
        )


def _side(trade: Mapping[str, Any]) -> int:
    return 1 if trade["side"] == "long" else -1


class Parity(Model):
    agent: str
    strategy_id: str
    stage: Stage
    since: Time
    until: Time
    backtest_return: float
    forward_return: float
    difference: float = Field(description="Forward less backtest. The five causes add up to it.")
    data: float = Field(description="Bars that the workspace has now and the agent never saw.")
    signal: float = Field(description="Trades skipped, resized, or entered or left on another bar.")
    fill: float = Field(description="Other prices for the same trade.")
    fee: float
    funding: float
    backtest_trades: int
    forward_trades: int
    matched_trades: int
    notes: list[str]
    fills: list[Entry] = Field(
        description="The latest of its fills, crosses and funding at a venue, oldest first."
    )


def parity(store: Store, id: str, config: FloorConfig | None = None) -> Parity:
    """`id` is an agent's, or a strategy's for its most advanced agent. Live trades are the venue's own fills."""
    agent = _agent(store, id)
    if agent.strategy_id is None or not agent.summary.until or agent.summary.until <= agent.born:
        raise ForvenError(f"Agent {agent.id} has not traded a bar yet. Ask again when it has.")
    record = store.strategies.get(agent.strategy_id)
    rule = parse(record.source)
    members, config = store.markets.members(agent.markets), config or FloorConfig()
    feed = MarketData(store).feed([*members, *rule.others], rule.series, agent.summary.until)
    markets = [feed.with_inputs(name, rule.others, rule.series) for name in members]
    markets = [each.before(agent.summary.seen.get(each.name, agent.summary.until)) for each in markets]
    entries = [
        each for journal in Journal.of_all(store).values() for each in journal.entries(0, agent=agent.id)
    ]
    if rule.holds_weights:
        sums, counts = _by_day(store, agent, rule, record.costs, markets)
    else:
        sums, counts = _by_trade(store, config, agent, rule, record.costs, markets, entries)
    if rule.holds_weights or rule.hedge:
        for cause, share in _at_the_venue(store, config, agent, entries).items():
            sums[cause] += share
            sums["forward_return"] += share
    notes = []
    if rule.holds_weights:
        notes.append("It holds weights, so the figures are sums of the account's daily returns.")
    if rule.hedge or rule.rests_quotes or markets[0].instrument is Instrument.BINARY:
        sums["fill"] += sums["fee"] + sums["funding"]
        sums["fee"] = sums["funding"] = 0.0
        notes.append(
            "Its trades are not single round trips in one price, so fees and funding count under fill."
        )
    return Parity(
        agent=agent.id,
        strategy_id=record.id,
        stage=agent.stage,
        since=agent.born,
        until=agent.summary.until,
        difference=sums["forward_return"] - sums["backtest_return"],
        notes=notes,
        fills=entries[-_FILLS_SHOWN:],
        **sums,
        **counts,
    )


def _by_trade(
    store: Store,
    config: FloorConfig,
    agent: AgentInfo,
    rule: Strategy,
    costs: Costs,
    markets: Sequence[Market],
    entries: Sequence[Entry],
) -> tuple[dict[str, float], Counter[str]]:
    sums: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    backtests = [
        _backtests(rule, each, costs, agent)
        for each in (markets, [_as_seen(store, agent, market) for market in markets])
    ]
    trades, followed = Books(store).trades(agent.id), sources(store, config)
    for market, whole, as_seen in zip(markets, *backtests, strict=True):
        if not len(market.bars):
            continue
        own = [each for each in trades if each["market"] == market.name]
        symbol = followed[market.name].symbol if market.name in followed else None
        real = [each for each in entries if len(markets) == 1 or each.symbol == symbol]
        made = _forward(agent, market, costs_in(market, costs), own, None if rule.hedge else real)
        made = [trip for trip in made if trip.exit_time < agent.summary.seen.get(market.name, math.inf)]
        shares, matched = _shares(as_seen, made)
        shares |= {
            "data": _total(as_seen) - _total(whole),
            "backtest_return": _total(whole),
            "forward_return": _total(made),
        }
        for cause, share in shares.items():  # A portfolio's returns are already those of its one account.
            sums[cause] += share / (1 if agent.summary.members else len(markets))
        counts.update(backtest_trades=len(whole), forward_trades=len(made), matched_trades=matched)
    return sums, counts


def _by_day(
    store: Store, agent: AgentInfo, rule: Strategy, costs: Costs, markets: Sequence[Market]
) -> tuple[dict[str, float], Counter[str]]:
    """What the payments and the data leave unexplained came from holding other weights."""
    (_, whole), (model, as_seen) = (
        _unhindered(rule, each, costs, agent.born)
        for each in (markets, [_as_seen(store, agent, market) for market in markets])
    )
    paid, books, seconds = agent.summary.paid, Books(store), markets[0].bar_seconds
    sums = {
        "backtest_return": _sum_of_days(whole, seconds),
        "forward_return": _sum_of_returns([mark.growth for mark in books.marks(agent.id)])
        + agent.summary.return_since_close,
        "data": _sum_of_days(as_seen, seconds) - _sum_of_days(whole, seconds),
        "fill": model.balance.slippage - paid["fill"],
        "fee": model.balance.fees - paid["fee"],
        "funding": model.balance.funding - paid["funding"],
    }
    sums["signal"] = 2 * sums["forward_return"] - sum(sums.values())
    made = [
        (each["market"], each["side"], each["entry_time"], each["exit_time"])
        for each in books.trades(agent.id)
    ]
    expected = {
        (name, trade.side, trade.entry_time, trade.exit_time)
        for name, trade in zip(as_seen.trade_markets, as_seen.trades, strict=True)
    }
    matched = len(expected.intersection(made))
    return sums, Counter(backtest_trades=len(whole.trades), forward_trades=len(made), matched_trades=matched)


def _at_the_venue(
    store: Store, config: FloorConfig, agent: AgentInfo, entries: Sequence[Entry]
) -> dict[str, float]:
    """How much better the venue's books did than the agent's own since it went live, over its equity."""
    summary, before = agent.summary, agent.summary.before_stage
    if summary.chapter != Stage.LIVE_GRADUATED or summary.equity <= 0:
        return {}
    followed = sources(store, config)
    since = (summary.until or 0) - summary.days * DAY_SECONDS
    entries = [each for each in entries if each.at >= since]
    marks = {each.symbol: float(each.price) for each in entries if each.quantity}
    marks |= {
        followed[each.market].symbol: each.value / each.quantity
        for each in summary.positions
        if each.market in followed
    }
    profit = sum(float(each.cash) + float(each.quantity) * marks.get(each.symbol, 0) for each in entries)
    real = {
        "fee": sum(float(each.fee) for each in entries),
        "funding": -sum(float(each.cash) for each in entries if each.kind == "funding"),
    }
    shares = {
        cause: summary.paid.get(cause, 0) - before.get(cause, 0) - amount / summary.equity
        for cause, amount in real.items()
    }
    lead = (profit - summary.profit + before.get("profit", 0)) / summary.equity
    return shares | {"fill": lead - sum(shares.values())}


def _unhindered(
    rule: Strategy, markets: Sequence[Market], costs: Costs, born: int
) -> tuple[PortfolioTrader, Activity]:
    """It has its backtest's equity and trades, but does not close its positions at the end."""
    trader = (WeightTrader if rule.holds_weights else EntryTrader)(rule, markets, costs, 1.0, born)
    return trader, trader.advance(markets)


def _sum_of_days(activity: Activity, bar_seconds: int) -> float:
    days = ((activity.times - bar_seconds) // DAY_SECONDS).tolist()
    return _sum_of_returns(list(dict(zip(days, activity.equity.tolist(), strict=True)).values()))


def _sum_of_returns(growth: Sequence[float]) -> float:
    return sum(after / before - 1 for before, after in pairwise([1.0, *growth]) if before)


def _backtests(
    rule: Strategy, markets: Sequence[Market], costs: Costs, agent: AgentInfo
) -> list[list[ComparedTrade]]:
    """The closed trades in each market."""
    if not agent.summary.members:
        return [_backtest(rule, market, costs, agent.born) for market in markets]
    activity, trades = _unhindered(rule, markets, costs, agent.born)[1], defaultdict(list)
    for name, trade in zip(activity.trade_markets, activity.trades, strict=True):
        trades[name].append(trade._asdict())
    return [
        [simulated(each, _equity(each, 1), costs_in(market, costs).rates[0]) for each in trades[market.name]]
        for market in markets
    ]


def _equity(trade: Mapping[str, Any], otherwise: float) -> float:
    """At its entry."""
    return float(trade["pnl"] / trade["net_return"]) if trade["net_return"] else otherwise


def _shares(expected: Sequence[ComparedTrade], made: Sequence[ComparedTrade]) -> tuple[dict[str, float], int]:
    """With how many trades were matched, by their side and their two bars."""
    unmatched = {trip[:3]: trip for trip in made}
    shares = dict.fromkeys(("signal", "fill", "fee", "funding"), 0.0)
    shares["signal"] = _total(made) - _total(expected)
    matched = 0
    for trip in expected:
        if real := unmatched.pop(trip[:3], None):
            matched += 1
            sized = trip._replace(weight=real.weight)
            filled = sized._replace(entry_price=real.entry_price, exit_price=real.exit_price)
            steps = pairwise([sized, filled, filled._replace(fee_rate=real.fee_rate), real])
            for cause, (before, after) in zip(("fill", "fee", "funding"), steps, strict=True):
                shares[cause] += after.net_return - before.net_return
            shares["signal"] -= real.net_return - sized.net_return
    return shares, matched


def _total(trips: Sequence[ComparedTrade]) -> float:
    return sum(trip.net_return for trip in trips)


def _backtest(rule: Strategy, market: Market, costs: Costs, born: int) -> list[ComparedTrade]:
    start, trips, equity = market.bars.count_before(born), [], 1.0
    if start < len(market.bars):
        for trade in Backtester(market, costs, _CACHE_MEGABYTES).run(rule, start).trades:
            if trade.exit_reason != "end":  # the agent still holds that one
                trips.append(simulated(trade._asdict(), equity, costs.fee_bps / 10_000))
            equity *= 1 + trade.net_return
    return trips


def _as_seen(store: Store, agent: AgentInfo, market: Market) -> Market:
    """Without the bars that were added before its first, or that filled a hole in the feed, after it went by."""
    stamps = market.bars.timestamp
    seen = stamps >= agent.summary.warmed_from.get(market.name, agent.born)
    for since, until in Recent(store).holes(market.name):
        if since >= agent.born:
            seen &= (stamps < since) | (stamps >= until)
    return replace(market, bars=market.bars[seen])


def _forward(
    agent: AgentInfo,
    market: Market,
    costs: Costs,
    trades: Sequence[dict[str, Any]],
    entries: Sequence[Entry] | None,
) -> list[ComparedTrade]:
    """Live trades are the venue's `entries`, if those are given."""
    equity = partial(_equity, otherwise=agent.stake / (1 if agent.summary.members else len(agent.markets)))
    on_paper = [each for each in trades if entries is None or each["chapter"] != Stage.LIVE_GRADUATED]
    trips = [simulated(each, equity(each), costs.fee_bps / 10_000) for each in on_paper]
    if entries is None:
        return trips
    live = [each for each in trades if each["chapter"] == Stage.LIVE_GRADUATED]
    real = RealTrips(
        {each["entry_time"]: equity(each) for each in live},
        market.bar_seconds,
        int(market.bars.timestamp[-1]),
    )
    rolls = {
        after["entry_time"]: before["exit_price"]
        for before, after in pairwise(live)
        if (before["side"], before["exit_time"], before["exit_reason"])
        == (after["side"], after["entry_time"], "max_bars")
    }
    real.follow(entries, rolls)
    return trips + real.closed


def _agent(store: Store, id: str) -> AgentInfo:
    agents = Roster(store).agents(retired=True)
    if named := [each for each in agents if each.id == id]:
        return named[0]
    try:
        strategy_id = store.strategies.get(id).id
    except NotFoundError:
        raise NotFoundError(
            f"There is no agent or strategy {id[:100]!r}. See `forven agents --all`."
        ) from None
    if not (running := [each for each in agents if each.strategy_id == strategy_id]):
        raise NotFoundError(f"No agent has run strategy {strategy_id}. Start one with `forven spawn`.")
    return max(running, key=lambda each: (list(Stage).index(each.stage), each.retired is None))
