import re
from pathlib import Path

import pytest

from cpp_ext import _kernel
from forven_core.errors import StrategyError
from forven_core.strategies.code import longest_window
from forven_core.strategies.functions import CROSS_FUNCTIONS, FUNCTIONS, INPUTS, OUTSIDE_FUNCTIONS
from forven_core.strategies.language import MAX_CHARACTERS, MAX_NAMED_OPERATIONS, MAX_OUTSIDE_INPUTS, parse
from forven_core.strategies.syntax import MAX_NAME_LENGTH, MAX_NESTING

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
RULES = (Path(__file__).parents[2] / "docs" / "simulator.md").read_text(encoding="utf-8")


def test_the_page_lists_exactly_the_functions():
    listed = re.findall(r"^\| `(\w+\(.*\))` \|", PAGE, re.MULTILINE)
    inside = [each for each in listed if each.partition("(")[0] not in OUTSIDE_FUNCTIONS]
    assert sorted(inside) == sorted(row.signature for row in (FUNCTIONS | CROSS_FUNCTIONS).values())
    assert len(listed) - len(inside) == len(OUTSIDE_FUNCTIONS)


def test_the_page_names_every_input_slot_and_exit_reason():
    assert [name for name in (*INPUTS, *_kernel.SLOTS) if f"`{name}`" not in PAGE] == []
    assert [name for name in _kernel.EXIT_REASONS if f"`{name}`" not in RULES] == []


def test_the_error_shown_is_the_real_one():
    ((text, message),) = re.findall(r"```text\n(.*)\n(.*)\n```", PAGE)
    with pytest.raises(StrategyError, match=re.escape(message)):
        parse(text)


def test_the_limits_are_the_real_ones():
    stated = re.findall(r"\| ([\d,]+) \|$", PAGE.partition("| Limit |")[2], re.MULTILINE)
    assert [int(limit.replace(",", "")) for limit in stated] == [
        MAX_CHARACTERS,
        MAX_NAME_LENGTH,
        MAX_NESTING,
        _kernel.MAX_INSTRUCTIONS,
        MAX_NAMED_OPERATIONS,
        _kernel.MAX_DEPTH,
        MAX_OUTSIDE_INPUTS,
        longest_window("sma"),
        longest_window("rank"),
        _kernel.MAX_SIZE,
        _kernel.MAX_LOTS,
    ]
