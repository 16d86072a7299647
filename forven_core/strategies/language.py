"""Strategies: short texts in a subset of Python's syntax, which are read and never executed."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import xxhash

from cpp_ext import _kernel
from forven_core.errors import StrategyError, did_you_mean
from forven_core.markets.pushes import PUSHED
from forven_core.strategies.code import Code, Input, compares_members, names_read, read_outside, store
from forven_core.strategies.compiler import EVERYONE, NAMED_INPUTS, TOO_LARGE, Compiler
from forven_core.strategies.slots import CONDITION_SLOTS, check_slot, check_together, slots_in
from forven_core.strategies.syntax import quoted, read_expression, read_tree, refusal, tidied

MAX_CHARACTERS = 20_000
MAX_NAMED_OPERATIONS = 200_000  # each name holds its value written out, so this bounds memory
MAX_OUTSIDE_INPUTS = 100


@dataclass(frozen=True)
class Strategy:
    source: str
    parameters: Mapping[str, float] = field(compare=False)
    program: bytes = field(compare=False, repr=False)
    tree: ast.Module = field(compare=False, repr=False)
    inputs: frozenset[Input] = field(default=frozenset(), compare=False, repr=False)
    # Each of the simulator's names that it sets, with its value if that is the same on every bar.
    slots: Mapping[str, float | None] = field(default_factory=dict, compare=False, repr=False)
    codes: Mapping[str, Code] = field(default_factory=dict, compare=False, repr=False)  # of the same names

    @cached_property
    def others(self) -> tuple[str, ...]:
        """The other markets that it reads or hedges with."""
        return names_read(self.inputs, "other", "hedge")

    @cached_property
    def hedge(self) -> str | None:
        """The market in which every trade has a second leg."""
        return next(iter(names_read(self.inputs, "hedge")), None)

    @property
    def holds_weights(self) -> bool:
        return "weight" in self.slots

    @cached_property
    def needs_universe(self) -> bool:
        """Whether its signals can be worked out only for all members together."""
        return self.holds_weights or "eligible" in self.slots or compares_members(self.program)

    @property
    def rests_quotes(self) -> bool:
        return "bid" in self.slots or "ask" in self.slots

    @cached_property
    def series(self) -> tuple[str, ...]:
        """The outside series and calendars that it reads, and the series of what is `pushed`."""
        imported = names_read(self.inputs, "series", "hours_until", "hours_since")
        return (*imported, *(PUSHED + name for name in self.pushed))

    @cached_property
    def pushed(self) -> tuple[str, ...]:
        """The outside models whose weights it reads."""
        return names_read(self.inputs, "pushed")

    @cached_property
    def text(self) -> str:
        """The source in one standard layout, without comments."""
        return ast.unparse(self.tree) + "\n"

    @property
    def version(self) -> str:
        """Names the content: layout and comments do not change it, and any edit does."""
        return version_of(self.text)

    @property
    def hypothesis(self) -> str:
        return ast.get_docstring(self.tree) or ""

    def with_parameters(self, values: Mapping[str, float]) -> "Strategy":
        """The same source, comments included, with these parameters set anew."""
        for name in values.keys() - self.parameters.keys():
            raise StrategyError(
                f"The strategy has no parameter '{name}'.{did_you_mean(name, self.parameters)}"
            )
        assigned = dict(map(_assignment, statements(self.tree)))
        return self.with_numbers(
            {assigned[name]: value for name, value in values.items() if value != self.parameters[name]}
        )

    def with_numbers(self, values: Mapping[ast.expr, float]) -> "Strategy":
        """The same source, with each of these nodes of `tree` replaced by a number."""
        return self._rewritten({node: number_text(value) for node, value in values.items()})

    def scaled(self, share: float) -> "Strategy":
        """The same source, trading this share of its size."""
        if not self.holds_weights and "size" not in self.slots:
            return parse(f"{self.source.rstrip()}\nsize = {number_text(share)}\n")
        scale = next(name for name in ("target_volatility", "weight", "size") if name in self.slots)
        lines = dict(map(_assignment, statements(self.tree)))
        return self._rewritten(
            {
                node: number_text(float(f"{share * ast.literal_eval(node):.3g}"))
                if _is_number(node)
                else ast.unparse(ast.BinOp(ast.Constant(share), ast.Mult(), node))
                for node in (lines[name] for name in (scale, "max_leverage") if name in self.slots)
            }
        )

    def _rewritten(self, texts: Mapping[ast.expr, str]) -> "Strategy":
        source = self.source.encode()  # the parser counts columns in bytes
        starts = [0, 0]
        for line in source.split(b"\n"):
            starts.append(starts[-1] + len(line) + 1)
        for node in sorted(texts, key=lambda each: (each.lineno, each.col_offset), reverse=True):
            assert node.end_lineno is not None and node.end_col_offset is not None
            start, end = starts[node.lineno] + node.col_offset, starts[node.end_lineno] + node.end_col_offset
            source = source[:start] + texts[node].encode() + source[end:]
        return parse(source.decode())


def version_of(text: str) -> str:
    """The version of a strategy whose text is already in the standard layout."""
    return xxhash.xxh3_128_hexdigest(text.encode())


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def parse(text: str) -> Strategy:
    """Read and compile a strategy, or raise StrategyError naming the line at fault."""
    _check_length(text)
    source = tidied(text)
    strategy = _compiled(source, read_tree(source), None)
    if "eligible" in strategy.slots and compares_members(strategy.program):
        # It holds for the lines above it too. Within its own line, all listed members are compared.
        return _compiled(source, strategy.tree, strategy.codes["eligible"])
    return strategy


def _compiled(source: str, tree: ast.Module, eligible: Code | None) -> Strategy:
    read = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    names: dict[str, Code] = {}
    parameters: dict[str, float] = {}
    slot_lines: dict[str, ast.stmt] = {}
    compiler = Compiler(names, eligible or EVERYONE)
    assigned = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    meant = slots_in(assigned, read)
    hedge, named_operations = None, 0
    for statement in statements(tree):
        name, value = _assignment(statement)
        if name in names or name in NAMED_INPUTS:
            taken = "is set twice" if name in names else "is an input, and cannot be set"
            raise refusal(statement, f"'{name}' {taken}. Use another name.")
        if name == "hedge":
            hedge = compiler.name(value)
            names[name] = read_outside(Input("other", hedge, "close"))
        elif name == "eligible" and eligible:
            names[name] = eligible
        else:
            is_condition = name in CONDITION_SLOTS and name in meant
            names[name] = compiler.condition(value) if is_condition else compiler.compile(value)
        if (named_operations := named_operations + names[name].length) > MAX_NAMED_OPERATIONS:
            raise refusal(statement, f"the strategy {TOO_LARGE}")
        if name in meant:
            check_slot(statement, name, names[name])
            slot_lines[name] = statement
            continue
        if _is_number(value):
            parameters[name] = ast.literal_eval(value)
        # Left alone, a misspelt stop or exit would be a strategy without one.
        if name not in read and ((hint := did_you_mean(name, _kernel.SLOTS)) or name not in parameters):
            raise refusal(statement, f"'{name}' is never used.{hint or ' Use it or remove it.'}")

    check_together(slot_lines)
    if hedge:  # later lines read its close, and the slot names the leg
        names["hedge"] = read_outside(Input("hedge", hedge))
    slots = {slot: names[slot] for slot in _kernel.SLOTS if slot in slot_lines}
    inputs = frozenset(each for code in slots.values() for each in code.inputs)
    if "weight" not in slots and names_read(inputs, "pushed"):
        raise StrategyError(
            "Only a strategy that sets weight can read pushed(). Set it, in place of entries."
        )
    inner = [each.inner for each in inputs if each.inner]
    if sum(code.length + 1 for code in (*slots.values(), *inner)) > _kernel.MAX_INSTRUCTIONS:
        raise StrategyError(f"The strategy {TOO_LARGE}")
    if len(inputs.union(*(code.inputs for code in inner))) > MAX_OUTSIDE_INPUTS:
        raise StrategyError(f"The strategy reads more than {MAX_OUTSIDE_INPUTS} outside inputs. Simplify it.")
    program = b"".join(code.instructions + store(slot) for slot, code in slots.items())
    constants = {slot: code.constant for slot, code in slots.items()}
    return Strategy(source, parameters, program, tree, inputs, constants, slots)


def compile_expression(text: str, names: Mapping[str, Code] | None = None) -> Code:
    _check_length(text)
    return Compiler(names or {}).compile(read_expression(text.strip()))


def statements(tree: ast.Module) -> list[ast.stmt]:
    """Every line after the hypothesis."""
    return tree.body if ast.get_docstring(tree) is None else tree.body[1:]


def _check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise StrategyError(f"The strategy is longer than the limit of {MAX_CHARACTERS:,} characters.")


def _assignment(statement: ast.stmt) -> tuple[str, ast.expr]:
    match statement:
        case ast.Assign([ast.Name(name)], value):
            return name, value
    raise refusal(
        statement, f"{quoted(statement)} is not part of the strategy language. Write 'name = expression'."
    )


def _is_number(node: ast.expr) -> bool:
    literal = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(literal, ast.Constant) and not isinstance(literal.value, bool)
