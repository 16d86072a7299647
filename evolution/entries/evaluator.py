"""Scores entry-and-exit genomes, from tables of the grammar's clauses that are worked out once for all islands.

A comparison takes one bit a bar, where the indicators behind it take 64 each. So the few thousand that a grammar can
make fit in less memory than one island's cache of indicators would, and a genome then needs no indicator at all.
"""

from collections.abc import Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from deap import gp
from numpy.typing import NDArray

from cpp_ext import _kernel
from evolution import stress
from evolution.entries.consensus import VOTERS, Consensus
from evolution.entries.genes import Pair
from evolution.entries.genome import MAX_GENES, as_terms, decode, description_bits, niche, program
from evolution.entries.grammar import Grammar
from evolution.entries.survey import climb, proposals
from evolution.entries.variation import archetype_genomes, fresh, vary
from evolution.entries.wording import blend_source, source
from evolution.evaluator import Evaluator
from evolution.population import Genome, Population
from evolution.problem import Problem
from evolution.progress import Found
from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs
from forven_core.markets.bars import Floats, Market
from forven_core.markets.instrument import Instrument
from forven_core.strategies.backtester import Backtester, Scores, Table
from forven_core.strategies.code import Code, Input, store
from forven_core.strategies.history import History
from forven_core.strategies.language import parse, version_of
from forven_core.strategies.skill import sharpe
from forven_core.strategies.universe_tables import costs_in

_CACHED_SERIES = 16  # enough, since clauses come in the order of what they measure
_STORE = store("long_entry")
_STYLE = ("time_in_market", "mean_bars_held", "long_share", "trend_share")


class TablePart(NamedTuple):
    """One island's part of the work."""

    clauses: slice  # of the grammar's
    pairs: list[Pair]  # their instructions
    tables: list[Table]  # one for each market


class Scorer:
    """Several markets are scored as one account, in which those listed on a day have equal shares.

    Each one's own usual exposure is taken off, which is close enough to rank by.
    The figures shown to people come from a backtest of the account.
    """

    def __init__(
        self, markets: Sequence[Market], costs: Costs, cache_megabytes: int, inputs: Set[Input]
    ) -> None:
        share = max(1, cache_megabytes // len(markets))
        self.backtesters = [
            Backtester(market, costs_in(market, costs), share, pessimistic=True) for market in markets
        ]
        for backtester in self.backtesters:
            backtester.require(inputs)
        own = [np.unique(market.bars.timestamp // DAY_SECONDS) for market in markets]
        days = np.unique(np.concatenate(own))
        self._listed = np.sum([(each[0] <= days) & (days <= each[-1]) for each in own], axis=0)
        self._columns = [np.searchsorted(days, each) for each in own]
        self._days_per_year = max(market.days_per_year for market in markets)

    def adopt(self, tables: Sequence[Table]) -> None:
        """A table for each market."""
        for backtester, table in zip(self.backtesters, tables, strict=True):
            backtester.adopt(table)

    def score(self, programs: Sequence[bytes], pessimistic: bool = True) -> Scores:
        """Ranking needs pessimistic fills. The figures shown to people are a backtest's."""
        if len(self.backtesters) == 1 or not programs:
            return self.backtesters[0].with_fills(pessimistic).score(programs)
        return self._account(programs, pessimistic)[0]

    def truth(self, condition: bytes) -> NDArray[np.bool_]:
        """On each of the first market's bars, whether the condition with these instructions holds."""
        return self.backtesters[0].values(Code(condition, is_condition=True)) > 0

    def skill_returns(self, programs: Sequence[bytes]) -> Floats:
        """Shaped (programs, days)."""
        return self._account(programs, True)[1]

    def _account(self, programs: Sequence[bytes], pessimistic: bool) -> tuple[Scores, Floats]:
        skill, scores = np.zeros((len(programs), len(self._listed))), np.zeros(len(programs), _kernel.SCORE)
        for backtester, columns in zip(self.backtesters, self._columns, strict=True) if programs else ():
            own, days = backtester.with_fills(pessimistic).score_with_days(programs)
            shares = 1 / self._listed[columns]
            skill[:, columns] += days * shares
            scores["cost_sharpe"] += own["cost_sharpe"] * days.std(axis=1) * shares.sum() / len(self._listed)
            for name in ("trades", "behaviour"):
                scores[name] += own[name]
            for name in _STYLE:
                scores[name] += own[name] * own["trades"]
        for name in _STYLE:
            scores[name] /= np.maximum(scores["trades"], 1)
        equity = np.cumprod(np.maximum(1 + skill, 0), axis=1)
        scores["sharpe"] = scores["skill_sharpe"] = sharpe(skill, self._days_per_year)
        scores["cost_sharpe"] /= np.maximum(skill.std(axis=1), 1e-300)
        scores["total_return"] = equity[:, -1] - 1
        scores["daily_drawdown"] = 1 - (equity / np.maximum.accumulate(np.maximum(equity, 1), axis=1)).min(
            axis=1
        )
        return scores, skill


class EntryEvaluator(Evaluator):
    """Each thread scores a slice with a cache of its own, while the kernel has released the GIL.

    A score depends on nothing but its genome, so the count of threads never changes a result.
    """

    max_genes = MAX_GENES
    program = staticmethod(program)

    def __init__(self, problem: Problem, threads: int = 1) -> None:
        super().__init__(problem)
        self.grammar = Grammar(problem)
        self._scorers = [
            Scorer(problem.ranked_markets, problem.costs, self.config.cache_megabytes, self.grammar.inputs)
            for _ in range(threads)
        ]
        self._scorer, self._threads = self._scorers[0], ThreadPoolExecutor(threads)

    def tabulate(self, part: int, parts: int) -> TablePart:
        count, markets = len(self.grammar.clauses), self.problem.markets
        clauses = slice(count * part // parts, count * (part + 1) // parts)
        pairs = [clause.pair for clause in self.grammar.clauses[clauses]]
        programs = [side + _STORE for pair in pairs for side in pair]
        room = self.problem.table_bytes // parts // len(markets)
        tables = []
        for market, backtester in zip(markets, self._scorer.backtesters, strict=True):
            # A cache of its own is freed afterwards, but on a large market the copy of the bars would cost more.
            if (
                megabytes := _CACHED_SERIES * market.bars.close.nbytes >> 20
            ) < self.config.cache_megabytes // 2:
                backtester = Backtester(market, cache_megabytes=megabytes)
                backtester.require(self.grammar.inputs)
            tables.append(backtester.tabulate(programs, room))
        return TablePart(clauses, pairs, tables)

    def adopt(self, part: TablePart) -> None:
        for clause, pair in zip(self.grammar.clauses[part.clauses], part.pairs, strict=True):
            clause.pair = pair
        for scorer in self._scorers:
            scorer.adopt(part.tables)

    def first_genomes(self) -> Iterator[Genome]:
        return archetype_genomes(self.grammar)

    def fresh(self) -> Genome:
        return fresh(self.grammar)

    def vary(self, parent: Genome, mate: Genome) -> Genome:
        return vary(parent, mate, self.grammar)

    def decode(self, text: str) -> Genome | None:
        return decode(text, self.grammar)

    def evaluate(self, genomes: list[Genome], programs: list[bytes]) -> Population:
        size = len(programs) // len(self._scorers)
        pending = [
            self._threads.submit(scorer.score, programs[number * size : (number + 1) * size])
            for number, scorer in enumerate(self._scorers[1:])
        ]
        last = self._scorer.score(programs[len(pending) * size :])
        scores = np.concatenate([*(each.result() for each in pending), last], dtype=last.dtype)
        bits = np.array([description_bits(genome) for genome in genomes], float)
        niches = np.array([niche(genome) for genome in genomes], np.int64)
        return Population(genomes, scores, bits, self.fitness.merit(scores, bits), niches)

    def stressed(self, texts: Sequence[str], scenario: int, seed: Sequence[int]) -> Floats:
        markets, costs = stress.scenario(scenario, self.problem.ranked_markets, self.problem.costs, seed)
        scorer = Scorer(markets, costs, self.config.cache_megabytes // 8, self.grammar.inputs)
        return scorer.score(self.programs(self.decoded(texts)))["skill_sharpe"]

    def skill_returns(self, genomes: Sequence[Genome]) -> Floats:
        return self._scorer.skill_returns(self.programs(genomes))

    def found(self, genome: Genome, support: float) -> Found:
        text = source(genome)
        (score,) = self._scorer.score(self.programs([genome]), pessimistic=False)
        return Found(text, version_of(text), score, description_bits(genome), support)

    def shortlist(self, ranked: Population, count: int, banned: Sequence[int] = ()) -> list[Found]:
        """What was bred competes with a survey of the simple rules. A blend leads where it promises more than any."""
        (market, *others), problem = self.problem.ranked_markets, self.problem
        plain = not (others or problem.hedge or problem.quotes or market.instrument is Instrument.BINARY)
        if plain:
            costs = costs_in(market, problem.costs)
            cost = (costs.fee_bps + costs.slippage_bps) / 1e4
            ranked = Population.join(
                ranked, self._tested(proposals(self.grammar, market, cost, self._scorer.truth))
            )
        voters = _leaders(climb(self.grammar, ranked, self._tested), banned)
        if not voters.genomes:
            return []
        returns = self.skill_returns(voters.genomes)
        consensus = Consensus(returns, voters)
        expected, support = consensus.expected(returns, voters), consensus.support(returns)
        rows = np.argsort(-expected, kind="stable")[:count].tolist()
        found = [self.found(voters.genomes[row], float(support[row])) for row in rows]
        blend = self._blend(consensus, voters, float(expected.max()), banned) if plain else None
        return [blend, *found][:count] if blend else found

    def _blend(
        self, consensus: Consensus, voters: Population, to_beat: float, banned: Sequence[int]
    ) -> Found | None:
        forms = dict.fromkeys(term for each in voters.genomes for term in as_terms(each, self.grammar))
        terms = _leaders(self._tested([gp.PrimitiveTree(each) for each in forms]), banned)
        if not terms.genomes:
            return None
        returns = self.skill_returns(terms.genomes)
        weights = consensus.blend(returns, terms, to_beat)
        held = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        if len(held) < 2:
            return None
        text = blend_source(terms[held].genomes, weights[held].tolist())
        score = terms.scores[held][0]
        history = History(self.problem.markets, self.problem.costs).as_backtest()
        for name, value in history.run(parse(text)).figures.items():
            score[name] = value
        return Found(text, version_of(text), score, int(terms.bits[held].sum()), consensus.merit)

    def _tested(self, genomes: list[Genome]) -> Population:
        """Those that could trade."""
        tradable = [(genome, code) for genome in genomes if (code := program(genome))]
        return self.evaluate([genome for genome, _ in tradable], [code for _, code in tradable])


def _leaders(pool: Population, banned: Sequence[int]) -> Population:
    ranked = pool.ranked(banned)
    return ranked[np.arange(min(VOTERS, len(ranked.genomes)))]
