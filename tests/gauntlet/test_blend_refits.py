"""Walk-forward weighs a blend's terms again, and tuning leaves them alone."""

import numpy as np

from forven_core.config import Costs
from forven_core.markets.generated.universes import planted_universe
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from gauntlet.tuning import ParameterSpace, refits

BLEND = parse("""
carry_weight = 0.1
noise_weight = 0.9
carry = cross_rank(column("carry") / volatility(60)) - 0.5
noise = cross_rank(lag(roc(close, 20), 30)) - 0.5
weight = (carry_weight * carry + noise_weight * noise) / volatility(60) / members()
target_volatility = 0.1
""")


def test_a_refit_moves_weight_to_the_term_that_has_paid_and_reads_no_later_day():
    members = planted_universe("U", 3, family="carry", sharpe=2.5, members=12, years=8)
    history = History(members, Costs())
    parameters = ParameterSpace(BLEND, history)
    (fit,) = refits(parameters, history, [1500])
    assert fit.strategy.parameters["carry_weight"] > 0.7
    assert np.allclose(fit.returns, history.run(fit.strategy).skill_returns)
    assert parameters.variants(8, 0.25) == [BLEND]

    earlier = History([each.before(int(history.basket[0][1500])) for each in members], Costs())
    assert refits(parameters, earlier, [1500])[0].strategy == fit.strategy
