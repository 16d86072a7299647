"""A strategy's tunable numbers, and copies of it with those numbers moved."""

import ast
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from forven_core.errors import StrategyError
from forven_core.markets.bars import Floats
from forven_core.strategies.blend import current_volatility, fit_blend
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy, parse, statements
from forven_core.strategies.skill import sharpe

REFIT_SPAN = 0.25
_MAX_FITTED = 24  # finding a reach takes backtests, so any further numbers keep the whole span
_CALENDAR = {"hour", "weekday"}
_PLAIN_FUNCTIONS = {"abs", "min", "max", "lag"}
_MAX_TRADE_RATIO = 5
_SMALL_WEIGHT = 1e-3  # at which no term ruins the account
_SIZES, _RISK_LIMITS = ("size", "weight"), ("target_volatility", "max_leverage")


class Parameter(NamedTuple):
    node: ast.expr
    value: float
    whole: bool
    reach: float = 1.0  # the share of a span that it may move

    def at(self, shift: float) -> float:
        moved = self.value * (1 + shift * self.reach)
        return max(1, round(moved)) if self.whole else float(f"{moved:.{3 if self.reach == 1 else 5}g}")


class ParameterSpace:
    """The numbers that a strategy's trades depend on: the parameters that it reads, and those written inline.

    A number such as 0.98 in `0.98 * sma(close, 50)` cannot move by a quarter and leave the same kind of rule,
    so its reach shrinks until its trading stays within a factor of five.
    """

    def __init__(self, strategy: Strategy, history: History) -> None:
        self.strategy = strategy
        named, inline = _numbers(strategy)
        nodes, trades = [*named, *inline], history.turnover([strategy])[0]
        self.all = [self._fitted(node, history, trades) for node in nodes[:_MAX_FITTED]]
        for node in nodes[_MAX_FITTED:]:
            value = ast.literal_eval(node)
            self.all.append(Parameter(node, value, isinstance(value, int) and value > 0))
        self._named = self.all[: len(named)]

    def variants(self, count: int, span: float, every_number: bool = False) -> list[Strategy]:
        """The strategy itself, then distinct copies spread evenly within `span` of each number.

        Tuning changes only the named parameters, if there are any, and leaves a blend's weights as they were
        fitted. A check moves `every_number`.
        """
        if is_blend(self.strategy) and not every_number:
            return [self.strategy]
        moved = self.all if every_number else self._named or self.all
        rng = np.random.default_rng(0)
        # A Latin hypercube: each parameter visits every part of its range.
        shifts = rng.permuted(np.tile(np.linspace(-span, span, count), (len(moved), 1)), axis=1).T
        points = {
            tuple(each.at(shift) for each, shift in zip(moved, row, strict=True)): None for row in shifts
        }
        points.pop(tuple(each.value for each in moved), None)
        found = [self.strategy]
        for point in points:
            with suppress(StrategyError):  # such as a window past its limit
                found.append(self._with({each.node: value for each, value in zip(moved, point, strict=True)}))
        return found

    def _with(self, values: dict[ast.expr, float]) -> Strategy:
        return self.strategy.with_numbers(
            {node: new for node, new in values.items() if new != ast.literal_eval(node)}
        )

    def _fitted(self, node: ast.expr, history: History, trades: float) -> Parameter:
        value = ast.literal_eval(node)
        parameter = Parameter(node, value, self._must_be_whole(node, value))
        for _ in range(0 if parameter.whole else 6):
            with suppress(StrategyError):
                ends = history.turnover(
                    [self._with({node: parameter.at(shift)}) for shift in (-REFIT_SPAN, REFIT_SPAN)]
                )
                if ends.max() <= trades * _MAX_TRADE_RATIO and ends.min() * _MAX_TRADE_RATIO >= trades:
                    break
            parameter = parameter._replace(reach=parameter.reach / 2)
        return parameter

    def _must_be_whole(self, node: ast.expr, value: float) -> bool:
        if value % 1:
            return False
        try:
            self._with({node: value + 0.37})
        except StrategyError:
            return True
        return False


class Refit(NamedTuple):
    strategy: Strategy
    returns: Floats  # of skill, on every day of the history


def refits(parameters: ParameterSpace, history: History, training_days: Sequence[int]) -> list[Refit]:
    """For each count of days, the strategy with its numbers chosen from that many of the history's first.

    Each setting is run once over the whole history. No day's return depends on a later day, so this equals refitting
    as the days arrive.
    """
    if is_blend(parameters.strategy):
        blends = _reweighted(parameters.strategy, history, training_days)
        return list(map(Refit, blends, history.skill_returns(blends)))
    variants = parameters.variants(32, REFIT_SPAN, every_number=True)
    returns = history.skill_returns(variants)
    chosen = (refit(returns[:, :days]) for days in training_days)
    return [Refit(variants[row], returns[row]) for row in chosen]


def is_blend(strategy: Strategy) -> bool:
    """A weight rule whose parameters, two or more, are all its terms' weights, named as in `trend_weight`."""
    weights = [name for name, value in strategy.parameters.items() if name.endswith("_weight") and value > 0]
    return strategy.holds_weights and len(weights) == len(strategy.parameters) > 1


def _reweighted(blend: Strategy, history: History, training_days: Sequence[int]) -> list[Strategy]:
    """Its terms are weighed again as a search weighs them, and the weights keep their sum."""
    names, total = list(blend.parameters), sum(blend.parameters.values())

    def alone(strategy: Strategy, weight: float) -> list[Strategy]:
        return [strategy.with_parameters({name: weight * (name == held) for name in names}) for held in names]

    # A target volatility hides how large each term is as written.
    lines = [line for line in blend.text.splitlines() if not line.startswith("target_volatility =")]
    terms = [*alone(blend, total), *alone(parse("\n".join(lines)), _SMALL_WEIGHT * total)]
    returns, written = np.split(history.skill_returns(terms), 2)
    found = []
    for days in training_days:
        volatility = current_volatility(written[:, :days])
        live = volatility > 0
        weights = np.zeros(len(names)) if live.any() else np.ones(len(names))
        if live.any():
            weights[live] = fit_blend(returns[live, :days], history.days_per_year).weights / volatility[live]
        weights *= total / weights.sum()
        found.append(
            blend.with_parameters(
                {name: float(f"{each:.2g}") for name, each in zip(names, weights, strict=True)}
            )
        )
    return found


def refit(returns: Floats) -> int:
    """Which row of (variants, days) to trade next: the one most like the good variants as a group.

    The single best variant is largely the luckiest. Weighting each by its likelihood, and taking the one
    nearest to their blend, picks the middle of a plateau over a lone peak.
    """
    ratios = sharpe(returns)
    evidence = np.sign(ratios) * ratios**2 * returns.shape[1] / 2
    weights = np.exp(evidence - evidence.max())
    centred = returns - returns.mean(axis=1, keepdims=True)
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    with threadpool_limits(1, "blas"):  # or the count of cores could settle a tie
        return int(np.argmax(units @ (weights @ units)))


def _numbers(strategy: Strategy) -> tuple[list[ast.expr], list[ast.expr]]:
    """The values of the parameters that it reads, and its inline numbers other than 0 and 1."""
    lines = {
        ast.unparse(line.targets[0]): line.value
        for line in statements(strategy.tree)
        if isinstance(line, ast.Assign)
    }
    calendar, neutral = set(_CALENDAR), {*_PLAIN_FUNCTIONS, *strategy.parameters}
    read: set[str] = set()
    inline: list[ast.expr] = []

    def is_calendar(node: ast.AST) -> bool:
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} - neutral
        return bool(names) and names <= calendar

    def visit(node: ast.AST) -> None:
        match node:
            case ast.Compare() if is_calendar(node):  # hours and weekdays are labels
                pass
            case ast.Name(name):
                read.add(name)
            case ast.Constant(int(number) | float(number)) if number not in (0, 1):
                inline.append(node)
            case ast.BinOp(left, ast.Pow(), ast.Constant()):  # a square is a formula, and so is a mean
                visit(left)
            case ast.BinOp(left, ast.Div(), ast.Constant(count)) if count == _terms(left):
                visit(left)
            case _:
                for child in ast.iter_child_nodes(node):
                    visit(child)

    reads = Counter(
        each.id for line in lines.values() for each in ast.walk(line) if isinstance(each, ast.Name)
    )
    factors: set[str] = set()  # names that only multiply a size

    def visit_size(node: ast.expr) -> None:
        """A constant factor changes the risk and not the Sharpe ratio."""
        match node:
            case ast.BinOp(left, ast.Mult() | ast.Div(), right):
                visit_size(left)
                visit_size(right)
            case ast.UnaryOp(ast.USub(), operand):
                visit_size(operand)
            case ast.Name(name) if reads[name] == 1 and name in lines and name not in strategy.slots:
                factors.add(name)
            case ast.Constant():
                pass
            case _:
                visit(node)

    for name, value in lines.items():
        if is_calendar(value):
            calendar.add(name)
    # Backwards, so that each line comes after all that read it.
    for name, value in reversed(lines.items()):
        if (
            name in calendar
            or name in strategy.parameters
            or (name in _RISK_LIMITS and name in strategy.slots)
        ):
            continue
        if name in factors or (name in _SIZES and name in strategy.slots):
            visit_size(value)
        elif name in read or name in strategy.slots:
            visit(value)
    inline.sort(key=lambda node: (node.lineno, node.col_offset))
    return [lines[name] for name, value in strategy.parameters.items() if value and name in read], inline


def _terms(node: ast.expr) -> int:
    return 1 + _terms(node.left) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) else 1
