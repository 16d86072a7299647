"""Genomes, islands and the archive, as plain objects."""

import random
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from evolution.archive import Archive, Elite, cells, labels
from evolution.entries.evaluator import EntryEvaluator
from evolution.entries.genome import decode, program
from evolution.entries.grammar import Grammar
from evolution.entries.variation import ARCHETYPES, archetype_genomes, fresh, vary
from evolution.entries.wording import source
from evolution.island import Island, seeded
from evolution.population import encode, survivors
from evolution.problem import Problem
from evolution.progress import Progress, Run, arrivals
from evolution.seen import Seen
from evolution.stress import fragile
from forven_core.config import Costs, EvolutionConfig, Indicator, Thesis
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.instrument import Instrument
from forven_core.markets.resampled import scaled_volatility
from forven_core.strategies import archetypes
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

CONFIG = EvolutionConfig(population=40)
NO_SLOTS = np.empty(0, np.int64)
ODD_NAME = 'it\'s {odd} "x"'


@pytest.fixture(scope="module")
def market():
    return noise_market("M", 1, years=1)


def problem_of(kind, market):
    if kind == "regime":
        return Problem([market], Costs(), CONFIG, thesis=Thesis(regime="calm"))
    if kind in ("plain", "quotes"):
        return Problem([market], Costs(), CONFIG, quotes=kind == "quotes")
    days = market.bars.timestamp[::24]
    values = Series(days, days + 3600, np.random.default_rng(0).normal(size=len(days)))
    market = replace(
        market,
        instrument=Instrument.PERPETUAL,
        funding=Series(days, days, values.value / 1e4),
        others={ODD_NAME: noise_market(ODD_NAME, 2, years=1)},
        series={"VIX": values, "FOMC": Series(days[5::20], days[5::20] - 10**6, values.value[5::20])},
    )
    return Problem(
        [market], Costs(), CONFIG, [ODD_NAME], ["VIX"], ["FOMC"], ODD_NAME if kind == "hedge" else None
    )


def random_genomes(grammar, count):
    with seeded("genomes"):
        genomes = [fresh(grammar) for _ in range(count)]
        for _ in range(8):
            genomes = [vary(each, random.choice(genomes), grammar) for each in genomes]
    return [each for each in genomes if program(each)]


@pytest.mark.parametrize("kind", ["plain", "inputs", "hedge", "quotes", "regime"])
def test_a_genomes_text_trades_exactly_as_the_genome_does(kind, market):
    problem = problem_of(kind, market)
    evaluator, backtester = EntryEvaluator(problem), Backtester(problem.markets[0], pessimistic=True)
    for part in range(3):
        evaluator.adopt(EntryEvaluator(problem).tabulate(part, 3))
    genomes = random_genomes(evaluator.grammar, 250)
    scores = evaluator.scored([encode(each) for each in genomes]).scores
    assert (scores["trades"] > 0).mean() > 0.6
    for genome, score in zip(genomes, scores, strict=True):
        strategy = parse(source(genome))
        backtester.require(strategy.inputs)
        assert backtester.score([strategy.program])[0] == score, strategy.source
        assert strategy.text == strategy.source
        assert len(strategy.hypothesis.split()) > 8
    expected = {
        "plain": ["higher("],
        "inputs": ["other(", "series(", "hours_until(", "funding"],
        "hedge": ["hedge ="],
        "quotes": ["bid ="],
        "regime": ["the market is calm"],
    }
    assert all(word in "".join(map(source, genomes)) for word in expected[kind])


def test_variation_invents_structure_and_leaves_parents_alone(market):
    grammar = EntryEvaluator(problem_of("plain", market)).grammar
    genomes = random_genomes(grammar, 300)
    assert len({tuple(gene.family for gene in each) for each in genomes}) > 200
    before = [encode(each) for each in genomes]
    with seeded("again"):
        for each in genomes:
            vary(each, genomes[0], grammar)
    assert [encode(each) for each in genomes] == before
    assert decode(before[0] + " no-such-gene", grammar) is None


def test_thresholds_are_free_of_price_level_and_nearly_of_volatility(market):
    evaluator, bars = EntryEvaluator(problem_of("plain", market)), market.bars
    texts = [encode(each) for each in random_genomes(evaluator.grammar, 200)]
    dearer = Bars(
        bars.timestamp,
        *(1024 * each for each in (bars.open, bars.high, bars.low, bars.close)),
        bars.volume / 8,
    )
    own, priced, calmed = (
        EntryEvaluator(problem_of("plain", each)).scored(texts).scores
        for each in (market, replace(market, bars=dearer), scaled_volatility(market, 0.5))
    )
    assert (own["behaviour"] == priced["behaviour"]).all()
    busy = own["trades"] > 30
    assert np.quantile(np.abs(np.log(calmed["trades"][busy] / own["trades"][busy])), 0.9) < 0.15


def test_a_rebuilt_island_carries_on_exactly_and_repeats_nothing(market):
    evaluator, seen = EntryEvaluator(problem_of("plain", market)), Seen()
    island = Island(evaluator)
    random.seed(5)
    state = random.getstate()
    first = island.advance(4, "a", [], NO_SLOTS)
    assert random.getstate() == state
    seen.update(first.slots)
    rebuilt = Island(EntryEvaluator(problem_of("plain", market)), first.population, seen.pack())
    second, again = (each.advance(4, "b", [], NO_SLOTS) for each in (island, rebuilt))
    assert (second.population, second.elites) == (again.population, again.elites)
    assert len({*first.slots, *second.slots}) == 2 * 4 * CONFIG.population


def test_a_thesis_confines_every_rule(market):
    thesis = Thesis(indicators=["rsi"], regime="rising", timeframe="8h")
    evaluator = EntryEvaluator(Problem([market], Costs(), CONFIG, thesis=thesis))
    backtester = Backtester(market)
    rising = dict(
        zip(market.bars.timestamp + 3600, backtester.values("close > sma(close, 720)"), strict=True)
    )
    population = Island(evaluator).advance(5, "a", [], NO_SLOTS).population
    assert len(population) > 10
    for genome in (decode(each, evaluator.grammar) for each in population):
        strategy = parse(source(genome))
        assert "rsi(" in strategy.source and "zscore(" not in strategy.source
        assert all(
            gene.steers or gene.values.get("lookback", gene.values.get("hold", 8)) >= 8 for gene in genome
        )
        assert all(rising[trade.entry_time] == 1 for trade in backtester.run(strategy).trades)


def test_every_indicator_that_a_thesis_can_name_exists_where_its_data_does(market):
    problem = problem_of("inputs", market)
    for name in get_args(Indicator):
        Grammar(replace(problem, thesis=Thesis(indicators=[name])))
    with pytest.raises(ForvenError, match="Nothing that the thesis allows can be measured on M"):
        Grammar(Problem([market], Costs(), CONFIG, thesis=Thesis(indicators=["funding"])))


def test_the_archetypes_found_a_new_population(market):
    grammars = [Grammar(problem_of(kind, market)) for kind in ("inputs", "quotes")]
    assert len({encode(each) for grammar in grammars for each in archetype_genomes(grammar)}) == len(
        ARCHETYPES
    )
    assert {*ARCHETYPES, "copy", "carry", "cross_sectional"} == set(archetypes.NAMES)
    evaluator, seen = EntryEvaluator(problem_of("plain", market)), Seen()
    seen.update(Island(evaluator).advance(1, "a", [], NO_SLOTS).slots)
    assert [seen.claim(program(each)) for each in archetype_genomes(evaluator.grammar)] == [None] * 4


def test_a_history_too_short_for_slow_exits_is_still_searched(market):
    short = replace(market, bars=market.bars[:100])
    assert len(Island(EntryEvaluator(problem_of("plain", short))).advance(10, "a", [], NO_SLOTS).slots) > 300


def test_survivors_are_the_undominated_first():
    points = np.random.default_rng(0).random((80, 3))
    front = {i for i, point in enumerate(points) if not (points < point).all(axis=1).any()}
    assert set(survivors(points, 80, first_front_only=True)) == front
    assert front < set(survivors(points, 50))
    assert set(points.argmin(axis=0)) <= set(survivors(points, 6))


def test_behaviour_is_measured_from_the_trades(market):
    rule = "short_entry = zscore(close, 24) > 2.8\nmax_bars = 6"
    (cell,) = cells(Backtester(market).score([parse(rule).program]))
    assert labels(cell) == {
        "holding": "4 to 12",
        "direction": "short",
        "exposure": "under 10%",
        "style": "reversal",
    }


def test_the_archive_keeps_each_cells_best_and_bans_the_evicted():
    weak, strong, other = (
        Elite(1, "a", 1.0, 1.0, 11),
        Elite(1, "b", 2.0, 1.0, 12),
        Elite(2, "c", 0.0, 1.0, 13),
    )
    archive = Archive()
    assert archive.offer([strong, weak, other]) == [strong, other]
    assert archive.evict([1]) == ([other], [12])
    assert archive.offer([strong._replace(genome="b again"), weak]) == [weak, other]


def test_fragile_means_losing_skill_somewhere_or_half_of_it_mostly():
    stressed = np.array([[1.8, 1.8, 0.9], [1.5, -0.1, 0.8], [0.3, 1.9, 1.9]])
    assert fragile(np.full(3, 2.0), stressed).tolist() == [False, True, True]


def test_migration_goes_round_a_ring_and_dreams_restart_islands_in_turn():
    config = EvolutionConfig(islands=3, migrants=1)
    populations = [["a1", "a2"], ["b1", "b2"], ["c1", "c2"]]

    def landed(dreaming, done):
        run = Run(dreaming=dreaming, seed=0, generations=1000)
        return arrivals(
            Progress(data="", seen_until=0, populations=populations, run=run, done=done), config, ""
        )

    assert landed(False, 100) == [(["c1"], False), (["a1"], False), (["b1"], False)]
    assert [[each.restart for each in landed(True, done)].index(True) for done in (100, 200, 300)] == [
        1,
        2,
        0,
    ]
