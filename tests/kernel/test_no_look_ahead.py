"""Cutting the raw data at any moment, before anything is joined or resampled, changes nothing earlier."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_cases import random_market, strategy_of
from random_inputs import outside_expressions, with_outside_inputs
from random_instruments import KINDS, case_of, perpetual

from forven_core.markets.bars import Series
from forven_core.strategies.backtester import Backtester


def cut(market, time):
    """Written apart from `Market.before`, so that the test does not rest on it."""

    def known(series):
        rows = series.known_at <= time
        return Series(series.time[rows], series.known_at[rows], series.value[rows])

    return replace(
        market,
        bars=market.bars[market.bars.timestamp + market.bar_seconds <= time],
        funding=market.funding and known(market.funding),
        resolution=market.resolution if market.resolution and market.resolution.time <= time else None,
        others={name: cut(other, time) for name, other in market.others.items()},
        series={name: known(series) for name, series in market.series.items()},
    )


def moments(market, rng, count):
    """Closes, and times between them."""
    closes = rng.choice(market.bars.timestamp[1:-1], count) + market.bar_seconds
    return closes + rng.choice([0, 0, 1, market.bar_seconds - 1], count)


@pytest.mark.parametrize("seed", range(6))
def test_no_outside_input_changes(seed):
    rng = np.random.default_rng(seed)
    market = with_outside_inputs(perpetual(random_market(seed, 300), rng), rng)
    whole, texts = Backtester(market), outside_expressions(market)
    values = {text: whole.values(text) for text in texts}
    assert all(np.isfinite(each).any() for each in values.values())
    for time in moments(market, rng, 8):
        early = Backtester(cut(market, time))
        assert early.market.fingerprint() == market.before(time).fingerprint()
        for text in texts:
            assert_array_equal(early.values(text), values[text][: len(early.market.bars)], text)


@pytest.mark.parametrize("kind", KINDS)
def test_no_trade_or_figure_changes(kind):
    traded = 0
    for seed in range(3000, 3040):
        case, rng = case_of(kind, seed), np.random.default_rng(seed)
        market = with_outside_inputs(case.market, rng)
        read = rng.choice(outside_expressions(market))
        strategy = strategy_of(case.slots | {"long_exit": f"change({read}, 1) > 0"})
        whole = Backtester(market, case.costs)
        to_the_end = whole.run(strategy)
        for time in moments(market, rng, 3):
            early = Backtester(cut(market, time), case.costs).run(strategy)
            stopped = whole.run(strategy, 0, len(early.equity))
            assert early.trades == stopped.trades, seed
            for name in ("equity", "exposure", "skill_returns", "funding_paid", "buy_and_hold_return"):
                assert_array_equal(getattr(early, name), getattr(stopped, name), f"{name}, seed {seed}")
            assert_array_equal(early.equity[:-1], to_the_end.equity[: len(early.equity) - 1], str(seed))
            traded += bool(early.trades)
    assert traded > 60
