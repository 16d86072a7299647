"""Tools for researching, analysing and backtesting, and the five gates. History is read on open bars only."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from forven_core.clock import iso
from forven_core.config import AutonomyMode
from forven_core.errors import ForvenError
from forven_core.markets.order_book import LEVELS
from forven_core.markets.timeframe import timeframe_label
from forven_core.ranges import within
from forven_core.store.sources import has_venues, sources
from forven_core.strategies.history import History
from forven_core.strategies.result import Backtest
from forven_core.strategies.skill import sharpe
from gauntlet.tuning import REFIT_SPAN, ParameterSpace, refit
from pheromone.channels import Reading
from pheromone.steering import attraction
from swarm.context import rule_id
from swarm.lifecycle.proposals import gate_results
from swarm.signals.steering import character
from swarm.tools import analytics
from swarm.tools.caller import Caller

MAX_SIGNALS = 20
MIN_TUNING_DAYS = 30
_HURST_BARS = 5000
_WARM_UP_BARS = 5000
_VARIANTS = 16


def discover_markets(caller: Caller) -> list[dict[str, Any]]:
    """List the stored markets, those that the pheromone field favours for this agent first."""
    readings, (side, style) = caller.context.signals.field.snapshot(), character(caller.agent.cell)
    pull = {
        name: attraction(readings.get(name, Reading()), style, side)
        for name in caller.store.markets.names(members=False)
    }
    return [{"market": name, "attraction": pull[name]} for name in sorted(pull, key=lambda name: -pull[name])]


def market_detail(caller: Caller, market: str | None = None) -> dict[str, Any]:
    """Describe a market: its kind, its open bars, its present regime and its pheromones."""
    bars = caller.open(caller.market(market))
    return {
        "market": bars.name,
        "instrument": bars.instrument,
        "timeframe": timeframe_label(bars.bar_seconds),
        "generated": bars.generated,
        "open_bars": len(bars.bars),
        "first_bar": iso(bars.bars.timestamp[0]),
        "regime": caller.context.signals.board.regimes.regime(bars.name),
        "pheromones": caller.context.signals.field.sense(bars.name)._asdict(),
    }


def get_feed_snapshot(caller: Caller, market: str | None = None) -> dict[str, Any]:
    """Give a market's latest closed bar."""
    current = caller.current(caller.market(market))
    prices = {
        name: float(getattr(current.bars, name)[-1]) for name in ("open", "high", "low", "close", "volume")
    }
    return {"market": current.name, "timestamp": iso(current.bars.timestamp[-1]), **prices}


def get_orderbook(caller: Caller, market: str | None = None, levels: int = 10) -> dict[str, Any]:
    """Give the venue's levels of bids and asks. With no venue, give only a best bid and ask, which may be modelled."""
    name, store = caller.market(market), caller.store
    within("levels", levels, 1, LEVELS)
    if has_venues(store, [name]) and (source := sources(store, caller.context.config.floor).get(name)):
        from forven_core.exchanges.order_book import fetch_book

        return fetch_book(name, source, levels).model_dump() | {"modelled": False}
    return _best_prices(caller, name)


def _best_prices(caller: Caller, market: str) -> dict[str, Any]:
    """The venue's if a feed has sent them, else the last close less and plus slippage."""
    name = caller.market(market)
    if quote := caller.executor.quote(name):
        return {"market": name, "bid": quote[0], "ask": quote[1], "modelled": False}
    close, slippage = get_feed_snapshot(caller, name)["close"], caller.context.config.costs.slippage_bps / 1e4
    return {"market": name, "bid": close * (1 - slippage), "ask": close * (1 + slippage), "modelled": True}


def get_volatility_surface(caller: Caller, chain: str) -> dict[str, Any]:
    """Give an option chain's latest implied volatility by expiry, with its level, skew and term slope."""
    from forven_core.options.surface import surface

    found = surface(chain, caller.store.chains.load(chain), int(caller.store.clock.now()))
    return found.model_dump(mode="json", exclude={"smiles": {"__all__": {"strikes", "volatilities"}}})


def kelly_sizing(
    caller: Caller, probability: float | None = None, price: float | None = None, odds: float | None = None
) -> dict[str, Any]:
    """Give the Kelly fraction of a bet (probability, with price or odds) or else of this agent's rule."""
    if (probability, price, odds) == (None, None, None):
        return analytics.kelly_sizing(returns=_run(caller, None).daily_returns)._asdict()
    return analytics.kelly_sizing(probability=probability, price=price, odds=odds)._asdict()


def check_parity(caller: Caller, first: str, second: str, complementary: bool = False) -> dict[str, Any]:
    """Check two markets of one asset, or complementary yes and no shares, for a riskless profit after fees."""
    one, other = (
        (book["bid"], book["ask"]) for book in (_best_prices(caller, name) for name in (first, second))
    )
    return analytics.check_parity(one, other, caller.context.config.costs.fee_bps, complementary)._asdict()


def compute_hurst_exponent(caller: Caller, market: str | None = None) -> dict[str, Any]:
    """Give the Hurst exponent of the latest open bars: above 0.5 they persist, and below it they revert."""
    closes = caller.open(caller.market(market)).bars.close[-_HURST_BARS:]
    return {"hurst": analytics.compute_hurst_exponent(closes), "bars": len(closes)}


def build_signals(caller: Caller, expressions: list[str], market: str | None = None) -> list[dict[str, Any]]:
    """Measure how each expression of the strategy language correlates with the next bar's return, on open bars."""
    if not 1 <= len(expressions) <= MAX_SIGNALS:
        raise ForvenError(f"There are {len(expressions)} expressions. Give 1 to {MAX_SIGNALS}.")
    backtester = caller.backtester(market)
    moves = np.diff(np.log(np.maximum(backtester.market.bars.close, 1e-9)))
    signals = []
    for expression in expressions:
        values = backtester.values(expression)[:-1]
        pair = np.array([values, moves])[:, np.isfinite(values)]
        varies = pair.shape[1] > 2 and pair.std(axis=1).all()
        correlation = float(np.corrcoef(pair)[0, 1]) if varies else None
        signals.append({"expression": expression, "bars": pair.shape[1], "correlation": correlation})
    return signals


def backtest(caller: Caller, market: str | None = None) -> dict[str, Any]:
    """Backtest this agent's rule on the open bars of a market, or else of its own markets in one account."""
    result = _run(caller, market)
    outcomes = [trade.net_return for trade in result.trades]
    return {
        "market": result.market,
        **{
            name: getattr(result, name) for name in ("total_return", "sharpe", "skill_sharpe", "max_drawdown")
        },
        "trades": len(outcomes),
        "win_rate": float(np.mean(np.array(outcomes) > 0)) if outcomes else None,
        "edge": float(np.mean(outcomes)) if outcomes else None,
    }


def bootstrap_sharpe_tool(caller: Caller, market: str | None = None) -> dict[str, Any]:
    """Give a 95% interval for the Sharpe ratio of this agent's rule on a market's open bars."""
    result = _run(caller, market)
    return analytics.bootstrap_sharpe(result.daily_returns, result.days_per_year)._asdict()


def simulate_portfolio(caller: Caller, weights: dict[str, float] | None = None) -> dict[str, Any]:
    """Run this agent's rule on several markets' open bars at these weights; by default its own, in one account."""
    parts = {name: [name] for name in weights} if weights else {"all": caller.agent.markets}
    runs = {part: _run(caller, *markets) for part, markets in parts.items()}
    shared = reduce(np.intersect1d, (run.days for run in runs.values()))
    returns = {part: run.daily_returns[np.isin(run.days, shared)] for part, run in runs.items()}
    year = max(run.days_per_year for run in runs.values())
    portfolio = analytics.simulate_portfolio(returns, weights or None, year)._asdict()
    return portfolio | {"equity": portfolio["equity"][::30], "equity_every_days": 30}


def tune_parameters(caller: Caller) -> dict[str, Any]:
    """Refit this agent's numbers on the bars since its birth. A better set is stored as a new, uncertified version."""
    agent, store, config = caller.agent, caller.store, caller.context.config
    if store.control.mode(config.initial_mode) is AutonomyMode.Observe:
        raise ForvenError("The mode is observe, so nothing is tuned. Set it to semi or auto.")
    strategy, costs = caller.context.rule(agent)
    caller.context.roster.update(agent.id, tuned=agent.summary.until)
    markets = caller.members(agent.markets)
    if History.years_from(markets, agent.born) * 365 < MIN_TUNING_DAYS:
        raise ForvenError(
            f"Agent {agent.id} has under {MIN_TUNING_DAYS} days of bars of its own. Wait for more."
        )
    recent = [
        replace(each, bars=each.bars[max(each.bars.count_before(agent.born) - _WARM_UP_BARS, 0) :])
        for each in markets
    ]
    history = History(recent, costs, agent.born)
    variants = ParameterSpace(strategy, history).variants(_VARIANTS, REFIT_SPAN)
    returns = history.skill_returns(variants)
    best, ratios = refit(returns), sharpe(returns, history.days_per_year)
    answer: dict[str, Any] = {
        "strategy_id": None,
        "skill_sharpe_before": float(ratios[0]),
        "skill_sharpe": float(ratios[best]),
    }
    if ratios[best] > max(ratios[0], 0):
        answer["strategy_id"] = store.strategies.add(
            variants[best].source,
            variants[best].version,
            agent.markets,
            costs,
            origin="tuning",
            seen_until=max(int(each.bars.timestamp[-1]) for each in markets),
            parent_id=agent.strategy_id,
            metrics={"skill_sharpe": answer["skill_sharpe"]},
        ).id
    return answer


def _run(caller: Caller, *markets: str | None) -> Backtest:
    """With no market named, on all of the agent's own."""
    names = [name for name in markets if name is not None] or caller.agent.markets
    return caller.history(names).run(caller.context.rule(caller.agent).strategy)


def run_deflated_sharpe(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule kept a significant Sharpe ratio after allowing for every look taken."""
    return _stored_gate(caller, "deflated_sharpe")


def run_walk_forward(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule held up when refitted and then traded on later bars."""
    return _stored_gate(caller, "walk_forward")


def run_cpcv_pbo(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule was unlikely to be overfitted, by purged cross-validation."""
    return _stored_gate(caller, "cpcv_pbo")


def run_bootstrap_robustness(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule survived resampling, mistiming and stress."""
    return _stored_gate(caller, "bootstrap_robustness")


def run_structural_validation(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule has a hypothesis, profits in several regimes, and has room for its capital."""
    return _stored_gate(caller, "structural_validation")


def _stored_gate(caller: Caller, gate: str) -> dict[str, Any]:
    """What the gauntlet stored. It never spends a look."""
    strategy_id = rule_id(caller.agent)
    result = gate_results(caller.store, strategy_id)[gate]
    advice = f"A person can run `forven gauntlet {strategy_id}`." if result.status == "missing" else None
    return result.model_dump() | {"next": advice}
