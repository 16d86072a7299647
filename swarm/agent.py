"""An agent at work: a Trader for each of its markets, and the record that they make. Light to import."""

import json
import math
from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import ForvenError
from forven_core.markets.bars import Floats, Market
from forven_core.store import Stage
from forven_core.strategies.language import parse
from forven_core.trading import Activity, Trader
from pheromone.scents import scents
from swarm import diary
from swarm.feed import Feed
from swarm.fitness import forward_figures
from swarm.records import Order, Position, Summary
from swarm.reputation import ReputationSystem
from swarm.steps import Assignment, Command, Step

KEPT_TRADES = 5000  # for fitness and the profit factor; the store has them all
_UNWRITTEN = Summary.model_construct()


class Agent:
    """A step depends only on its assignment and its bars. What is held between steps saves warming up again."""

    def __init__(self) -> None:
        self._state: bytes | None = None

    def work(self, assignment: Assignment, feed: Feed) -> Step | ForvenError:
        held, self._state = self._state, None  # a step that fails halfway leaves nothing to trust
        try:
            if held is None or held != assignment.state:
                self._take_up(assignment, feed)
            step = self._step(assignment, feed)
        except ForvenError as error:
            return error
        self._state = step.state
        return step

    def _take_up(self, assignment: Assignment, feed: Feed) -> None:
        self._strategy, self._reputation = parse(assignment.source), ReputationSystem()
        markets = {name: self._market(feed, name) for name in assignment.markets}
        if assignment.state is None:
            share = assignment.capital / len(markets)
            self._traders = {
                name: Trader(self._strategy, market.before(assignment.born), assignment.costs, share)
                for name, market in markets.items()
            }
            self._diaries = {name: np.empty((0, diary.COLUMNS)) for name in markets}
            self._begin(assignment.chapter, assignment.born)
            return
        saved = json.loads(assignment.state)
        self._traders = {
            name: Trader.restore(saved["traders"][name].encode(), self._strategy, market)
            for name, market in markets.items()
        }
        self._diaries = {name: _unpacked(saved["diaries"][name], diary.COLUMNS) for name in markets}
        self._chapter, self._since, self._count = saved["chapter"]
        self._trades = _unpacked(saved["trades"], 2)
        self._reputation.restore(saved["reputation"])

    def _begin(self, chapter: str, since: int) -> None:
        self._chapter, self._since, self._count, self._trades = chapter, since, 0, np.empty((0, 2))

    def _market(self, feed: Feed, name: str) -> Market:
        market = feed.with_inputs(name, self._strategy.others, self._strategy.series)
        # A hedge's bar that has not arrived yet must not be taken for a missing one.
        hedge = self._strategy.hedge
        if hedge and feed.markets[hedge].resolution is None:
            return market.before(feed.closed_at([hedge]))
        return market

    def _step(self, assignment: Assignment, feed: Feed) -> Step:
        step = Step(assignment.agent_id, assignment.revision, b"", _UNWRITTEN, b"", b"", [], [], [], [])
        if assignment.chapter != self._chapter:
            if assignment.chapter == Stage.LIVE_GRADUATED:  # no venue holds what it opened in shadow
                for name, trader in self._traders.items():
                    self._note(step, name, trader.flatten())
            self._begin(assignment.chapter, self._until())
        touched, answer = np.inf, None
        for name, trader in self._traders.items():
            scale = assignment.entry_scales[name]
            trader.set_capital(assignment.capital / len(self._traders))
            if assignment.paused != trader.halted:
                (trader.halt if assignment.paused else trader.resume)()
            activity = trader.advance(self._market(feed, name), 0 if assignment.at_quotes else scale)
            self._diaries[name] = diary.extended(self._diaries[name], activity, trader.market)
            self._note(step, name, activity)
            if bars := len(activity.times):
                touched = min(touched, activity.times[0] - trader.market.bar_seconds)
                outcomes = [trade.net_return for trade in activity.trades]
                laid = scents(trader.market, bars, float(activity.exposure[-1]), outcomes)
                step.scents.extend((name, channel, amount) for channel, amount in laid.items())
            if assignment.flatten:
                self._note(step, name, trader.flatten())
            if assignment.command and name in assignment.command.arguments:
                answer = self._obey(step, name, assignment.command, scale, assignment.max_value)
        return self._finished(step, touched)._replace(answer=answer)

    def _obey(self, step: Step, name: str, command: Command, scale: float, max_value: float | None) -> Any:
        trader, arguments = self._traders[name], command.arguments[name]
        if command.name == "touch":
            self._note(step, name, trader.touch(**arguments))
        elif command.name == "act":
            quotes = [command.arguments.get(leg.market) for leg in trader.legs[1:]]
            hedge = next(((each["bid"], each["ask"]) for each in quotes if each), None)
            share = max_value and max_value / len(self._traders)
            self._note(step, name, trader.act(entry_scale=scale, hedge=hedge, max_value=share, **arguments))
        elif command.name == "trim":
            if trader.position.quantity == arguments["wanted"]:
                kept, reason = arguments["kept"], arguments["reason"]
                self._note(step, name, trader.trim(kept, arguments["price"]))
                text = f"{step.agent_id} holds {kept:g} in {name}, as its venue does. {reason}"
                step.notes.append(("position_trimmed", text, self._until()))
        else:
            return getattr(trader.engine, command.name)(**arguments)
        return None

    def _note(self, step: Step, name: str, activity: Activity) -> None:
        step.closed.extend(
            trade._asdict() | {"market": name, "chapter": self._chapter} for trade in activity.trades
        )
        if outcomes := [(trade.exit_time, trade.net_return) for trade in activity.trades]:
            self._trades = np.vstack([self._trades, outcomes])[-KEPT_TRADES:]
            self._count += len(outcomes)
        for time, net_return in outcomes:
            self._reputation.record(step.agent_id, net_return, time)
        # One line for each kind, since a paused agent may be refused at every bar.
        if refusals := activity.refusals:
            text = f"{step.agent_id}: entries refused in {name}: {len(refusals)}. {refusals[0].reason}"
            step.notes.append(("entry_refused", text, int(refusals[0].time)))
        if scaled := activity.scaled:
            text = f"{step.agent_id}: entries in {name} taken at {scaled[0].scale:.0%} of their size: {len(scaled)}."
            step.notes.append(("entry_scaled", text, int(scaled[0].time)))

    def _until(self) -> int:
        return max(trader.time or 0 for trader in self._traders.values())

    def _finished(self, step: Step, touched: float) -> Step:
        traders, until = self._traders, self._until()
        days, returns, skill, profits = diary.pooled(list(self._diaries.values()))
        now = days > self._since - DAY_SECONDS
        year = max(trader.market.days_per_year for trader in traders.values())
        figures = forward_figures(returns[now], self._trades[:, 1], year)._asdict()
        summary = Summary(
            **figures | {"days": max(until - self._since, 0) / DAY_SECONDS, "trades": self._count},
            chapter=self._chapter,
            until=until,
            seen={name: trader.time for name, trader in traders.items() if trader.time},
            equity=sum(trader.equity for trader in traders.values()),
            profit=sum(trader.engine.pnl for trader in traders.values()),
            finished=all(trader.finished for trader in traders.values()),
            reputation=self._reputation.score(step.agent_id, until),
            positions=[
                Position(
                    market=leg.market,
                    quantity=leg.quantity,
                    value=math.copysign(leg.notional, leg.quantity),
                    entry_price=leg.entry_price,
                    stop=leg.stop,
                    target=leg.target,
                )
                for trader in traders.values()
                for leg in trader.legs
                if leg.quantity
            ],
            orders=[
                Order(market=name, id=each.id, side=each.side, quantity=each.quantity, price=each.price)
                for name, trader in traders.items()
                for each in trader.engine.open_orders()
            ],
        )
        so_far = profits.cumsum()
        so_far[-1:] = summary.profit
        first = min(int(days.searchsorted(touched - DAY_SECONDS, "right")), len(days) - 1)
        marks = zip(*(each[first:].tolist() for each in (days, (1 + returns).cumprod(), so_far)), strict=True)
        state = {
            "traders": {name: trader.state().decode() for name, trader in traders.items()},
            "diaries": {name: _packed(rows) for name, rows in self._diaries.items()},
            "chapter": [self._chapter, self._since, self._count],
            "trades": _packed(self._trades),
            "reputation": self._reputation.state(),
        }
        return step._replace(
            state=json.dumps(state).encode(),
            summary=summary,
            days=np.array([days, returns, skill]).T.tobytes(),
            trades=self._trades.tobytes(),
            marks=[(int(day), growth, profit) for day, growth, profit in marks],
        )


def _packed(rows: Floats) -> str:
    return b64encode(rows.tobytes()).decode()


def _unpacked(text: str, columns: int) -> Floats:
    return np.frombuffer(b64decode(text)).reshape(-1, columns)
