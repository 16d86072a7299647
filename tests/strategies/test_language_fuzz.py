"""Any text is refused in one short line, or else runs, prints back and can be tuned."""

import pickle
import random
from collections import Counter
from dataclasses import replace

import pytest
from random_texts import mutated, soup, weights, well_formed

from forven_core.config import Costs
from forven_core.errors import StrategyError
from forven_core.markets.bars import Series
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.universes import noise_universe
from forven_core.strategies.code import names_read
from forven_core.strategies.history import History
from forven_core.strategies.language import parse


def backtester_with_inputs():
    market = noise_market("A", 1, years=0.03)
    series = Series(market.bars.timestamp, market.bars.timestamp, market.bars.close / 1e6)
    others = {"B": noise_market("B", 2, years=0.03)}
    return History(
        [replace(market, others=others, series={"B": series}, columns={"B": series}, funding=series)], Costs()
    )


def outcome(text, backtester):
    try:
        strategy = parse(text)
    except StrategyError as error:
        assert str(error).isprintable() and len(str(error)) < 300, text
        return "refused"
    for same in (parse(strategy.text), parse(strategy.source), pickle.loads(pickle.dumps(strategy))):
        assert (same.version, same.program) == (strategy.version, strategy.program), text
    assert (strategy.source + strategy.hypothesis).encode()
    if "span" in strategy.parameters:
        assert strategy.with_parameters({"span": 7}).parameters["span"] == 7, text
    if {*strategy.others, *strategy.series, *names_read(strategy.inputs, "column")} <= {"B"}:
        assert backtester.run(strategy).total_return >= -1, text
    return "ran"


@pytest.mark.parametrize(("write", "least_run"), [(well_formed, 100), (mutated, 100), (soup, 0)])
def test_any_text_is_refused_or_runs(write, least_run):
    rng, backtester = random.Random(1), backtester_with_inputs()
    outcomes = Counter(outcome(write(rng), backtester) for _ in range(600))
    assert outcomes["ran"] >= least_run and outcomes["refused"] > 100


@pytest.mark.parametrize("write", [weights, well_formed])
def test_any_text_is_refused_or_runs_on_a_universe(write):
    members = noise_universe("U", 1, members=5, years=2)
    stamps = max((each.bars.timestamp for each in members), key=len)
    series = {"B": Series(stamps, stamps, stamps % 7 - 3.0)}
    inputs = {"others": {"B": members[0]}, "series": series, "columns": series, "funding": series["B"]}
    rng, history = random.Random(2), History([replace(each, **inputs) for each in members[1:]], Costs())

    def on_days(text):
        return text.replace('"4h"', '"2w"')

    outcomes = Counter(outcome(on_days(write(rng)), history) for _ in range(200))
    assert outcomes["ran"] > 30 and outcomes["refused"] > 30
