import numpy as np
import pytest

from forven_core.config import Costs
from forven_core.errors import ConfigError
from forven_core.markets.generated import FAMILIES, noise_market, planted_market, planted_rule
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse


def backtest(market, family, seed, costs=None):
    return Backtester(market, costs or Costs()).run(parse(planted_rule(family, seed)))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_rule_earns_the_asked_sharpe_at_a_plausible_pace(family):
    sharpes = []
    for seed in range(4):
        market = planted_market("planted", seed, family=family, sharpe=2.5)
        result = backtest(market, family, seed)
        sharpes.append(result.sharpe)
        assert market.generated
        assert 40 < len(result.trades) / 8 < 450
        assert 10 < market.bars.low.min() < market.bars.high.max() < 1e7
    # Luck moves the mean of 32 years by 0.18.
    assert np.mean(sharpes) == pytest.approx(2.5, abs=0.45)


def test_the_edge_is_net_of_the_costs_given():
    dear = Costs(fee_bps=20, slippage_bps=10)
    market = planted_market("planted", 1, family="reversal", sharpe=1, costs=dear)
    assert backtest(market, "reversal", 1, dear).sharpe == pytest.approx(1, abs=0.8)
    assert backtest(market, "reversal", 1).sharpe > 2.5


@pytest.mark.parametrize("family", FAMILIES)
def test_the_rule_earns_nothing_on_the_noise_alone(family):
    free = Costs(fee_bps=0, slippage_bps=0)
    assert abs(backtest(noise_market("noise", 9), family, 9, free).sharpe) < 1.1


@pytest.mark.parametrize("family", FAMILIES)
def test_the_seed_draws_the_rule(family):
    assert planted_rule(family, 1) == planted_rule(family, 1)
    assert len({planted_rule(family, seed) for seed in range(20)}) > 15
    assert parse(planted_rule(family, 1)).hypothesis


def test_impossible_edges_are_refused():
    with pytest.raises(ConfigError, match="Did you mean 'momentum'"):
        planted_rule("momentun", 1)
    with pytest.raises(ConfigError, match="sharpe is 50"):
        planted_market("planted", 1, family="reversal", sharpe=50)
    with pytest.raises(ConfigError, match="never trades"):
        planted_market("planted", 1, family="breakout", sharpe=2, years=0.001)
