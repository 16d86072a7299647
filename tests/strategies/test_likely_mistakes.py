"""Legal rules that are seldom what was meant."""

import numpy as np
import pytest

from forven_core.strategies.language import parse
from forven_core.strategies.mistakes import likely_mistakes
from forven_core.strategies.result import Trades

ENTRY = "long_entry = close > open\n"


def entered_at(*prices):
    return Trades(*[np.array(prices)] * 12)


@pytest.mark.parametrize("side", ["long", "short"])
def test_an_entry_with_no_way_out_is_offered_a_line_that_gives_it_one(side):
    rule = f"{side}_entry = close > open\n"
    (mistake,) = likely_mistakes(parse(rule))
    assert f"Nothing closes a {side} position" in mistake
    assert likely_mistakes(parse(rule + mistake.split("`")[1])) == []


@pytest.mark.parametrize(
    "line",
    ["short_entry = close < open", "max_bars = 5", "stop_loss = atr(5)", "trailing_stop = 0.01 * close"],
)
def test_any_way_out_is_enough(line):
    assert likely_mistakes(parse(ENTRY + line), entered_at(50_000)) == []


@pytest.mark.parametrize(
    ("lines", "prices", "share", "advice"),
    [
        ("stop_loss = 0.05", (90, 100, 900), "0.05%", "stop_loss = 0.05 * close"),
        ("gain = 5\ntake_profit = gain", (20_000,), "0.025%", "take_profit = 0.05 * close"),
    ],
)
def test_a_share_written_as_a_distance_is_pointed_out(lines, prices, share, advice):
    (mistake,) = likely_mistakes(parse(ENTRY + lines), entered_at(*prices))
    assert (f" {share} of" in mistake, mistake.split("`")[1]) == (True, advice)


@pytest.mark.parametrize("prices", [(), (0.5,)])
def test_a_fixed_distance_may_be_meant(prices):
    assert likely_mistakes(parse(ENTRY + "stop_loss = 0.05"), entered_at(*prices)) == []
