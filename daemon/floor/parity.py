"""Why an agent's forward trades did better or worse than its rule's backtest over the same bars.

Each figure is a sum of closed trades' returns, so that moves of capital drop out. The backtest is turned into
the forward record one cause at a time, and each step's change is that cause's share.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from pydantic import Field

from daemon.floor.compared_trades import ComparedTrade, RealTrips, simulated
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import Entry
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
from swarm.execution.market_data import MarketData

_CACHE_MEGABYTES = 32
_FILLS_SHOWN = 100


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
    feed = MarketData(store).feed([*agent.markets, *rule.others], rule.series, agent.summary.until)
    entries = [
        each for journal in Journal.of_all(store).values() for each in journal.entries(0, agent=agent.id)
    ]
    sums: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for name in agent.markets:
        until = agent.summary.seen.get(name, agent.born)
        market = feed.with_inputs(name, rule.others, rule.series).before(until)
        whole = _backtest(rule, market, record.costs, agent.born)
        as_seen = _backtest(rule, _as_seen(store, agent, market), record.costs, agent.born)
        made = _forward(store, config or FloorConfig(), agent, market, record.costs, entries)
        made = [trip for trip in made if trip.exit_time < until]
        shares, matched = _shares(as_seen, made)
        shares |= {
            "data": _total(as_seen) - _total(whole),
            "backtest_return": _total(whole),
            "forward_return": _total(made),
        }
        for cause, share in shares.items():
            sums[cause] += share / len(agent.markets)
        counts.update(backtest_trades=len(whole), forward_trades=len(made), matched_trades=matched)
    notes = []
    if rule.hedge or rule.rests_quotes or feed.markets[agent.markets[0]].instrument is Instrument.BINARY:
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
    store: Store,
    config: FloorConfig,
    agent: AgentInfo,
    market: Market,
    costs: Costs,
    entries: Sequence[Entry],
) -> list[ComparedTrade]:
    def equity(trade: dict[str, Any]) -> float:
        return float(
            trade["pnl"] / trade["net_return"] if trade["net_return"] else agent.stake / len(agent.markets)
        )

    trades = [each for each in Books(store).trades(agent.id) if each["market"] == market.name]
    live = [each for each in trades if each["chapter"] == Stage.LIVE_GRADUATED]
    fee_rate = costs.fee_bps / 10_000
    trips = [
        simulated(each, equity(each), fee_rate) for each in trades if each["chapter"] != Stage.LIVE_GRADUATED
    ]
    if len(agent.markets) > 1:
        source = sources(store, config).get(market.name)
        entries = [each for each in entries if source and each.symbol == source.symbol]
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
