"""Finds a short condition that is true on the bars where the operator acted.

Decision trees propose clauses, one for the path to each node. Those that raise the F1 score by more than
their length costs are kept, as in sequential covering (Fürnkranz 1999, "Separate-and-conquer rule learning").
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import ceil, floor, log10
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from forven_core.markets.bars import Ints
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import number_text

# What an operator may have been watching, as expressions of the strategy language.
# The round numbers that people choose, and the hours in days and a week.
_WINDOWS = (5, 10, 14, 20, 24, 30, 48, 50, 72, 100, 168, 200)
_AVERAGED = (5, 10, 20, 50, 100, 200)
_PAIRS = [*combinations(_AVERAGED, 2), (9, 21), (12, 26), (10, 30), (12, 48), (24, 168)]
_LINES = [(f"{mean}(close, {a})", f"{mean}(close, {b})") for mean in ("sma", "ema") for a, b in _PAIRS]
Flags = NDArray[np.bool_]

_MAX_CLAUSES = 3
_MAX_TERMS = 4
_TREE_ROWS = 3000  # of each class; the clauses are then scored on every row
_LEAST_CASES = 3
_LINES += [("close", f"{mean}(close, {n})") for mean in ("sma", "ema") for n in _AVERAGED[2:]]
_LINES += [("macd(close)", "macd_signal(close)")]

_COUNTS = ("hour", "weekday", *(f"sum(close > open, {n})" for n in (3, 5, 10)))
_NUMBERS = (
    *_COUNTS,
    *(f"zscore(close, {n})" for n in _WINDOWS),
    *(f"roc(close, {n})" for n in (1, 2, 3, 4, 6, 12, *_WINDOWS)),
    *(f"rsi(close, {n})" for n in (2, 3, 5, 7, 10, 14, 21, 30)),
    *(f"volume / sma(volume, {n})" for n in (10, 20, 24, 50, 100, 168)),
    "stochastic(14)",
    "adx(14)",
    "atr(14) / close",
    "atr(14) / atr(100)",
)
_BELOW = {f"{a} > {b}": f"{a} < {b}" for a, b in _LINES}
_CONDITIONS = (
    *_BELOW,
    *(f"crosses_{way}({a}, {b})" for a, b in _LINES for way in ("above", "below")),
    *(f"close > lag(highest({price}, {n}), 1)" for n in _WINDOWS for price in ("high", "close")),
    *(f"close < lag(lowest({price}, {n}), 1)" for n in _WINDOWS for price in ("low", "close")),
)
EXPRESSIONS = (*_NUMBERS, *_CONDITIONS)


def negated(condition: str) -> str:
    return _BELOW.get(condition, f"not {condition}")


def is_count(feature: int) -> bool:
    return feature < len(_COUNTS)


def is_condition(feature: int) -> bool:
    return feature >= len(_NUMBERS)


@dataclass(frozen=True, eq=False)
class Features:
    """`values` is shaped (expression, bar), from bar number `start`, and is NaN where unknown."""

    values: NDArray[np.float32]
    start: int

    @classmethod
    def of(cls, backtester: Backtester, start: int, stop: int) -> Self:
        values = np.empty((len(EXPRESSIONS), stop - start), np.float32)
        for row, expression in zip(values, EXPRESSIONS, strict=True):
            row[:] = backtester.values(expression)[start:stop]
        values[np.isinf(values)] = np.nan
        return cls(values, start)

    def at(self, bars: Ints) -> NDArray[np.float32]:
        return self.values.take(bars - self.start, axis=1)


class _Term(NamedTuple):
    feature: int
    above: bool
    level: float

    def __str__(self) -> str:
        expression = EXPRESSIONS[self.feature]
        if is_condition(self.feature):
            return expression if self.above else negated(expression)
        if is_count(self.feature):
            return (
                f"{expression} >= {ceil(self.level)}"
                if self.above
                else f"{expression} <= {floor(self.level)}"
            )
        return f"{expression} {'>' if self.above else '<'} {number_text(self.level)}"


_Clause = tuple[_Term, ...]


class Condition(NamedTuple):
    text: str
    f1: float


def learn_condition(values: NDArray[np.float32], acted: Flags) -> Condition | None:
    """`values` is shaped (expression, case). None if no clause is worth its length."""
    if acted.sum() < _LEAST_CASES or acted.all():
        return None
    cases = _Cases(values, acted, np.zeros_like(acted))
    clauses: list[_Clause] = []
    while len(clauses) < _MAX_CLAUSES and (acted & ~cases.covered).sum() >= _LEAST_CASES:
        proposed = sorted(dict.fromkeys(cases.proposals()), key=cases.worth, reverse=True)[:6]
        best = max(map(cases.polished, proposed), key=cases.worth, default=None)
        if best is None or cases.worth(best) <= cases.f1(cases.covered):
            break
        clauses.append(best)
        cases = _Cases(values, acted, cases.covered | cases.holds(best))
    if not clauses:
        return None
    texts = [" and ".join(map(str, clause)) for clause in clauses]
    text = texts[0] if len(texts) == 1 else " or ".join(f"({each})" for each in texts)
    return Condition(text, cases.f1(cases.covered))


@dataclass(frozen=True, eq=False)
class _Cases:
    values: NDArray[np.float32]
    acted: Flags
    covered: Flags  # by the clauses already kept

    def holds(self, clause: _Clause) -> Flags:
        true = np.ones_like(self.acted)
        for feature, above, level in clause:
            true &= self.values[feature] > level if above else self.values[feature] < level
        return true

    def f1(self, true: Flags) -> float:
        hits, claims, acts = map(np.count_nonzero, (true & self.acted, true, self.acted))
        return float(2 * hits / (claims + acts))

    def worth(self, clause: _Clause) -> float:
        """A term must explain more than the case or two that some feature always fits by chance."""
        cost = 0.01 + 1 / int(np.count_nonzero(self.acted))
        return self.f1(self.covered | self.holds(clause)) - cost * len(clause)

    def proposals(self) -> Iterator[_Clause]:
        from sklearn.tree import DecisionTreeClassifier

        rng = np.random.default_rng(0)
        acts, rests = (
            rng.permutation(np.flatnonzero(flags & ~self.covered))[:_TREE_ROWS]
            for flags in (self.acted, ~self.acted)
        )
        rows = np.concatenate([acts, rests])
        table = self.values[:, rows].T
        # Even weights find what all the acts share, and the lighter ones find where acts are densest.
        for weight in (max(len(rests) / len(acts), 1.0), 1.0):
            tree = DecisionTreeClassifier(
                criterion="entropy",
                max_depth=_MAX_TERMS,
                min_samples_leaf=_LEAST_CASES,
                class_weight={0: 1.0, 1: weight},
                random_state=0,
            )
            yield from _paths(tree.fit(np.nan_to_num(table), self.acted[rows].astype(int)).tree_, 0, ())

    def polished(self, clause: _Clause) -> _Clause:
        """With round levels, and without the terms that do not pay their way."""
        for at in range(len(clause)):
            terms = [self._tightest(clause, at)] if is_count(clause[at].feature) else _rounded(clause[at])
            choices = [(*clause[:at], term, *clause[at + 1 :]) for term in terms]
            # The roundest comes first, and may cost about one case.
            worths = [self.worth(each) for each in choices]
            enough = max(worths) - 0.5 / np.count_nonzero(self.acted)
            clause = next(each for each, worth in zip(choices, worths, strict=True) if worth >= enough)
        while len(clause) > 1:
            shorter = max((clause[:at] + clause[at + 1 :] for at in range(len(clause))), key=self.worth)
            if self.worth(shorter) < self.worth(clause):
                break
            clause = shorter
        return clause

    def _tightest(self, clause: _Clause, at: int) -> _Term:
        """The hours spent in a trade are no cases, so a tree's bound may lie anywhere among them."""
        term = clause[at]
        counts = self.values[term.feature, self.acted & self.holds(clause)]
        if not len(counts):
            return term
        return term._replace(level=float(counts.min() - 0.5 if term.above else counts.max() + 0.5))


def _paths(tree: Any, node: int, path: _Clause) -> Iterator[_Clause]:
    if path:
        yield path
    if tree.children_left[node] >= 0:
        feature, level = int(tree.feature[node]), float(tree.threshold[node])
        yield from _paths(tree, tree.children_left[node], (*path, _Term(feature, False, level)))
        yield from _paths(tree, tree.children_right[node], (*path, _Term(feature, True, level)))


def _rounded(term: _Term) -> list[_Term]:
    if is_condition(term.feature) or not term.level:
        return [term]
    first = -floor(log10(abs(term.level)))
    levels = [0.0] + [
        round(term.level + steps * 10.0**-digits, digits)
        for digits in range(first, first + 3)
        for steps in (0, -1, 1, -2, 2)
    ]
    return [term._replace(level=level + 0.0) for level in levels]
