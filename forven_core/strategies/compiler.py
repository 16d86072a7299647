"""Turns one expression's syntax tree into kernel instructions. Whatever has no case here is refused."""

import ast
import inspect
import math
from collections.abc import Callable, Mapping
from functools import cache, reduce

import xxhash

from cpp_ext import _kernel
from forven_core.errors import DataError, StrategyError, did_you_mean
from forven_core.markets.timeframe import timeframe_label, timeframe_seconds
from forven_core.strategies.code import (
    Code,
    Input,
    apply,
    compares_members,
    constant,
    longest_window,
    read_input,
    read_outside,
)
from forven_core.strategies.functions import COLUMNS, CROSS_FUNCTIONS, FUNCTIONS, INPUTS, OUTSIDE_FUNCTIONS
from forven_core.strategies.syntax import MAX_NAME_LENGTH, quoted, read_expression, refusal

_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
}
TOO_LARGE = "is too large once names and functions are written out. Simplify it."
NAMED_INPUTS = {name: read_input(name) for name in INPUTS} | {"funding": read_outside(Input("funding"))}
EVERYONE = constant(1.0, is_condition=True)
_FUNCTIONS = FUNCTIONS | CROSS_FUNCTIONS
_CALLABLE = _FUNCTIONS | OUTSIDE_FUNCTIONS


class Compiler:
    """`names` are what the expression may read besides the inputs.

    `eligible` marks the members that the `cross_` functions compare. Inside a function's formula, `call` is the
    user's call, which is where errors point.
    """

    def __init__(
        self, names: Mapping[str, Code], eligible: Code = EVERYONE, call: ast.Call | None = None
    ) -> None:
        self._names = names
        self._eligible = eligible
        self._call = call

    def compile(self, node: ast.expr) -> Code:
        code = self._dispatch(node)
        if code.length > _kernel.MAX_INSTRUCTIONS or code.depth > _kernel.MAX_DEPTH:
            raise self._refuse(node, TOO_LARGE)
        if code.constant is not None and not math.isfinite(code.constant):
            raise self._refuse(node, "is not a finite number.")
        return code

    def condition(self, node: ast.expr) -> Code:
        code = self.compile(node)
        if not code.is_condition:
            raise self._refuse(node, "gives a number where a condition is needed. Compare it, as in 'x > 0'.")
        return code

    def name(self, node: ast.expr) -> str:
        """Of a market or a series."""
        match node:
            case ast.Constant(str(text)) if text.isprintable() and 0 < len(text) <= MAX_NAME_LENGTH:
                return text
        raise self._refuse(node, 'is not a name in quotes, such as "ETH".')

    def _refuse(self, node: ast.expr, message: str) -> StrategyError:
        shown = self._call or node
        return refusal(shown, f"{quoted(shown)} {message}")

    def _dispatch(self, node: ast.expr) -> Code:
        match node:
            case ast.Constant(bool(value)):
                return constant(float(value), is_condition=True)
            case ast.Constant(int(value) | float(value)):
                return constant(float(value))
            case ast.Name(name):
                if code := self._names.get(name) or NAMED_INPUTS.get(name):
                    return code
                if name in _CALLABLE:
                    raise self._refuse(node, f"is a function. Call it as {_CALLABLE[name].signature}.")
                hint = did_you_mean(name, [*self._names, *NAMED_INPUTS])
                raise self._refuse(node, f"is not an input, or a name set on an earlier line.{hint}")
            case ast.UnaryOp(ast.Not(), operand):
                return apply("not", self.condition(operand), is_condition=True)
            case ast.UnaryOp(ast.USub(), operand):
                return apply("subtract", constant(0.0), self.compile(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.compile(operand)
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return apply(_ARITHMETIC[type(operator)], self.compile(left), self.compile(right))
            case ast.BoolOp(operator, values):
                joint = "and" if isinstance(operator, ast.And) else "or"
                return _joined(joint, self._all(node, values, self.condition))
            case ast.Compare(first, operators, others):
                sides = self._all(node, [first, *others], self.compile)
                links = [self._compare(node, each, *sides[i : i + 2]) for i, each in enumerate(operators)]
                return _joined("and", links)
            case ast.IfExp(test, body, otherwise):
                yes, no = self.compile(body), self.compile(otherwise)
                both = yes.is_condition and no.is_condition
                return apply("where", self.condition(test), yes, no, is_condition=both)
            case ast.Call(ast.Name(name)) if name in OUTSIDE_FUNCTIONS:
                return self._call_outside(node, name)
            case ast.Call(ast.Name(name)):
                return self._call_function(node, name)
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(op=ast.Invert()):
                raise self._refuse(node, "uses a bitwise operator. Write 'and', 'or' or 'not'.")
            case ast.Subscript():
                raise self._refuse(node, "is indexing. For an earlier bar, write lag(x, n).")
        raise self._refuse(node, "is not part of the strategy language.")

    def _all(self, node: ast.expr, operands: list[ast.expr], build: Callable[[ast.expr], Code]) -> list[Code]:
        """Gives up as soon as the operands are too large together, before more of them are built."""
        codes, length = [], 0
        for operand in operands:
            codes.append(build(operand))
            if (length := length + codes[-1].length) > _kernel.MAX_INSTRUCTIONS:
                raise self._refuse(node, TOO_LARGE)
        return codes

    def _compare(self, node: ast.expr, operator: ast.cmpop, left: Code, right: Code) -> Code:
        if isinstance(operator, ast.Gt | ast.GtE):
            left, right = right, left
        match operator:
            case ast.Lt() | ast.Gt():
                return apply("less", left, right, is_condition=True)
            case ast.LtE() | ast.GtE():
                return apply("less_equal", left, right, is_condition=True)
            case ast.Eq():
                return apply("equal", left, right, is_condition=True)
            case ast.NotEq():
                return apply("not", apply("equal", left, right), is_condition=True)
        raise self._refuse(node, "uses 'in' or 'is'. Compare with <, <=, >, >=, == or !=.")

    def _call_function(self, node: ast.Call, name: str) -> Code:
        if name.lower() in ("and", "or", "not"):
            raise refusal(node, f"'{name}' needs lower case. Write 'and', 'or' or 'not'.")
        if name not in _FUNCTIONS:
            raise refusal(node, f"there is no function '{name}'.{did_you_mean(name, _CALLABLE)}")
        signature, formula = _definition(name)
        codes = self._all(node, [*node.args, *(each.value for each in node.keywords)], self.compile)
        keywords = {
            each.arg or "**": code for each, code in zip(node.keywords, codes[len(node.args) :], strict=True)
        }
        if len(keywords) < len(node.keywords):
            raise self._refuse(node, "gives one argument twice.")
        try:
            bound = signature.bind(*codes[: len(node.args)], **keywords)
        except TypeError:
            raise self._refuse(node, f"does not match {_FUNCTIONS[name].signature}.") from None
        bound.apply_defaults()
        arguments: dict[str, Code] = bound.arguments
        if "condition" in arguments and not arguments["condition"].is_condition:
            raise self._refuse(node, "needs a condition first, such as 'close > open'.")
        if formula:
            return Compiler(arguments, self._eligible, self._call or node).compile(formula)

        inputs = list(arguments.values())
        if "by_group" in arguments:
            if not inputs[1].is_condition or inputs[1].constant is None:
                raise self._refuse(node, "takes by_group=True, or by_group=False.")
            inputs.append(self._eligible)
        window = self._window(node, name, inputs.pop()) if longest_window(name) else 0
        if name == "lag" and not window:
            return inputs[0]
        is_condition = name == "within" or (
            name in ("lag", "or_else") and all(each.is_condition for each in inputs)
        )
        return apply(name, *inputs, window=window, is_condition=is_condition)

    def _call_outside(self, node: ast.Call, function: str) -> Code:
        second = {"other": "column", "higher": "x"}.get(function)
        named_well = all(second and each.arg == second for each in node.keywords) and node.args
        match function, [*node.args, *(each.value for each in node.keywords)] if named_well else []:
            case "other", [name]:
                return read_outside(Input("other", self.name(name), "close"))
            case "other", [name, ast.Constant(str(column)) | ast.Name(column)] if column in COLUMNS:
                return read_outside(Input("other", self.name(name), column))
            case "other", [_, column_node]:
                raise self._refuse(column_node, f"is not a column. Give one of {', '.join(COLUMNS)}.")
            case (("series" | "hours_until" | "hours_since" | "column") as kind, [name]):
                return read_outside(Input(kind, self.name(name)))
            case "pushed", [name, ast.Constant(str(span))]:
                return read_outside(Input("pushed", self.name(name), _timeframe(node, span)))
            case "higher", [ast.Constant(str(timeframe)), inner]:
                return self._higher(node, timeframe, self.compile(inner))
        raise self._refuse(node, f"does not match {OUTSIDE_FUNCTIONS[function].signature}.")

    def _higher(self, node: ast.Call, timeframe: str, inner: Code) -> Code:
        label = _timeframe(node, timeframe)
        if any(each.kind == "pushed" for each in inner.inputs):
            raise self._refuse(node, "reads pushed weights on longer bars. Write pushed() outside it.")
        if any(each.inner for each in inner.inputs):
            raise self._refuse(node, "holds another higher(). Write them side by side.")
        if compares_members(inner.instructions):
            raise self._refuse(
                node, "compares members inside higher(). Write the cross_ function outside it."
            )
        if inner.length == _kernel.MAX_INSTRUCTIONS:  # no room for the instruction that stores it
            raise self._refuse(node, TOO_LARGE)
        digest = xxhash.xxh3_128_hexdigest(inner.instructions)
        return read_outside(Input("higher", label, digest, inner), inner.is_condition)

    def _window(self, node: ast.Call, name: str, code: Code) -> int:
        bars = code.constant
        if bars is None:
            raise self._refuse(node, "needs a fixed number of bars, not one that changes from bar to bar.")
        if bars < 0:
            raise self._refuse(node, f"has {bars:g} bars: a negative lag or window would read the future.")
        shortest, longest = int(name != "lag"), longest_window(name)
        if not (bars.is_integer() and shortest <= bars <= longest):
            raise self._refuse(
                node, f"needs a whole number of bars from {shortest} to {longest:,}, not {bars:g}."
            )
        return int(bars)


def _timeframe(node: ast.Call, text: str) -> str:
    try:
        return timeframe_label(timeframe_seconds(text))
    except DataError as error:
        raise refusal(node, str(error)) from None


def _joined(joint: str, parts: list[Code]) -> Code:
    return reduce(lambda left, right: apply(joint, left, right, is_condition=True), parts)


@cache
def _definition(name: str) -> tuple[inspect.Signature, ast.expr | None]:
    """A table row, read: its signature is written as a call, with defaults as keywords."""
    row = _FUNCTIONS[name]
    call = read_expression(row.signature)
    assert isinstance(call, ast.Call)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(ast.unparse(each), kind) for each in call.args] + [
        inspect.Parameter(str(each.arg), kind, default=Compiler({}).compile(each.value))
        for each in call.keywords
    ]
    return inspect.Signature(parameters), read_expression(row.formula) if row.formula else None
