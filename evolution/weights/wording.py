"""Writes genomes out as one strategy, with a name for each term and a sentence on what it does."""

import ast
import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import prod

from evolution.population import Genome
from evolution.problem import Problem
from evolution.weights.grammar import BUFFER, SIGNAL_AT, lead
from evolution.weights.signals import Timescale, regime_condition
from forven_core.markets.instrument import Instrument
from forven_core.strategies.language import number_text

TARGET_VOLATILITY = 0.1
_MAX_LEVERAGE, _MAX_FUTURES_LEVERAGE = 4, 10  # futures on short bonds hardly move
_SIGN_CUT_OFF = {"min": 1, "max": -1}  # by an operator's outermost function


def source(genomes: Sequence[Genome], weights: Sequence[float], problem: Problem, scale: Timescale) -> str:
    """In the language's standard layout. A blend's only parameters are its terms' weights."""
    used: Counter[str] = Counter()
    sentences, parameters, terms, parts = [], [], [], []
    for genome, weight in zip(genomes, weights, strict=True):
        against, smoothing, signal = genome[1].name == "against", genome[2], lead(genome).signal
        assert signal is not None
        used[stem := signal.names[against]] += 1
        name = stem if used[stem] == 1 else f"{stem}_{used[stem]}"
        expression, words, signs = _signal(genome, SIGNAL_AT)
        terms.append(f"{name} = {'-' * against}({smoothing.template.format(expression)})")
        parameters.append(f"{name}_weight = {number_text(float(f'{weight:.2g}'))}")
        parts.append(f"{name}_weight * {name}")
        verbs, levels = (
            {1: "sells", -1: "buys"} if against else {1: "buys", -1: "sells"},
            {1: "high", -1: "low"},
        )
        first = max(signs, default=1)
        other = f"{verbs[-1]} it when that is low" if len(signs) > 1 else f"never {verbs[-first]}"
        smoothed = f", smoothed over {smoothing.bars} {scale.unit}s" if smoothing.bars > 1 else ""
        sentences.append(
            f"`{name}` {verbs[first]} a member when {words} is {levels[first]}, and {other}{smoothed}."
        )

    total = " + ".join(parts)
    if len(genomes) == 1:
        parameters, total = [], name
    closing = (
        "Each position is divided by its member's volatility, "
        f"and the account aims at {TARGET_VOLATILITY:.0%} volatility a year."
    )
    if regime := problem.thesis.regime:
        total = f"({total}) * ({regime_condition(regime, scale)})"
        closing = f"A member is held only while its market is {regime}. {closing}"
    opening = [f"A blend of {len(genomes)} terms, netted in one account."] if parameters else []
    hypothesis = "\n".join(
        textwrap.fill(each, 96, break_on_hyphens=False) for each in (*opening, *sentences, closing)
    )
    futures = all(market.instrument is Instrument.FUTURE for market in problem.markets)
    lines = [
        repr(hypothesis),
        *parameters,
        f"risk = {scale.risk_expression}",
        *terms,
        f"weight = ({total}) / risk / members()",
        f"buffer = {BUFFER}",
        f"target_volatility = {TARGET_VOLATILITY}",
        f"max_leverage = {_MAX_FUTURES_LEVERAGE if futures else _MAX_LEVERAGE}",
    ]
    return ast.unparse(ast.parse("\n".join(lines))) + "\n"


def _signal(genome: Genome, at: int) -> tuple[str, str, set[int]]:
    """The subtree at `at`, as an expression and in words, and the signs that it can have."""
    gene = genome[at]
    if gene.signal:
        return gene.signal.expression, gene.signal.words, {-1, 1}
    children = [at + 1] if gene.arity == 1 else [at + 1, genome.searchSubtree(at + 1).stop]
    texts, words, signs = zip(*(_signal(genome, child) for child in children), strict=True)
    own = set(map(prod, product(*signs))) if gene.family == "times" else signs[0]
    own -= {_SIGN_CUT_OFF.get(gene.template.partition("(")[0], 0)}
    return gene.template.format(*(f"({each})" for each in texts)), gene.words.format(*words), own
