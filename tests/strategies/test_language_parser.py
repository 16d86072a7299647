import contextlib
import pickle
import re
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from forven_core.errors import StrategyError
from forven_core.strategies.language import MAX_CHARACTERS, parse
from forven_core.strategies.syntax import MAX_NESTING

DIPS = '''"""Sharp dips in an uptrend revert."""
lookback = 24  # bars, née hours
depth = -2.5
stretch = zscore(close, lookback)
long_entry = stretch < depth and close > sma(close, 200)
long_exit = (stretch
             > 0)
short_entry = 70 < rsi(close, n=14) <= 90 and not hour == 3
stop_loss = 3 * atr(14)
take_profit = 0.08 * close
max_bars = 48
size = 1.0 if weekday < 5 else 0.5
'''
ENTRY = "long_entry = close > open\n"


def refusal(text):
    with pytest.raises(StrategyError) as caught:
        parse(text)
    message = str(caught.value)
    assert message.isprintable()
    assert len(message) < 300
    return message


def test_a_strategy_keeps_its_source_hypothesis_and_parameters():
    strategy = parse(DIPS)
    assert strategy.source == DIPS
    assert strategy.hypothesis == "Sharp dips in an uptrend revert."
    assert strategy.parameters == {"lookback": 24, "depth": -2.5}
    assert pickle.loads(pickle.dumps(strategy)).program == strategy.program


def test_printing_and_parsing_give_the_same_strategy():
    strategy = parse(DIPS)
    again = parse(strategy.text)
    assert (again.text, again.version, again.program) == (strategy.text, strategy.version, strategy.program)
    assert (again.hypothesis, again.parameters) == (strategy.hypothesis, strategy.parameters)


@pytest.mark.parametrize("hypothesis", [r"a\ud800", r"a\n  \nb", r"a\rb", r"a\\", r"\"\"\"'''"])
def test_an_odd_hypothesis_is_refused_or_can_be_stored_and_printed(hypothesis):
    with contextlib.suppress(StrategyError):
        strategy = parse(f'"{hypothesis}"\n{ENTRY}')
        assert strategy.hypothesis.encode()
        assert parse(strategy.text).version == strategy.version


def test_layout_does_not_change_the_version_and_any_edit_does():
    version = parse(DIPS).version
    layouts = (DIPS.replace("\n", "\r\n"), "\ufeff" + DIPS, DIPS.replace(" = ", "="), DIPS + "\n# a note\n")
    assert {parse(text).version for text in layouts} == {version}
    edits = (DIPS.replace("24", "25"), DIPS.replace("48", "47"), DIPS.replace("Sharp", "Deep"))
    assert len({version, *(parse(text).version for text in edits)}) == 4


def test_new_parameters_change_only_their_numbers():
    tuned = parse(DIPS).with_parameters({"lookback": 130.0, "depth": 1.25})
    assert tuned.source == DIPS.replace("24", "130").replace("-2.5", "1.25")
    assert tuned.program == parse(tuned.source).program != parse(DIPS).program


def test_setting_parameters_to_what_they_are_keeps_the_version():
    strategy = parse("level = 2.0\nlong_entry = close > level")
    assert strategy.with_parameters(strategy.parameters).version == strategy.version


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"lookbak": 3}, "Did you mean 'lookback'"),
        ({"lookback": 2.5}, "whole number"),
        ({"lookback": -1}, "future"),
        ({"depth": float("nan")}, "nan"),
    ],
)
def test_bad_parameters_are_refused(values, expected):
    with pytest.raises(StrategyError, match=expected):
        parse(DIPS).with_parameters(values)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("long_exit = smaa(close, 5) > 0", "Did you mean 'sma'"),
        ("long_exit = SMA(close, 5) > 0", "Did you mean 'sma'"),
        ("long_exit = clse > 0", "Did you mean 'close'"),
        ("long_exits = close < open", "Did you mean 'long_exit'"),
        ("stoploss = 5", "Did you mean 'stop_loss'"),
        ("long_exit = lag(close, -1) > 0", "future"),
        ("long_exit = lag(close, 1 - 2) > 0", "future"),
        ("long_exit = change(close, n=-3) > 0", "future"),
        ("long_exit = sma(close, 0) > 0", "whole number"),
        ("long_exit = sma(close, 2.5) > 0", "whole number"),
        ("long_exit = sma(close, 100001) > 0", "100,000"),
        ("long_exit = rank(close, 2001) > 0", "2,000"),
        ("long_exit = sma(close, hour) > 0", "fixed number"),
        ("long_exit = sma(close) > 0", "sma(x, n)"),
        ("long_exit = sma(close, n=5, n=6) > 0", "sma"),
        ("long_exit = atr > 0", "atr(n)"),
        ("long_exit = close[1] > 0", "lag(x, n)"),
        ("long_exit = (close > 0) & (open > 0)", "'and'"),
        ("long_exit = close", "condition"),
        ("long_exit = within(close, 3)", "condition"),
        ("long_exit = close > 1 / 0", "finite"),
        ("long_exit = close > 1e999", "finite"),
        ("long_exit = close > 9 ** 9 ** 9", "finite"),
        pytest.param("long_exit = close > 0x" + "f" * 5000, "", id="a number too long to print"),
        ("long_exit = close >", "syntax"),
        pytest.param("long_exit = close > " + "9" * 5000, "finite", id="a number too long to read"),
        pytest.param(f"long_exit = {'x' * 5000}(close) > 0", "100 characters", id="a long name"),
        ("long_exit = other(\u201cETH\u201d) > 0", "plain quote"),
        ("long_exit =\xa0close > 0", "U+00A0"),
        ("\uff34rue = 1", "reserved"),
        ("size = f\"{'\x1b'}\"", "f-string"),
        ("long_entry = close < open", "twice"),
        ("close = 3", "input"),
        ("stop_loss = close > open", "number"),
        ("stop_loss = -1", "positive"),
        ("max_bars = 1.5", "whole"),
        ("size = 101", "100"),
    ],
)
def test_an_error_names_the_line_and_the_cause(line, expected):
    message = refusal(f"{ENTRY}\n{line}\n")
    assert message.startswith("line 3:")
    assert expected in message


@pytest.mark.parametrize(
    "line",
    [
        "import math",
        "def f(): pass",
        "class A: pass",
        "for i in close: pass",
        "if close > 0: size = 1",
        "del close",
        "print(close)",
        "'a second text'",
        "size += 1",
        "size: float = 1",
        "size = max_bars = 1",
        "size, max_bars = 1, 2",
        "size = close.real",
        "size = close.shift(-1)",
        "size = __import__('math')",
        "size = (lambda: 1)()",
        "size = [1][0]",
        "size = sum(x for x in close)",
        "size = (x := 1)",
        "size = f'{close}'",
        "size = 'one'",
        "size = None",
        "size = 1j",
        "size = max(*close)",
        "size = max(**close)",
        "size = close @ open",
        "long_exit = hour in (1, 2)",
        "long_exit = close is open",
    ],
)
def test_other_python_is_refused(line):
    assert refusal(ENTRY + line).startswith("line 2:")


@pytest.mark.parametrize("text", ["", "# nothing", '"""Only an idea."""', "long_exit = close > 0"])
def test_a_strategy_must_enter(text):
    assert "long_entry" in refusal(text)


def test_the_size_limit_is_exact():
    assert parse(ENTRY.ljust(MAX_CHARACTERS, "#")).program == parse(ENTRY).program
    assert f"{MAX_CHARACTERS:,}" in refusal(ENTRY.ljust(MAX_CHARACTERS + 1, "#"))


@pytest.mark.parametrize(("before", "after"), [("abs(", ")"), ("-", ""), ("", "+1"), ("1 if True else ", "")])
def test_deep_nesting_is_refused(before, after):
    def nested(depth):
        return f"size = {before * depth}close{after * depth}\n{ENTRY}"

    assert parse(nested(MAX_NESTING - 2)).program
    for depth in (MAX_NESTING + 2, 1200, 3900):
        assert re.search("deep|nested|limit", refusal(nested(depth)))


def doubled(times):
    return "x0 = close\n" + "".join(f"x{i + 1} = x{i} + x{i}\n" for i in range(times))


def test_names_cannot_grow_a_strategy_past_the_limits():
    chained = "x0 = close\n" + "".join(f"x{i + 1} = abs(x{i})\n" for i in range(500))
    assert "too large" in refusal(doubled(60) + "long_entry = x60 > 0")
    assert "too large" in refusal(chained + "long_entry = x500 > 0")
    assert "too large" in refusal(f"long_entry = {'tema(' * 20}close{', 5)' * 20} > 0")


@pytest.mark.parametrize(
    "line",
    [" < ".join(["x12"] * 300), " and ".join(["x12 > 0"] * 600), f"max({', '.join(['-x12'] * 600)}) > 0"],
    ids=["comparisons", "conditions", "arguments"],
)
def test_a_strategy_that_is_too_large_is_refused_before_it_is_built(line):
    tracemalloc.start()
    try:
        refusal(f"{doubled(12)}long_entry = {line}")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6


def test_higher_and_many_large_names_are_no_way_round_the_limits():
    longer = " and ".join(f"higher('{n}h', x12 + {n}) > 0" for n in range(1, 4))
    assert "too large" in refusal(f"{doubled(12)}long_entry = {longer}")
    names = [f"y{n}" for n in range(900)]
    lines = "".join(f"{name} = -x12\n" for name in names)
    assert refusal(f"{doubled(12)}{lines}long_entry = max({','.join(names)}) > 0").startswith("line 36:")


@pytest.mark.parametrize("end", "\v\f\x85\u2028\u2029")
def test_what_looks_like_a_new_line_is_one(end):
    assert parse(f"{ENTRY}# safe{end}stop_loss = 5").program == parse(f"{ENTRY}stop_loss = 5").program


def test_threads_can_parse_at_once():
    """The garbage lets another thread in while a tree is being built, each at its own depth of calls."""

    class Garbage:
        def __del__(self):
            time.sleep(0)

    def work(depth):
        if depth:
            return work(depth - 1)
        for _ in range(25):
            garbage = Garbage()
            garbage.cycle = garbage
            del garbage
            with pytest.raises(StrategyError):
                parse("a.b\n" * 300)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("long_exit = close > open AND hour == 3", "'AND' needs lower case"),
        ("long_exit = NOT (close > open)", "'NOT' needs lower case"),
        ("long_exit = close > open && hour != 3", "'&&' is not an operator"),
        ("stop_loss = 2%", "'2%' is a percentage. For 2%, write 0.02"),
        ("stop_loss = 1.5 % * close  # OR less", "'1.5 %' is a percentage"),
        ("long_exit = close => open", "'=>' is not a comparison"),
        ("max_bars := 5", "':=' does not set a name"),
        ("// A comment", "'//' does not start a comment"),
        ("stop_loss = $100", "'$100' has a currency sign"),
        ("max_bars = 48h", "'48h' has a unit"),
        ("long_exit = close crosses below open", "'crosses below' is a function"),
        ("size = hour == 3 ? 1 : 0.5", "'?' is not an operator"),
        ("```", "'```' is a code fence"),
        ("max_bars = 7 % 2 +", "invalid syntax"),
    ],
)
def test_a_habit_of_another_language_is_told_what_to_write(line, said):
    with pytest.raises(StrategyError, match=re.escape(f"line 2: {said}")):
        parse(f"long_entry = close < open\n{line}\n")


def test_a_rule_pasted_in_its_code_fence_is_the_same_rule_with_the_same_line_numbers():
    assert parse(f"```python\r\n{DIPS}```\n").version == parse(DIPS).version
    with pytest.raises(StrategyError, match="line 2: 'clos'"):
        parse("```\nlong_entry = clos > 1\n```")
