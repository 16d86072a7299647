"""Comparisons that one backtester works out for others."""

import gc
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_cases import random_market, random_strategy

from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

MARKET = random_market(0, 1500)
ROW_BYTES = 8 * (1500 // 64 + 2)


@pytest.mark.parametrize("room", [0, 7 * ROW_BYTES + 1, 1 << 30])
def test_a_table_of_any_size_changes_no_score(room):
    rng = random.Random(room)
    programs = [random_strategy(rng).program for _ in range(150)]
    keys, rows = Backtester(MARKET, cache_megabytes=0).tabulate(programs, room)
    assert rows.nbytes == len(set(keys)) * ROW_BYTES
    assert len(keys) > 100 if room == 1 << 30 else len(keys) == room // ROW_BYTES
    reader = Backtester(MARKET)
    reader.adopt((keys, rows))
    del keys, rows
    gc.collect()
    assert_array_equal(reader.score(programs), Backtester(MARKET).score(programs))


def test_an_adopted_table_is_read_in_place_of_the_indicators():
    programs = [parse("long_entry = close > sma(close, 20)\nmax_bars = 3").program]
    keys, rows = Backtester(MARKET).tabulate(programs, 1 << 20)
    reader = Backtester(MARKET)
    reader.adopt((keys, np.zeros_like(rows)))
    assert Backtester(MARKET).score(programs)["trades"] > 0
    assert reader.score(programs)["trades"] == 0


def test_a_table_of_another_length_is_refused():
    table = Backtester(random_market(0, 700)).tabulate([parse("long_entry = close > open").program], 1 << 20)
    with pytest.raises(ValueError, match="another number of bars"):
        Backtester(MARKET).adopt(table)
