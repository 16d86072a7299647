"""An agent at work: a Trader for each of its markets, and the record that they make. Light to import."""

import json
import math
from collections.abc import Collection, Sequence
from typing import Any, Protocol

from pydantic_core import to_json

from forven_core.clock import DAY_SECONDS
from forven_core.errors import ForvenError
from forven_core.markets.bars import Market
from forven_core.store import Stage
from forven_core.store.books import Step, Trace
from forven_core.strategies.language import parse
from forven_core.trading import Activity, ChangedHistoryError, Trader
from swarm.execution.daily_results import DailyResults
from swarm.execution.running_stats import ReputationSystem, ReturnStats, TradeStats
from swarm.execution.steps import Assignment, Command, Feed, StartState, StepReply, StepRequest


class Agent:
    """A step depends only on the stored state, the assignment and the bars. What is held saves warming up again."""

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
        self._daily = DailyResults(markets, origin.born)
        if origin.state is None:
            self._warmed_from: dict[str, int] = {}
            share = assignment.capital / len(markets)
            self._traders = {
                name: Trader(self._strategy, market.before(origin.born), origin.costs, share)
                for name, market in markets.items()
            }
            self._begin(assignment.chapter, origin.born)
            return
        own, *traders = origin.state.split(b"\n")
        saved = json.loads(own)
        self._traders = {
            name: Trader.restore(state, self._strategy, market)
            for (name, market), state in zip(markets.items(), traders, strict=True)
        }
        self._chapter, (self._trades, self._recent) = (
            saved["chapter"],
            (TradeStats(*each) for each in saved["trades"]),
        )
        self._warmed_from = saved["warmed_from"]
        self._daily.restore(saved["diary"])
        self._reputation.restore(saved["reputation"])

    def _state(self) -> bytes:
        """Lines of JSON: its own, then each Trader's."""
        own = {
            "warmed_from": self._warmed_from,
            "chapter": self._chapter,
            "trades": [self._trades, self._recent],
            "diary": self._daily.state(),
            "reputation": self._reputation.state(),
        }
        return b"\n".join([to_json(own), *(trader.state() for trader in self._traders.values())])

    def _begin(self, chapter: str, since: int) -> None:
        self._chapter, self._trades, self._recent = chapter, TradeStats(), TradeStats()
        self._daily.begin(since)

    def _market(self, feed: Feed, name: str) -> Market:
        return feed.with_inputs(name, self._strategy.others, self._strategy.series)

    def _step(self, assignment: Assignment, revision: int, feed: Feed) -> Step:
        step, answer = Step(assignment.agent_id, revision, b"", "", "", 0.0, [], [], [], [], []), None
        self._half_life_days = assignment.half_life_days
        if assignment.chapter != self._chapter:
            # No venue holds what it opened in shadow, or what it held when its grant was revoked.
            if Stage.LIVE_GRADUATED in (assignment.chapter, self._chapter):
                for name, trader in self._traders.items():
                    self._note(step, name, trader.flatten())
            self._begin(assignment.chapter, self._until())
        for name, trader in self._traders.items():
            scale, market = assignment.entry_scales[name], self._market(feed, name)
            if name not in self._warmed_from and len(market.bars):
                self._warmed_from[name] = int(market.bars.timestamp[0])
            trader.set_capital(assignment.capital / len(self._traders))
            if assignment.paused != trader.halted:
                (trader.halt if assignment.paused else trader.resume)()
            profit = trader.engine.pnl
            activity = trader.advance(market, 0 if assignment.at_quotes else scale)
            self._note(step, name, activity)
            if bars := len(activity.times):
                self._daily.add(activity, trader.market)
                outcomes = [trade.net_return for trade in activity.trades]
                step.gains.extend(_gains(activity, trader.engine.pnl - profit))
                step.traces.append(
                    Trace(name, int(activity.times[-1]), bars, float(activity.exposure[-1]), outcomes)
                )
            if assignment.flatten:
                self._note(step, name, trader.flatten())
            if assignment.command and name in assignment.command.arguments:
                answer = self._obey(step, name, assignment.command, scale, assignment.max_value)
        return self._finished(step, answer)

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
        for trade in activity.trades:
            step.closed.append(trade._asdict() | {"market": name, "chapter": self._chapter})
            self._trades = self._trades.then(trade.net_return, trade.exit_time)
            self._recent = self._recent.then(trade.net_return, trade.exit_time, self._half_life_days)
            self._reputation.record(step.agent_id, trade.net_return, trade.exit_time)
        # One line for each kind, since a paused agent may be refused at every bar.
        if refusals := activity.refusals:
            text = f"{step.agent_id}: entries refused in {name}: {len(refusals)}. {refusals[0].reason}"
            step.notes.append(("entry_refused", text, int(refusals[0].time)))
        if scaled := activity.scaled:
            text = f"{step.agent_id}: entries in {name} taken at {scaled[0].scale:.0%} of their size: {len(scaled)}."
            step.notes.append(("entry_scaled", text, int(scaled[0].time)))

    def _until(self) -> int:
        return max(trader.time or 0 for trader in self._traders.values())

    def _finished(self, step: Step, answer: Any) -> Step:
        traders, until = self._traders, self._until()
        profit = sum(trader.engine.pnl for trader in traders.values())
        running = [name for name, trader in traders.items() if trader.market.resolution is None]
        entries, record = self._daily.settle(profit, running)
        reputation = self._reputation.score(step.agent_id, until)
        summary = self._summary(record, until) | {"profit": profit, "reputation": reputation}
        return step._replace(
            state=self._state(),
            summary=to_json(summary).decode(),
            outcomes=to_json(self._recent).decode(),
            reputation=reputation,
            entries=entries,
            answer=answer,
        )

    def _summary(self, record: ReturnStats, until: int) -> dict[str, Any]:
        """A Summary's fields. The roster checks them as it reads them."""
        traders = self._traders
        held = [(trader, leg) for trader in traders.values() for leg in trader.legs if leg.quantity]
        return {
            "chapter": self._chapter,
            "until": until,
            "seen": {name: time for name, trader in traders.items() if (time := trader.time)},
            "warmed_from": self._warmed_from,
            "equity": sum(trader.equity for trader in traders.values()),
            "committed": len(traders) * max((trader.engine.capital for trader, _ in held), default=0.0),
            "days": max(until - self._daily.since, 0) / DAY_SECONDS,
            "trades": round(self._trades.trades),
            "total_return": record.growth - 1,
            "max_drawdown": record.max_drawdown,
            "sharpe": record.sharpe(max(trader.market.days_per_year for trader in traders.values())),
            "profit_factor": self._trades.profit_factor,
            "finished": all(trader.finished for trader in traders.values()),
            "positions": [
                {
                    "market": leg.market,
                    "quantity": leg.quantity,
                    "value": math.copysign(leg.notional, leg.quantity),
                    "entry_price": leg.entry_price,
                    "stop": leg.stop,
                    "target": leg.target,
                }
                for _, leg in held
            ],
            "orders": [
                {
                    "market": name,
                    "id": each.id,
                    "side": each.side,
                    "quantity": each.quantity,
                    "price": each.price,
                }
                for name, trader in traders.items()
                for each in trader.engine.open_orders()
            ],
        }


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
