"""An agent at work: its Trader or its portfolio, and the record that it makes. Light to import."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, Protocol

from pydantic_core import to_json

from forven_core.clock import DAY_SECONDS
from forven_core.errors import ForvenError
from forven_core.markets.bars import Market
from forven_core.store import Stage
from forven_core.store.books import Step, Trace
from forven_core.strategies.language import parse
from forven_core.trading import (
    Activity,
    Allowance,
    ChangedHistoryError,
    EntryTrader,
    PortfolioTrader,
    Position,
    Trader,
    WeightTrader,
)
from forven_core.trading.portfolio import signed_value
from swarm.execution.daily_results import DailyResults
from swarm.execution.running_stats import ReputationSystem, TradeStats
from swarm.execution.steps import Assignment, Command, Feed, StartState, StepReply, StepRequest

_ACCOUNT = ""  # a portfolio's name in its daily results
NO_ORDERS_BY_HAND = "A portfolio takes no orders by hand. Use an agent with entries and exits on one market."


class Agent:
    """A step depends only on the stored state, the assignment and the bars. What is held saves warming up again.

    It has a portfolio, or else a Trader. One stored in format 1 keeps a Trader for each of its markets.
    """

    def __init__(self) -> None:
        self._revision: int | None = None

    def work(self, job: StepRequest) -> StepReply:
        held, self._revision = self._revision, None  # a step that fails halfway leaves nothing to trust
        try:
            if job.origin:
                self._take_up(job.assignment, job.origin, job.feed)
            elif held != job.revision:
                return None
            step = self._step(job.assignment, job.revision, job.feed)
        except ChangedHistoryError as error:
            return error if job.origin else None
        except ForvenError as error:
            return error
        self._revision = job.revision + 1
        return step

    def _take_up(self, assignment: Assignment, origin: StartState, feed: Feed) -> None:
        self._strategy, self._reputation = parse(origin.source), ReputationSystem()
        markets = {name: self._market(feed, name) for name in assignment.entry_scales}
        own, *states = origin.state.split(b"\n") if origin.state else [b"{}"]
        saved, only = json.loads(own), markets.get(assignment.markets[0])
        alone = only and len(markets) == 1 and not only.has_own_terms
        self._traders: dict[str, Trader] = {}
        self._portfolio: PortfolioTrader | None = None
        if saved.get("portfolio") if saved else self._strategy.needs_universe or not alone:
            kind = WeightTrader if self._strategy.holds_weights else EntryTrader
            self._portfolio = kind(
                self._strategy, list(markets.values()), origin.costs, assignment.capital, origin.born, *states
            )
        elif saved:
            for (name, market), state in zip(markets.items(), states, strict=True):
                self._traders[name] = Trader.restore(state, self._strategy, market)
        elif only:
            self._traders[only.name] = Trader(
                self._strategy, only.before(origin.born), origin.costs, assignment.capital
            )
        self._daily = DailyResults(self._traders or [_ACCOUNT], origin.born)
        self._warmed_from: dict[str, int] = saved.get("warmed_from", {})
        # Millionths of equity held, summed over bars, and the count of bars. Integers add up alike in any steps.
        self._held: tuple[int, int] = saved.get("held", (0, 0))
        self._waiting_since: float | None = saved.get("waiting_since")
        self._today: tuple[int, float] = saved.get(
            "today", (0, 1.0)
        )  # a weight rule's, and its growth so far
        if not saved:
            self._begin(assignment.chapter, origin.born)
            return
        self._chapter, (self._trades, self._recent) = (
            saved["chapter"],
            (TradeStats(*each) for each in saved["trades"]),
        )
        self._closed: int = saved.get("closed", round(self._trades.trades))
        self._before: dict[str, float] = saved.get(
            "before", {}
        )  # its profit and payments as its chapter began
        self._daily.restore(saved["diary"])
        self._reputation.restore(saved["reputation"])

    def _state(self) -> bytes:
        """Lines of JSON: its own, then its portfolio's or each Trader's."""
        own: dict[str, Any] = {
            "warmed_from": self._warmed_from,
            "chapter": self._chapter,
            "before": self._before,
            "held": self._held,
            "trades": [self._trades, self._recent],
            "diary": self._daily.state(),
            "reputation": self._reputation.state(),
        }
        if self._portfolio:
            own.update(
                portfolio=True, closed=self._closed, today=self._today, waiting_since=self._waiting_since
            )
        return b"\n".join([to_json(own), *(trader.state() for trader in self._all().values())])

    def _all(self) -> Mapping[str, Trader | PortfolioTrader]:
        return {_ACCOUNT: self._portfolio} if self._portfolio else self._traders

    def _begin(self, chapter: str, since: int) -> None:
        self._chapter, self._trades, self._recent, self._closed = chapter, TradeStats(), TradeStats(), 0
        self._daily.begin(since)
        self._before = self._paid() | {"profit": self._profit()}

    def _profit(self) -> float:
        if self._portfolio:
            return self._portfolio.balance.pnl
        return sum(trader.engine.pnl for trader in self._traders.values())

    def _paid(self) -> dict[str, float]:
        """Over its life. Only a weight rule's is kept, since other rules are compared trade by trade."""
        if not (self._portfolio and self._strategy.holds_weights):
            return {}
        balance = self._portfolio.balance
        return {"fee": balance.fees, "fill": balance.slippage, "funding": balance.funding}

    def _market(self, feed: Feed, name: str) -> Market:
        return feed.with_inputs(name, self._strategy.others, self._strategy.series)

    def _step(self, assignment: Assignment, revision: int, feed: Feed) -> Step:
        step, answer = Step(assignment.agent_id, revision, b"", "", "", 0.0, [], [], [], [], []), None
        self._half_life_days = assignment.half_life_days
        if assignment.chapter != self._chapter:
            # No venue holds what it opened in shadow, or what it held when its grant was revoked.
            if Stage.LIVE_GRADUATED in (assignment.chapter, self._chapter):
                for name, each in self._all().items():
                    self._note(step, name, each.flatten())
            self._begin(assignment.chapter, self._until())
        markets = {name: self._market(feed, name) for name in assignment.entry_scales}
        for name, market in markets.items():
            if name not in self._warmed_from and len(market.bars):
                self._warmed_from[name] = int(market.bars.timestamp[0])
        for each in self._all().values():
            each.set_capital(assignment.capital / len(self._all()))
            if assignment.paused != each.halted:
                (each.halt if assignment.paused else each.resume)()
        if self._portfolio:
            self._step_portfolio(step, self._portfolio, assignment, list(markets.values()))
        for name, trader in self._traders.items():
            scale, profit = assignment.entry_scales[name], trader.engine.pnl
            activity = trader.advance(markets[name], 0 if assignment.at_quotes else scale)
            self._note(step, name, activity)
            if bars := len(activity.times):
                self._daily.add(activity, trader.market)
                self._count_held(activity)
                outcomes = [trade.net_return for trade in activity.trades]
                step.gains.extend(_gains(activity, trader.engine.pnl - profit))
                step.traces.append(
                    Trace(name, int(activity.times[-1]), bars, float(activity.exposure[-1]), outcomes)
                )
            if assignment.flatten:
                self._note(step, name, trader.flatten())
            if assignment.command and assignment.command.name == "trim" and self._strategy.hedge:
                self._unwind(step, name, assignment.command)
            elif assignment.command and name in assignment.command.arguments:
                answer = self._obey(step, name, assignment.command, scale, assignment.max_value)
        return self._finished(step, assignment, answer)

    def _step_portfolio(
        self, step: Step, portfolio: PortfolioTrader, assignment: Assignment, markets: Sequence[Market]
    ) -> None:
        allowance = Allowance(assignment.entry_scales, assignment.excluded, assignment.max_value)
        on_bars = dict.fromkeys(portfolio.names, 0.0) if assignment.at_quotes else allowance.scales
        before, profit = portfolio.time, portfolio.balance.pnl
        activity = portfolio.advance(markets, allowance._replace(scales=on_bars), self._overdue(assignment))
        if portfolio.time != before or portfolio.latest <= before:
            self._waiting_since = None
        if portfolio.latest > portfolio.time and self._waiting_since is None:
            self._waiting_since = assignment.now
        self._note(step, _ACCOUNT, activity)
        if len(activity.times):
            self._daily.add(activity, portfolio.market)
            self._count_held(activity)
            step.gains.extend(_gains(activity, portfolio.balance.pnl - profit))
            step.traces.extend(_traces(portfolio, activity, assignment.markets))
            if self._strategy.holds_weights:
                self._count_days(step, activity, portfolio.market.bar_seconds)
        if assignment.flatten:
            self._note(step, _ACCOUNT, portfolio.flatten())
        if command := assignment.command:
            self._obey_in_portfolio(step, portfolio, command, allowance)

    def _overdue(self, assignment: Assignment) -> int:
        """No bar that closed by this time is waited for.

        Markets named one by one are imported one by one, and their bars may be old by then. The rest are then
        waited for as long as the first was late, up to a day.
        """
        assert self._portfolio
        now, wait, since = assignment.now, assignment.wait_seconds, self._waiting_since
        apart = wait and len(assignment.markets) > 1 and not assignment.at_quotes
        if apart and (since is None or now < since + min(since - self._portfolio.latest, DAY_SECONDS)):
            return 0
        return int(now - wait)

    def _obey_in_portfolio(
        self, step: Step, portfolio: PortfolioTrader, command: Command, allowance: Allowance
    ) -> None:
        if command.name == "trim":
            held = {each.market: each.quantity for each in portfolio.positions}
            for name, trim in command.arguments.items():
                if name in portfolio.names and held.get(name) == trim["wanted"]:
                    self._note(step, name, portfolio.trim(name, trim["kept"], trim["price"]))
                    self._note_trim(step, name, trim)
        elif command.name in ("act", "touch"):
            quotes = {name: (each["bid"], each["ask"]) for name, each in command.arguments.items()}
            done = (
                portfolio.act(quotes, allowance, command.books)
                if command.name == "act"
                else portfolio.touch(quotes, command.books)
            )
            self._note(step, _ACCOUNT, done)
        else:
            raise ForvenError(NO_ORDERS_BY_HAND)

    def _obey(self, step: Step, name: str, command: Command, scale: float, max_value: float | None) -> Any:
        trader, arguments = self._traders[name], command.arguments[name]
        if command.name == "touch":
            self._note(step, name, trader.touch(books=command.books, **arguments))
        elif command.name == "act":
            quotes = [command.arguments.get(leg.market) for leg in trader.legs[1:]]
            hedge = next(((each["bid"], each["ask"]) for each in quotes if each), None)
            share = max_value and max_value / len(self._traders)
            self._note(
                step,
                name,
                trader.act(entry_scale=scale, hedge=hedge, max_value=share, books=command.books, **arguments),
            )
        elif command.name == "trim":
            if trader.position.quantity == arguments["wanted"]:
                self._note(step, name, trader.trim(arguments["kept"], arguments["price"]))
                self._note_trim(step, name, arguments)
        else:
            return getattr(trader.engine, command.name)(**arguments)
        return None

    def _unwind(self, step: Step, name: str, trims: Command) -> None:
        """A venue that falls short in one leg ends the trade in both."""
        for leg in self._traders[name].legs:
            if (trim := trims.arguments.get(leg.market)) and leg.quantity == trim["wanted"]:
                self._note(step, name, self._traders[name].unwind())
                text = f"{step.agent_id} closed both legs, since its venue fell short in {leg.market}. {trim['reason']}"
                step.notes.append(("position_trimmed", text, self._until()))
                return

    def _note_trim(self, step: Step, name: str, trim: Mapping[str, Any]) -> None:
        text = f"{step.agent_id} holds {trim['kept']:g} in {name}, as its venue does. {trim['reason']}"
        step.notes.append(("position_trimmed", text, self._until()))

    def _note(self, step: Step, name: str, activity: Activity) -> None:
        for market, trade in zip(activity.trade_markets or repeat(name), activity.trades, strict=False):
            step.closed.append(trade._asdict() | {"market": market, "chapter": self._chapter})
            self._closed += 1
            if not self._strategy.holds_weights:
                self._count(step, trade.net_return, trade.exit_time)
        # One line for each kind, since a paused agent may be refused at every bar.
        name = name or "its portfolio"
        if refusals := activity.refusals:
            text = f"{step.agent_id}: entries refused in {name}: {len(refusals)}. {refusals[0].reason}"
            step.notes.append(("entry_refused", text, int(refusals[0].time)))
        if scaled := activity.scaled:
            text = f"{step.agent_id}: entries in {name} taken at {scaled[0].scale:.0%} of their size: {len(scaled)}."
            step.notes.append(("entry_scaled", text, int(scaled[0].time)))

    def _count(self, step: Step, net_return: float, time: int) -> None:
        """One result towards its profit factor, its fitness and its reputation."""
        self._trades = self._trades.then(net_return, time)
        self._recent = self._recent.then(net_return, time, self._half_life_days)
        self._reputation.record(step.agent_id, net_return, time)

    def _count_days(self, step: Step, activity: Activity, bar_seconds: int) -> None:
        """A weight rule may never close a trade, so each finished day with a gain or a loss is a result."""
        today, growth = self._today
        for time, net_return in zip(activity.times.tolist(), activity.returns.tolist(), strict=True):
            if (day := (time - bar_seconds) // DAY_SECONDS) != today:
                if growth != 1:
                    self._count(step, growth - 1, time)
                today, growth = day, 1.0
            growth *= 1 + net_return
        self._today = today, growth

    def _count_held(self, activity: Activity) -> None:
        shares = (activity.exposure if activity.gross is None else activity.gross).tolist()
        self._held = (
            self._held[0] + sum(int(1e6 * abs(each)) for each in shares),
            self._held[1] + len(shares),
        )

    def _until(self) -> int:
        return max(each.time or 0 for each in self._all().values())

    def _finished(self, step: Step, assignment: Assignment, answer: Any) -> Step:
        until, profit = self._until(), self._profit()
        if self._portfolio:
            books, running = _portfolio_books(self._portfolio, assignment.markets), [_ACCOUNT]
        else:
            books = _traders_books(self._traders)
            running = [name for name, each in self._traders.items() if each.market.resolution is None]
        entries, record = self._daily.settle(profit, running)
        reputation = self._reputation.score(step.agent_id, until)
        held, bars = self._held
        summary = books | {  # A Summary's fields. The roster checks them as it reads them.
            "chapter": self._chapter,
            "until": until,
            "profit": profit,
            "paid": self._paid(),
            "exposure": held / 1e6 / bars if bars and not self._strategy.hedge else None,
            "before_stage": self._before,
            "warmed_from": self._warmed_from,
            "days": max(until - self._daily.since, 0) / DAY_SECONDS,
            "trades": self._closed,
            "days_held": round(self._trades.trades) if self._strategy.holds_weights else None,
            "total_return": record.growth - 1,
            "max_drawdown": record.max_drawdown,
            "sharpe": record.sharpe(max(each.market.days_per_year for each in self._all().values())),
            "profit_factor": self._trades.profit_factor,
            "finished": all(each.finished for each in self._all().values()),
            "reputation": reputation,
        }
        return step._replace(
            state=self._state(),
            summary=to_json(summary).decode(),
            outcomes=to_json(self._recent).decode(),
            reputation=reputation,
            entries=entries,
            answer=answer,
        )


def _portfolio_books(portfolio: PortfolioTrader, names: Sequence[str]) -> dict[str, Any]:
    balance = portfolio.balance
    return {
        "seen": dict.fromkeys(names, portfolio.time),
        "members": len(portfolio.names),
        "equity": balance.equity,
        "traded": balance.traded,
        "return_since_close": balance.growth / balance.marked_growth - 1 if balance.marked_growth else 0.0,
        "committed": balance.capital - balance.unpaid if balance.unpaid else 0.0,
        "positions": list(map(_position, portfolio.positions)),
    }


def _traders_books(traders: Mapping[str, Trader]) -> dict[str, Any]:
    held = [(trader, leg) for trader in traders.values() for leg in trader.legs if leg.quantity]
    return {
        "seen": {name: time for name, trader in traders.items() if (time := trader.time)},
        "equity": sum(trader.equity for trader in traders.values()),
        "committed": len(traders) * max((trader.engine.capital for trader, _ in held), default=0.0),
        "positions": [_position(leg) for _, leg in held],
        "orders": [
            {"market": name, "id": each.id, "side": each.side, "quantity": each.quantity, "price": each.price}
            for name, trader in traders.items()
            for each in trader.engine.open_orders()
        ],
    }


def _position(leg: Position) -> dict[str, Any]:
    return {
        "market": leg.market,
        "quantity": leg.quantity,
        "value": signed_value(leg),
        "entry_price": leg.entry_price,
        "stop": leg.stop,
        "target": leg.target,
    }


def _traces(portfolio: PortfolioTrader, activity: Activity, names: Sequence[str]) -> Iterator[Trace]:
    """For the markets that it was given by name, each as if it had an equal share to itself.

    The field has no place for a universe.
    """
    count = len(portfolio.names)
    values = {each.market: count * signed_value(each) for each in portfolio.positions}
    closed = list(zip(activity.trade_markets, activity.trades, strict=True))
    for market in portfolio.markets:
        if market.name in names and market.count_closed(portfolio.time):
            exposure = portfolio.balance.share(values.get(market.name, 0.0))
            outcomes = [count * trade.net_return for name, trade in closed if name == market.name]
            yield Trace(market.name, portfolio.time, len(activity.times), exposure, outcomes)


def _gains(activity: Activity, total: float) -> list[tuple[int, float]]:
    """Each bar's gain, less the part of the first that an earlier step reported at a quote."""
    gains = activity.pnl.tolist()
    gains[0] = total - sum(gains[1:])
    return [(time, gain) for time, gain in zip(activity.times.tolist(), gains, strict=True) if gain]


class AgentPool(Protocol):
    def keep(self, agent_ids: Collection[str]) -> None:
        """Starts those of these agents that are not running, and stops all others."""

    def work(self, jobs: Sequence[StepRequest]) -> list[StepReply]:
        """One outcome for each job. One agent's failure leaves the others' steps standing."""


class LocalAgentPool:
    """Agents in this process: for one tick or a replay, where a step costs less than a call, and inside an actor."""

    def __init__(self) -> None:
        self._agents: dict[str, Agent] = {}

    def keep(self, agent_ids: Collection[str]) -> None:
        self._agents = {name: self._agents.get(name) or Agent() for name in agent_ids}

    def work(self, jobs: Sequence[StepRequest]) -> list[StepReply]:
        return [self._agents[job.assignment.agent_id].work(job) for job in jobs]
