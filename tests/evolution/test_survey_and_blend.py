"""What one market's search adds to breeding: the survey of simple rules, and the blend of the best."""

from dataclasses import replace

import numpy as np
import pytest

from evolution.entries.evaluator import EntryEvaluator
from evolution.entries.genes import WINDOWS, Spans
from evolution.entries.wording import blend_source, source
from evolution.problem import Problem
from forven_core.config import Costs, EvolutionConfig, Thesis
from forven_core.markets.generated import noise_market, planted_market
from forven_core.markets.generated.noise import Noise
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from gauntlet.tuning import is_blend

HEAD = "rule both calm:96 no_stop no_target"


def evaluator_of(market, **scope):
    return EntryEvaluator(Problem([market], Costs(), EvolutionConfig(), **scope))


def shortlist(evaluator, genomes=()):
    """With nothing bred."""
    return evaluator.shortlist(evaluator.scored(genomes), 3)


@pytest.fixture(scope="module")
def noise():
    return noise_market("M", 4, years=1)


@pytest.fixture(scope="module")
def evaluator(noise):
    return evaluator_of(noise)


def test_the_survey_finds_a_pair_of_clauses_that_are_each_worthless_alone(noise):
    drawn, bars, drift = Noise.draw(4, 1, 3600), noise.bars, np.zeros(len(noise.bars))
    for bar in range(24 + 9, len(bars) - 4, 24):  # at 09:00, the last three bars' direction goes on for three
        drift[bar + 1 : bar + 4] = 0.005 * np.sign(bars.close[bar] - bars.close[bar - 3])
    best = shortlist(evaluator_of(replace(noise, bars=drawn.bars(drift))))[0]
    assert "between 09:00 and 09:59" in " ".join(best.source.split())
    assert best.support > 10


def test_a_blend_reports_its_own_backtest_and_holds_at_most_the_equity():
    blends = []
    for seed in range(2):
        market = planted_market("M", seed, family="momentum", sharpe=3, years=2)
        best = shortlist(evaluator_of(market))[0]
        backtest = History([market], Costs()).as_backtest().run(rule := parse(best.source))
        assert backtest.skill_sharpe == pytest.approx(best.score["skill_sharpe"])
        if rule.holds_weights:
            blends.append(rule)
            assert np.abs(backtest.exposure).max() < 1.4  # the buffer lets it drift
            assert rule.hypothesis.startswith("A blend of") and is_blend(rule)
    assert blends


@pytest.mark.parametrize("sides", ["long", "short", "both"])
def test_a_term_takes_the_side_that_its_entry_rule_does(sides, evaluator, noise):
    genome = evaluator.decode(f"{HEAD.replace('both', sides)} linger:30 zscore<:24:1.88")
    history = History([noise], Costs())
    entries, weights = (
        np.sign(history.run(parse(text)).exposure[300:-1])
        for text in (source(genome), blend_source([genome], [1]))
    )
    assert np.array_equal(entries, weights) and entries.any()


def test_a_hypothesis_is_plain_english(evaluator):
    genome = evaluator.decode(f"{HEAD.replace('both', 'long')} timed:12 and zscore<:24:2.5 weekday:0-1")
    assert " ".join(parse(source(genome)).hypothesis.split()) == (
        "Buys when the price is far below its average over about 24 bars and it is Monday to Tuesday, "
        "and holds for about 12 bars. Uses a size that falls as volatility rises."
    )


def test_the_survey_does_not_bring_back_what_a_dream_banned(evaluator):
    def behaviours(banned):
        found = evaluator.shortlist(evaluator.scored([]), 5, banned)
        plain = [parse(each.source) for each in found if "A blend" not in each.source]
        backtester = Backtester(evaluator.problem.markets[0], pessimistic=True)
        backtester.require(each for rule in plain for each in rule.inputs)
        return backtester.score([rule.program for rule in plain])["behaviour"].tolist()

    first = behaviours([])
    assert first and set(first).isdisjoint(behaviours(first))


def test_quotes_are_never_blended(noise):
    found = shortlist(
        evaluator_of(noise, quotes=True), ["rule both full no_stop no_target quotes:1:4:0.5 steer>:3"]
    )
    assert found and all("bid =" in each.source for each in found)


@pytest.mark.parametrize(("bars", "thesis"), [(100, Thesis()), (3000, Thesis(timeframe="9d"))])
def test_a_grammar_with_little_in_it_is_still_surveyed(bars, thesis, noise):
    for each in shortlist(evaluator_of(replace(noise, bars=noise.bars[:bars]), thesis=thesis)):
        assert each.score["trades"] >= 1


def test_windows_follow_the_timeframe():
    minutes, hours, days = (Spans.of(seconds, 10**6) for seconds in (60, 3600, 86_400))
    assert [each.rungs(WINDOWS)[-1] for each in (minutes, hours, days)] == [2880, 720, 336]
    assert [each.basis(168) for each in (minutes, hours, days)] == [1301, 168, 34]
