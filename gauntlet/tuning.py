"""A strategy's tunable numbers, and copies of it with those numbers moved."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from forven_core.errors import StrategyError
from forven_core.markets.bars import Floats
from forven_core.strategies.language import Strategy, statements
from gauntlet.history import History
from gauntlet.statistics import sharpe

REFIT_SPAN = 0.25
MAX_PARAMETERS = 24
_CALENDAR = {"hour", "weekday"}
_MAX_TRADE_RATIO = 5


class Parameter(NamedTuple):
    node: ast.expr
    value: float
    whole: bool
    reach: float  # the share of a span that it may move

    def at(self, shift: float) -> float:
        moved = self.value * (1 + shift * self.reach)
        return max(1, round(moved)) if self.whole else float(f"{moved:.{3 if self.reach == 1 else 5}g}")


class ParameterSpace:
    """The strategy's parameters or, if it names none, the numbers written into its rules.

    Hours and weekdays are labels, and stay as they are. A number such as 0.98 in `0.98 * sma(close, 50)`
    cannot move by a quarter and leave the same kind of rule, so its reach shrinks until the count of trades
    stays within a factor of five.
    """

    def __init__(self, strategy: Strategy, history: History) -> None:
        self._strategy = strategy
        trades = history.trades([strategy])[0]
        self.all = [self._fitted(node, history, trades) for node in list(_numbers(strategy))[:MAX_PARAMETERS]]

    def variants(self, count: int, span: float) -> list[Strategy]:
        """The strategy itself, then distinct copies spread evenly within `span` of each number."""
        rng = np.random.default_rng(0)
        # A Latin hypercube: each parameter visits every part of its range.
        shifts = rng.permuted(np.tile(np.linspace(-span, span, count), (len(self.all), 1)), axis=1).T
        points = {
            tuple(parameter.at(shift) for parameter, shift in zip(self.all, row, strict=True)): None
            for row in shifts
        }
        points.pop(tuple(parameter.value for parameter in self.all), None)
        found = [self._strategy]
        for point in points:
            with suppress(StrategyError):  # such as a window past its limit
                found.append(
                    self._with(
                        {parameter.node: value for parameter, value in zip(self.all, point, strict=True)}
                    )
                )
        return found

    def _with(self, values: dict[ast.expr, float]) -> Strategy:
        return self._strategy.with_numbers(
            {node: new for node, new in values.items() if new != ast.literal_eval(node)}
        )

    def _fitted(self, node: ast.expr, history: History, trades: int) -> Parameter:
        value = ast.literal_eval(node)
        parameter = Parameter(node, value, self._must_be_whole(node, value), 1.0)
        for _ in range(0 if parameter.whole else 6):
            with suppress(StrategyError):
                ends = history.trades(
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


def _numbers(strategy: Strategy) -> Iterator[ast.expr]:
    lines = [line for line in statements(strategy.tree) if isinstance(line, ast.Assign)]
    labels = {
        id(node) if isinstance(node, ast.Constant) else node.id
        for test in ast.walk(strategy.tree)
        if isinstance(test, ast.Compare)
        and _CALENDAR & {each.id for each in ast.walk(test) if isinstance(each, ast.Name)}
        for node in ast.walk(test)
        if isinstance(node, ast.Constant | ast.Name)
    }
    named = {ast.unparse(line.targets[0]): line.value for line in lines}
    if tunable := [
        named[name] for name, value in strategy.parameters.items() if value and name not in labels
    ]:
        yield from tunable
        return
    for name, value in named.items():
        for node in () if name in labels or name == "size" else ast.walk(value):
            match node:
                case ast.Constant(int(number) | float(number)) if (
                    number not in (0, 1) and id(node) not in labels
                ):
                    yield node
