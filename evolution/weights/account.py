"""Runs many weight programs through the universe's account in single precision, which is enough to rank them.

Every simple signal is worked out once, as a table that all islands read. A genome then costs a few passes over tables.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from cpp_ext import _kernel
from evolution.problem import Problem
from evolution.weights.grammar import delayed
from evolution.weights.signals import Timescale, regime_condition
from evolution.weights.wording import TARGET_VOLATILITY
from forven_core.markets.bars import Floats
from forven_core.strategies.backtester import Scores
from forven_core.strategies.blend import current_volatility
from forven_core.strategies.code import input_key, read_input, reads, table_key
from forven_core.strategies.language import compile_expression, parse
from forven_core.strategies.result import returns_of
from forven_core.strategies.skill import basket_skill, sharpe
from forven_core.strategies.universe_tables import UniverseTables
from forven_core.strategies.weights import Marks, WeightSimulator

Table = NDArray[np.float32]  # a row for each bar, and a column for each member

LANES = 16  # members are padded with unlisted ones to a multiple of this
_RISK_SHARE = 1e-3  # so small that no signal ruins the account. Returns are scaled to their target afterwards
_TOGETHER = 3  # signals worked out in one pass, which share their common parts
_WARM_UP_DAYS = 20


class Prices(NamedTuple):
    """All that an account needs but its signals."""

    moves: list[Table]
    costs: Floats
    years: Floats
    day_ends: NDArray[np.bool_]
    basket: Floats  # daily returns of all members at equal risk
    trend: Floats  # and of following each one's trend, by which a genome's style is told


class SignalTables(NamedTuple):
    tables: dict[str, Table]  # each starts with as many rows of 0 as the longest delay
    prices: Prices | None


class ScoredDays(NamedTuple):
    skill: Floats  # shaped (programs, days), at the target volatility
    volatility: Floats  # the current one, of each program's weights as written
    scores: Scores


def tabulate(
    problem: Problem, scale: Timescale, signals: Mapping[str, str], with_prices: bool
) -> SignalTables:
    """`signals` are expressions by name. The prices come with the tables of sizes, "with" and "against"."""
    universe, wanted = UniverseTables(problem.markets), dict(signals)
    if with_prices:
        regime = regime_condition(problem.thesis.regime, scale) if problem.thesis.regime else "1"
        wanted["with"] = f"or_else({_RISK_SHARE} * ({regime}) / risk / members(), 0)"
    named, names = {"risk": compile_expression(scale.risk_expression)}, list(wanted)
    tables: dict[str, Table] = {}
    for first in range(0, len(names), _TOGETHER):
        some = names[first : first + _TOGETHER]
        values = universe.values([compile_expression(wanted[name], named) for name in some])
        tables.update(zip(some, (_padded(each, max(scale.delays)) for each in values), strict=True))
    if not with_prices:
        return SignalTables(tables, None)

    simulator, panel = WeightSimulator(universe, problem.costs), universe.panel
    trend = parse(
        f"risk = {scale.risk_expression}\n"
        f"weight = {_RISK_SHARE} * clip(zscore(close, {scale.risk}), -2, 2) / risk / members()"
    )
    prices = Prices(
        list(map(_padded, universe.moves)),
        _padded(universe.costs_of(problem.ranked_markets, problem.costs)).ravel().astype(np.float64),
        panel.years,
        panel.day_ends(),
        simulator.basket[1],
        simulator.days([trend], cost_factor=0)[1].returns[0],
    )
    return SignalTables(tables | {"against": -tables["with"]}, prices)


class Account:
    def __init__(self, members: int, days_per_year: float, delays: Sequence[int]) -> None:
        self._members, self._days_per_year, self._delays = members, days_per_year, delays
        self._tables: dict[float, tuple[int, Table]] = {}  # by input key, each with its table key

    def adopt(self, part: SignalTables) -> None:
        for (name, table), delay in product(part.tables.items(), (0, *self._delays)):
            label = delayed(name, delay) if delay else name
            rows = slice(max(self._delays) - delay, len(table) - delay)
            self._tables[input_key(label)] = table_key(read_input(label)), table[rows]
        if part.prices:
            self._prices = part.prices

    def run(self, programs: Sequence[bytes], cost_factor: float = 1.0) -> ScoredDays:
        prices = self._prices
        groups = np.zeros(prices.moves[0].shape[1], np.int32)
        given = dict(self._tables[key] for key in reads(b"".join(programs)))
        portfolio = _kernel.SinglePrecisionPortfolio(
            programs, list(given), groups, cost_factor * prices.costs, False
        )
        tables = list(given.values())
        marks = Marks(*portfolio.advance(prices.moves, prices.years, prices.day_ends, tables, True)[0])
        written = returns_of(marks.equity)
        scale = self._scale(written)
        returns = written * scale
        skill = self._skill(returns)
        costs = np.where(skill != 0, marks.costs * scale, 0)  # of the days whose skill is known
        return ScoredDays(skill, current_volatility(written), self._scores(marks, returns, skill, costs))

    def _scale(self, returns: Floats) -> Floats:
        """What `target_volatility` does, nearly, at far less cost: from the days in the market before each."""
        window = round(self._days_per_year / 2)
        squares, days = np.zeros((2, *returns.shape))
        np.cumsum(np.square(returns[:, :-1]), axis=1, out=squares[:, 1:])
        np.cumsum(returns[:, :-1] != 0, axis=1, out=days[:, 1:])
        known = days > _WARM_UP_DAYS
        # A few days of the whole past steady it, where the window has few of its own.
        steadying = _WARM_UP_DAYS * squares / np.maximum(days, 1)
        squares[:, window:] -= squares[:, :-window].copy()
        days[:, window:] -= days[:, :-window].copy()
        variance = np.where(known, (squares + steadying) / (days + _WARM_UP_DAYS), np.inf)
        return np.asarray(TARGET_VOLATILITY / np.sqrt(self._days_per_year * variance))

    def _skill(self, returns: Floats) -> Floats:
        """A beta from the past lags an exposure that keeps growing, and in a rising basket the rest would pass for
        skill. So what the remaining beta earned is taken off too."""
        basket = self._prices.basket
        skill = basket_skill(returns, basket, self._days_per_year)
        beta = (skill * (basket - basket.mean())).mean(axis=1) / max(float(basket.var()), 1e-300)
        skill -= np.maximum(beta * basket.mean(), 0)[:, None]
        return skill

    def _scores(self, marks: Marks, returns: Floats, skill: Floats, costs: Floats) -> Scores:
        """Trades are counted as the turnover's worth of round trips, and the exposure is the net one."""
        scores, root_year = np.zeros(len(returns), _kernel.SCORE), np.sqrt(self._days_per_year)
        days, trend = returns.shape[1], self._prices.trend
        gross, deviation = np.maximum(marks.gross.sum(axis=1), 1e-300), np.maximum(skill.std(axis=1), 1e-300)
        round_trips = marks.turnover.sum(axis=1) / gross * days / 2
        levels = np.cumsum(returns, axis=1)
        likeness = (returns * trend).mean(axis=1) / deviation / max(float(trend.std()), 1e-300)
        scores["total_return"] = np.where(
            marks.equity[:, -1] > 0, np.expm1(np.minimum(levels[:, -1], 50)), -1
        )
        scores["sharpe"] = sharpe(returns, self._days_per_year)
        scores["skill_sharpe"] = skill.mean(axis=1) / deviation * root_year
        scores["cost_sharpe"] = costs.mean(axis=1) / deviation * root_year
        scores["daily_drawdown"] = -np.expm1((levels - np.maximum.accumulate(levels, axis=1)).min(axis=1))
        scores["time_in_market"] = np.abs(marks.net).sum(axis=1) / gross
        scores["mean_bars_held"] = len(self._prices.years) / np.maximum(round_trips, 1)
        scores["long_share"] = (1 + marks.net.sum(axis=1) / gross) / 2
        scores["trend_share"] = (1 + np.clip(likeness, -1, 1)) / 2
        traded_days = np.count_nonzero(returns, axis=1)
        scores["trades"] = np.minimum(round_trips * self._members, traded_days)
        scores["behaviour"] = [xxh3_64_intdigest(each.tobytes()) for each in marks.equity]
        return scores


def _padded(values: Floats, first_row: int = 0) -> Table:
    table = np.zeros((first_row + len(values), -(-values.shape[1] // LANES) * LANES), np.float32)
    table[first_row:, : values.shape[1]] = values
    return table
