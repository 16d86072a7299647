import pytest

from forven_core.config import Costs, GauntletConfig
from forven_core.markets.generated import planted_market, planted_rule
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from gauntlet.subject import Holdout, Subject


@pytest.fixture(scope="session")
def edge():
    """A market with a strong reversal edge, and the rule that it was planted for."""
    return planted_market("EDGE", 3, family="reversal", sharpe=3, years=6), planted_rule("reversal", 3)


@pytest.fixture(scope="session")
def holdout_of():
    def make(market, text, costs=None, looks=1, **config):
        costs, seal = costs or Costs(), int(market.bars.timestamp[int(0.65 * len(market.bars))])
        subject = Subject(parse(text), History([market.before(seal)], costs), GauntletConfig(**config))
        return Holdout(subject, History([market], costs, seal), looks)

    return make
