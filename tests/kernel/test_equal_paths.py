"""Every fast path gives the bits of the slow one, and none of them reads a later bar."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_cases import random_call, random_case, random_condition, random_market, random_strategy
from random_instruments import KINDS, case_of

from cpp_ext import _kernel
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.code import input_key, store
from forven_core.strategies.functions import FUNCTIONS
from forven_core.strategies.inputs import input_columns
from forven_core.strategies.language import compile_expression

MARKETS = [random_market(seed, 1500) for seed in (0, 1)]


def expressions(name):
    rng = random.Random(name)
    return [random_call(rng, name, depth) for depth in (0, 0, 1, 1, 2)]


def programs(count):
    rng = random.Random(count)
    return [random_strategy(rng).program for _ in range(count)]


def streamed(market, expression):
    columns = input_columns(market.bars)
    program = compile_expression(expression).instructions + store(_kernel.SLOTS[0])
    stream = _kernel.Stream(program, [input_key(name) for name in columns])
    pieces = np.split(np.column_stack(list(columns.values())), [1, 2, 100])
    return np.concatenate([stream.feed(rows)[:, 0] for rows in pieces])


@pytest.mark.parametrize("kind", KINDS)
def test_skipping_equals_stepping(kind):
    for seed in range(1000, 1120):
        case = case_of(kind, seed)
        backtester = Backtester(case.market, case.costs)
        fast, slow = (backtester.run(case.strategy, case.start, case.stop, skip=s) for s in (True, False))
        assert fast.trades == slow.trades, seed
        assert_array_equal(fast.equity, slow.equity)
        assert_array_equal(fast.skill_returns, slow.skill_returns)
        (score,) = backtester.score([case.strategy.program], case.start, case.stop)
        scored = (score["sharpe"], score["skill_sharpe"], score["trades"])
        assert scored == (slow.sharpe, slow.skill_sharpe, len(slow.trades)), seed


@pytest.mark.parametrize("name", FUNCTIONS)
def test_streaming_equals_batch(name):
    for market in MARKETS:
        backtester = Backtester(market)
        for expression in expressions(name):
            assert_array_equal(streamed(market, expression), backtester.values(expression), expression)


def test_conditions_as_bits_equal_conditions_as_numbers():
    rng, backtester = random.Random(0), Backtester(MARKETS[1])
    for _ in range(300):
        text = random_condition(rng, 3)
        assert_array_equal(
            backtester.values(text, as_bits=True), backtester.values(text, as_bits=False), text
        )


def test_vector_and_portable_instructions_give_the_same_bits():
    batch, texts = programs(200), [text for name in FUNCTIONS for text in expressions(name)]

    def everything():
        for backtester in map(Backtester, MARKETS):
            yield backtester.score(batch).tobytes()
            for values in map(backtester.values, texts):
                yield np.where(np.isnan(values), np.inf, values).tobytes()

    if not _kernel.allow_vectors(True):
        pytest.skip("this processor has only the portable instructions")
    vector = list(everything())
    try:
        assert not _kernel.allow_vectors(False)
        assert list(everything()) == vector
    finally:
        _kernel.allow_vectors(True)


def test_a_score_does_not_depend_on_the_cache_or_on_earlier_runs():
    batch, market = programs(150), MARKETS[0]
    alone = np.concatenate([Backtester(market).score([program], 70, 1300) for program in batch])
    for megabytes in (0, 256):
        backtester = Backtester(market, cache_megabytes=megabytes)
        backtester.score(batch[::-1])
        assert_array_equal(backtester.score(batch, 70, 1300), alone)


def test_threads_can_share_a_backtester():
    batch, backtester, starts = programs(40), Backtester(MARKETS[0]), range(0, 1200, 50)
    in_turn = [backtester.score(batch, start) for start in starts]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(lambda start: backtester.score(batch, start), starts)), in_turn)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_cutting_off_later_bars_never_changes_an_earlier_value(name):
    market = MARKETS[0]
    whole = Backtester(market)
    for count in (1, 63, 64, 65, 300, 1025):
        cut = Backtester(replace(market, bars=market.bars[:count]))
        for expression in expressions(name):
            assert_array_equal(cut.values(expression), whole.values(expression)[:count], expression)


def test_bars_after_the_range_never_change_a_score_or_a_trade():
    for seed in range(2000, 2200):
        case = random_case(seed)
        whole = Backtester(case.market, case.costs)
        for stop in (case.start + 1, (case.start + case.stop) // 2 + 1):
            cut = Backtester(replace(case.market, bars=case.market.bars[:stop]), case.costs)
            assert (
                cut.run(case.strategy, case.start).trades == whole.run(case.strategy, case.start, stop).trades
            )
            scores = (each.score([case.strategy.program], case.start, stop) for each in (cut, whole))
            assert_array_equal(*scores, str(seed))
