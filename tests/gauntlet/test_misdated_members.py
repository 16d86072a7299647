"""A member that is dated a bar out holds the rules that could read the future through it."""

import numpy as np
import pytest

from forven_core.config import Costs, GauntletConfig
from forven_core.markets.bars import Bars, Market
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from gauntlet.examination import prepare
from gauntlet.misdated_members import misdated_members
from gauntlet.subject import Subject

DAYS = 1000
FOLLOW_THE_REST = "weight = 20 * cross_mean(roc(close, 1)) / members()"


def subject(rule, days_early):
    rng, markets = np.random.default_rng(0), []
    common = rng.standard_normal(DAYS)
    for member in range(6):
        moves = np.roll(common, -days_early * (member == 2)) + rng.standard_normal(DAYS)
        close = 100 * np.exp(np.cumsum(0.007 * moves))
        opens = np.append(100, close[:-1])
        prices = (opens, np.maximum(opens, close), np.minimum(opens, close), close)
        bars = Bars(86_400 * np.arange(17_000, 17_000 + DAYS), *prices, np.full(DAYS, 1e6))
        markets.append(Market(f"U/{member}", bars, 86_400))
    return Subject(parse(rule), History(markets, Costs()), GauntletConfig())


@pytest.mark.parametrize(("days_early", "words"), [(1, "a bar before"), (-1, "a bar after")])
def test_the_misdated_member_is_named(days_early, words):
    _, checks = prepare(subject(FOLLOW_THE_REST, days_early), tune=False)
    (hold,) = (check for check in checks if check.name == "look_ahead")
    assert not hold.decided and f"U/2 moves {words}" in hold.reason


def test_true_dates_and_rules_that_compare_no_members_are_not_held():
    assert misdated_members(subject(FOLLOW_THE_REST, 0)) == []
    assert misdated_members(subject("weight = roc(close, 20)", 1)) == []
