"""Whether a formula can be negative, judged from its text alone."""

import math

from cpp_ext import _kernel
from forven_core.strategies.code import Code, input_key, operations
from forven_core.strategies.functions import INPUTS

Range = tuple[float, float]

_ANY, _POSITIVE, _UNIT = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)
_FIXED = {
    **dict.fromkeys(("less", "less_equal", "equal", "and", "or", "not", "within", "cross_rank"), _UNIT),
    **dict.fromkeys(("abs", "sqrt", "exp", "variance", "rank", "mean_deviation", "bars_since"), _POSITIVE),
}
_WITHIN_THEIR_INPUT = ("lag", "sma", "ema", "wilder", "highest", "lowest", "cross_mean")
_KEEP_THE_SIGN = ("sum", "cumulative", "cross_sum", "sign", "power")


def can_be_negative(code: Code) -> bool:
    """Where it cannot tell, it says yes."""
    prices = {input_key(name) for name in INPUTS}
    stack: list[Range] = []
    for number, _, value in operations(code.instructions):
        name, count, *_ = _kernel.OPERATIONS[number]
        inputs, stack = stack[len(stack) - count :], stack[: len(stack) - count]
        if name == "constant":
            stack.append((value, value))
        else:
            stack.append(_POSITIVE if name == "input" and value in prices else _range(name, inputs))
    return not stack[-1][0] >= 0


def _range(name: str, inputs: list[Range]) -> Range:
    if name in _FIXED or not inputs:
        return _FIXED.get(name, _ANY)
    first, last = inputs[0], inputs[-1]
    if name in _WITHIN_THEIR_INPUT:
        return first
    if name in ("where", "or_else"):
        return min(inputs[-2][0], last[0]), max(inputs[-2][1], last[1])
    if name in ("min", "max"):
        choose = min if name == "min" else max
        return choose(first[0], last[0]), choose(first[1], last[1])
    if name == "add":
        return first[0] + last[0], first[1] + last[1]
    if name == "subtract":
        return first[0] - last[1], first[1] - last[0]
    if first[0] >= 0 and (name in _KEEP_THE_SIGN or (name in ("multiply", "divide") and last[0] >= 0)):
        return _POSITIVE
    return _ANY
