"""Weight genomes and their blend, without a cluster."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from evolution.entries.evaluator import EntryEvaluator
from evolution.island import Island, seeded
from evolution.pool import LocalPool, make_evaluator
from evolution.population import encode
from evolution.problem import Problem
from evolution.progress import Run
from evolution.search import Search
from evolution.storing import store_found
from evolution.weights.evaluator import WeightEvaluator
from evolution.weights.signals import Timescale, simple_signals
from forven_core.config import Costs, EvolutionConfig, Thesis
from forven_core.display import silent
from forven_core.errors import ForvenError
from forven_core.markets.bars import Series
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.universes import noise_universe, planted_universe
from forven_core.markets.instrument import Instrument
from forven_core.store import Store
from forven_core.strategies.history import History
from forven_core.strategies.language import compile_expression, parse
from forven_core.strategies.universe_tables import UniverseTables

CONFIG = EvolutionConfig(islands=2, population=20)
ODD_NAME = 'it\'s {odd} "x"'


@pytest.fixture(scope="module")
def members():
    return noise_universe("U", 1, members=16, years=4)


def ready(problem, threads=1):
    evaluator = make_evaluator(problem, threads)
    for part in range(2):
        evaluator.adopt(evaluator.tabulate(part, 2))
    return evaluator


def random_genomes(evaluator, count):
    with seeded("genomes"):
        genomes = [evaluator.fresh() for _ in range(count)]
        for _ in range(2):
            genomes = [evaluator.vary(each, random.choice(genomes)) for each in genomes]
    return [each for each in genomes if evaluator.program(each)]


def problem_of(kind, members):
    if kind == "daily":
        return Problem(members, Costs(), CONFIG)
    if kind == "regime":
        return Problem(members, Costs(), CONFIG, thesis=Thesis(regime="rising"))
    markets, other = (
        [noise_market(name, ord(name), years=1) for name in "ABCD"],
        noise_market("O", 9, years=1),
    )
    days = other.bars.timestamp[::24]

    def values(seed, scale=1.0):
        return Series(days, days + 3600, scale * np.random.default_rng(seed).normal(size=len(days)))

    series = {
        ODD_NAME: values(9),
        "FOMC": Series(days[5::20], days[5::20] - 10**6, np.ones(len(days[5::20]))),
    }
    markets = [
        replace(
            each, instrument=Instrument.PERPETUAL, funding=values(n, 1e-4), others={"O": other}, series=series
        )
        for n, each in enumerate(markets)
    ]
    return Problem(markets, Costs(), CONFIG, ["O"], [ODD_NAME], ["FOMC"])


@pytest.mark.parametrize("kind", ["daily", "hourly", "regime"])
def test_a_genomes_text_earns_what_the_search_measured(kind, members):
    problem = problem_of(kind, members)
    evaluator, history = ready(problem), History(problem.markets, problem.costs)
    genomes = random_genomes(evaluator, 30)
    rules = [parse(evaluator.found(each, 0).source) for each in genomes]
    assert all(rule.text == rule.source and "buys" in rule.hypothesis for rule in rules)
    pairs = zip(evaluator.skill_returns(genomes), history.skill_returns(rules), strict=True)
    likeness = [np.corrcoef(fast, exact)[0, 1] for fast, exact in pairs if fast.any() and exact.any()]
    assert len(likeness) > 15
    assert np.median(likeness) > 0.9
    assert min(likeness) > 0.4


def test_a_hypothesis_says_when_its_rule_takes_one_side_only(members):
    evaluator, tables = ready(Problem(members, Costs(), CONFIG)), UniverseTables(members)
    one_sided = 0
    for genome in random_genomes(evaluator, 80):
        rule = parse(evaluator.found(genome, 0).source)
        risk, term = (line.partition(" = ")[2] for line in rule.text.splitlines()[-6:-4])
        (values,) = tables.values([compile_expression(term, {"risk": compile_expression(risk)})])
        said = " ".join(rule.hypothesis.split())
        assert not ("never buys" in said and (values > 0).any())
        assert not ("never sells" in said and (values < 0).any())
        one_sided += "never" in said
    assert one_sided > 5
    dips = evaluator.found(evaluator.decode("term against smooth:1 part:0 move/own:20"), 0).source
    assert re.search(
        "buys a member when .* is low, and never sells", " ".join(parse(dips).hypothesis.split())
    )


def test_a_rule_that_trades_too_seldom_to_have_skill_has_no_cost_in_sharpe():
    short = [replace(each, bars=each.bars[:150]) for each in noise_universe("U", 2, members=2, years=2)]
    evaluator = ready(Problem(short, Costs(), CONFIG))
    genome = "term against smooth:1 when:2 when:3 thursday/own:0 move/own:20 move/relative:5"
    (score,) = evaluator.scored([genome]).scores
    assert score["trades"] > 0
    assert score["skill_sharpe"] == score["cost_sharpe"] == 0


def test_a_term_whose_data_has_ended_is_left_out_of_the_blend():
    members = planted_universe("U", 3, family="carry", sharpe=3, members=16, years=10)
    end = np.quantile(max((each.bars.timestamp for each in members), key=len), 0.45)

    def ended(column):
        return replace(column, value=np.where(column.time < end, column.value, np.nan))

    members = [replace(each, columns={"carry": ended(each.columns["carry"])}) for each in members]
    evaluator = ready(Problem(members, Costs(), CONFIG))
    (blend,) = evaluator.shortlist(evaluator.scored([]), 1)
    assert "carry" not in blend.source


def test_a_day_of_sessions_is_as_long_as_its_bars():
    markets = [noise_market(name, ord(name), years=1) for name in "AB"]
    hours = markets[0].bars.timestamp // 3600 % 24
    problem = Problem(
        [replace(m, bars=m.bars[(hours >= 14) & (hours < 21)]) for m in markets], Costs(), CONFIG
    )
    signals = {each.family: each for each in simple_signals(problem, Timescale.of(problem), 1000)}
    lags = re.findall(r"lag\(roc\(close, 1\), (\d+)\)", signals["season_day/own"].expression)
    assert list(map(int, lags)) == list(range(6, 70, 7))


def test_markets_that_do_not_open_together_get_entry_rules():
    first, second = (noise_market(name, ord(name), years=1) for name in "AB")
    late = replace(second, bars=replace(second.bars, timestamp=second.bars.timestamp + 1800))
    evaluator = ready(Problem([first, late], Costs(), CONFIG))
    assert isinstance(evaluator, EntryEvaluator)
    assert evaluator.scored([encode(each) for each in random_genomes(evaluator, 20)]).scores["trades"].any()


def test_the_signals_follow_the_timeframe_and_the_data(members):
    daily, hourly = (
        " ".join(each.expression for each in simple_signals(problem, Timescale.of(problem), 1000))
        for problem in (problem_of("daily", members), problem_of("hourly", members))
    )
    assert all(word in daily for word in ("column('carry')", "by_group=True", "roc(close, 20)"))
    assert all(word in hourly for word in ("funding", "other('O')", "hours_until(", "roc(close, 168)"))
    assert "roc(close, 168)" not in daily and "funding" not in daily and "by_group" not in hourly


def test_futures_with_opens_read_other_members_a_day_late(members):
    def ranks(closes_only):
        futures = [replace(each, instrument=Instrument.FUTURE, closes_only=closes_only) for each in members]
        problem = Problem(futures, Costs(), CONFIG)
        signals = simple_signals(problem, Timescale.of(problem), 1000)
        return [each.expression.startswith("or_else(lag(") for each in signals if "cross_" in each.expression]

    assert all(ranks(closes_only=False))
    assert not any(ranks(closes_only=True))  # they are filled at the next close, which is late enough


def test_a_thesis_confines_the_signals(members):
    problem = Problem(members, Costs(), CONFIG, thesis=Thesis(indicators=["zscore"], timeframe="2w"))
    signals = simple_signals(problem, Timescale.of(problem), 1000)
    assert all("zscore(close" in each.expression and each.window >= 14 for each in signals)
    with pytest.raises(ForvenError, match="Nothing that the thesis allows"):
        make_evaluator(replace(problem, thesis=Thesis(indicators=["funding"])))


def test_neither_threads_nor_company_change_a_score(members):
    problem = Problem(members, Costs(), CONFIG)
    one, three = ready(problem), ready(problem, threads=3)
    texts = [encode(each) for each in random_genomes(one, 150)]
    together = three.scored(texts).scores
    assert together.tolist() == one.scored(texts).scores.tolist()
    assert together[:3].tolist() == [one.scored([text]).scores[0].item() for text in texts[:3]]


def test_a_rising_basket_gives_no_skill_to_exposure_that_grows():
    members = noise_universe("U", 2, members=8, years=12, drift=0.6)
    evaluator = ready(Problem(members, Costs(), CONFIG, thesis=Thesis(indicators=["move"])))
    scores = evaluator.scored([encode(each) for each in evaluator.simple_genomes()]).scores
    assert scores["sharpe"].max() > 2
    assert scores["skill_sharpe"].max() < 1


def test_a_search_tests_every_simple_signal_and_blends_the_planted_one(tmp_path):
    members = planted_universe("U", 3, family="carry", sharpe=2.5, members=12, years=6)
    problem, pool = Problem(members, Costs(), CONFIG, asked_for=["U"]), LocalPool()
    with Store(tmp_path) as store:
        store.markets.add_universe("U", members)
        search = Search(pool, store, problem)
        search.run(Run(dreaming=True, seed=0, generations=2), search.blank(), silent, "")
        found = search.findings(12)
        (blend,) = found.shortlist
        stored = store_found(store, problem, [blend, *found.front[:2]])
    assert search.progress.evaluated > len(list(make_evaluator(problem).simple_genomes()))
    assert blend.support > 5 and "carry" in parse(blend.source).hypothesis
    for each in stored:
        backtest = History(members, Costs(), pessimistic=False).run(parse(each.source))
        assert (each.markets, each.metrics["skill_sharpe"]) == (["U"], backtest.skill_sharpe)
    assert stored[0].metrics["skill_sharpe"] > 1.5


def test_quotes_over_several_markets_are_scored_as_their_account():
    markets = [noise_market(name, ord(name), years=1) for name in "ABC"]
    problem = Problem(markets, Costs(), CONFIG, quotes=True)
    evaluator, history = make_evaluator(problem), History(markets, Costs())
    assert isinstance(evaluator, EntryEvaluator) and isinstance(
        make_evaluator(replace(problem, quotes=False)), WeightEvaluator
    )
    population = evaluator.scored(Island(evaluator).advance(2, "a", [], None).population[:5])
    assert len(population.genomes) == 5
    for genome, score in zip(population.genomes, population.scores, strict=True):
        rule = parse(evaluator.found(genome, 0).source)
        shares = np.mean([History([each], Costs()).run(rule).skill_returns for each in markets], axis=0)
        assert score["trades"] == len(history.run(rule).trades)
        assert score["skill_sharpe"] == pytest.approx(shares.mean() / shares.std(ddof=1) * np.sqrt(365))


@pytest.mark.parametrize("seed", range(6))
def test_a_ragged_universe_breeds_rules_that_run(seed):
    """Members of a few bars, with long holes, or whose price never moves."""
    draw, members = np.random.default_rng(seed), []
    for number, market in enumerate(noise_universe("U", seed, members=2 + seed, years=2)):
        bars = market.bars
        still = replace(bars, **dict.fromkeys(["open", "high", "low", "close"], np.ones(len(bars))))
        odd = [bars[:1], bars[-3:], bars[draw.random(len(bars)) < 0.2], still, bars]
        members.append(replace(market, bars=odd[draw.integers(len(odd))] if number else bars))
    problem, pool = Problem(members, Costs(), CONFIG, asked_for=["U"]), LocalPool()
    pool.prepare(problem)
    pool.build([[]], b"")
    (epoch,) = pool.advance([lambda island: island.advance(2, str(seed), [], None)], lambda: None)
    (found,) = pool.evaluate([lambda evaluator: evaluator.findings(epoch.population, [], 1)])
    assert epoch.population and np.isfinite(epoch.gross_sharpe).all()
    for each in found.front[:2] + found.shortlist:
        assert np.isfinite(History(members, Costs()).run(parse(each.source)).equity).all()
