import numpy as np
import pytest

from forven_core.config import Costs
from forven_core.errors import ConfigError
from forven_core.markets.generated.universes import (
    UNIVERSE_FAMILIES,
    noise_universe,
    planted_universe,
    planted_universe_rule,
)
from forven_core.markets.panel import Panel
from forven_core.strategies.history import History
from forven_core.strategies.language import parse


def sharpe(markets, rule):
    return History(markets, Costs()).run(parse(rule)).sharpe


@pytest.mark.parametrize("family", UNIVERSE_FAMILIES)
def test_the_simulator_finds_the_planted_sharpe(family):
    found = [
        sharpe(
            planted_universe("U", seed, family=family, sharpe=1.5, members=24),
            planted_universe_rule(family, seed),
        )
        for seed in range(4)
    ]
    assert np.mean(found) == pytest.approx(1.5, abs=0.35)  # three standard errors


def test_carry_is_useless_unless_planted():
    found = [sharpe(noise_universe("U", seed), planted_universe_rule("carry", seed)) for seed in range(4)]
    assert np.mean(found) < 0.25


@pytest.mark.parametrize("drift", [-0.15, 0.15])
def test_holding_everything_earns_the_drift(drift):
    held = sharpe(noise_universe("U", 1, drift=drift), "weight = 0.005 / volatility(60) / members()")
    assert held * np.sign(drift) > 0.7


def test_members_list_late_end_early_take_holidays_and_move_with_their_group():
    markets = noise_universe("U", 0)
    panel = Panel(markets)
    assert set((panel.timestamp // 86400 + 3) % 7) == {0, 1, 2, 3, 4}
    assert any(rows[0] > 500 for rows in panel.rows)
    assert any(rows[-1] < len(panel) - 100 for rows in panel.rows)
    assert all(np.diff(rows).max() > 1 for rows in panel.rows)
    moves = panel.on_bars(np.log(each.bars.close / each.bars.open) for each in markets)
    alike, together = np.corrcoef(moves.T), panel.groups[:, None] == panel.groups
    assert alike[together & (alike < 0.99)].mean() > 1.5 * alike[~together].mean() > 0.1
    assert markets[3].fingerprint() == noise_universe("U", 0)[3].fingerprint()


def test_a_universe_needs_members():
    with pytest.raises(ConfigError, match="2 to 5,000 members"):
        noise_universe("U", 0, members=1)
