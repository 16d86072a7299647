"""Scores weight genomes as one account after costs, and blends the best into the rule to be judged."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from evolution import stress
from evolution.evaluator import Evaluator
from evolution.memory import SIGNAL_TABLE_BYTES
from evolution.population import Genome, Population, encode
from evolution.problem import Problem
from evolution.progress import Found
from evolution.weights.account import LANES, Account, ScoredDays, SignalTables, tabulate
from evolution.weights.grammar import MAX_GENES, WeightGrammar, description_bits, niche
from evolution.weights.signals import Timescale, simple_signals
from evolution.weights.wording import source
from forven_core.markets.bars import Floats
from forven_core.markets.panel import Panel
from forven_core.stopping import stop_if_unwanted
from forven_core.strategies.blend import fit_blend
from forven_core.strategies.language import version_of

_FEWEST_SIGNALS = 8
_BATCH = 50  # genomes that pass through the rows together, and so share the processor's cache


class WeightEvaluator(Evaluator):
    """A score depends on nothing but its genome, so neither batches nor threads change a result."""

    max_genes = MAX_GENES
    front_size = 10  # each is backtested again in full, which is slow on a large universe

    def __init__(self, problem: Problem, threads: int = 1) -> None:
        super().__init__(problem)
        panel, self._scale = Panel(problem.markets), Timescale.of(problem)
        table_bytes = 4 * len(panel) * -(-len(problem.markets) // LANES) * LANES
        signals = simple_signals(
            problem, self._scale, max(_FEWEST_SIGNALS, SIGNAL_TABLE_BYTES // table_bytes)
        )
        self.grammar = WeightGrammar(signals, self._scale)
        self._days_per_year = panel.days_per_year
        self._account = Account(len(problem.markets), panel.days_per_year, self._scale.delays)
        self._threads = ThreadPoolExecutor(threads)

    def tabulate(self, part: int, parts: int) -> SignalTables:
        own = self.grammar.leaves[part::parts]
        signals = {gene.name: gene.signal.expression for gene in own if gene.signal}
        return tabulate(self.problem, self._scale, signals, with_prices=not part)

    def adopt(self, part: SignalTables) -> None:
        self._account.adopt(part)

    def simple_genomes(self) -> Iterator[Genome]:
        return self.grammar.simple()

    def start_generation(self) -> None:
        self.grammar.start_generation()

    def fresh(self) -> Genome:
        return self.grammar.fresh()

    def vary(self, parent: Genome, mate: Genome) -> Genome:
        return self.grammar.vary(parent, mate)

    def decode(self, text: str) -> Genome | None:
        return self.grammar.decode(text)

    def program(self, genome: Genome) -> bytes | None:
        return self.grammar.program(genome)

    def evaluate(self, genomes: list[Genome], programs: list[bytes]) -> Population:
        scores, bits = self._run(programs).scores, np.array(list(map(description_bits, genomes)))
        niches = np.array(list(map(niche, genomes)), np.int64)
        return Population(genomes, scores, bits, self.fitness.merit(scores, bits * np.log(2)), niches)

    def stressed(self, texts: Sequence[str], scenario: int, seed: Sequence[int]) -> Floats:
        """Resampled prices would break any signal slower than a block, so the account's own days are resampled.

        Positions are sized by risk, so twice the volatility changes only the costs, which it halves.
        """
        name = stress.SCENARIOS[scenario]
        cost_factor = {"doubled costs": 2, "doubled volatility": 0.5}.get(name, 1)
        skill = self._run(self.programs(self.decoded(texts)), cost_factor).skill
        if name == "resampled":
            skill = skill[:, stress.resampled_days(skill.shape[1], np.random.default_rng([*seed, scenario]))]
        return np.asarray(skill.mean(axis=1) / skill.std(axis=1).clip(1e-300) * np.sqrt(self._days_per_year))

    def skill_returns(self, genomes: Sequence[Genome]) -> Floats:
        return self._run(self.programs(genomes)).skill

    def found(self, genome: Genome, support: float) -> Found:
        return self._blended([genome], [1.0], support)

    def shortlist(self, ranked: Population, count: int, banned: Sequence[int] = ()) -> list[Found]:
        """One blend, chosen from every simple signal and from what was bred."""
        genomes = list({encode(each): each for each in (*self.simple_genomes(), *ranked.genomes)}.values())
        skill, volatility, scores = self._run(self.programs(genomes))
        allowed = ~np.isin(scores["behaviour"], np.array(banned, np.uint64))
        rows = np.flatnonzero(self.fitness.feasible(scores) & (volatility > 0) & allowed)
        if not len(rows):
            return []
        bits = np.array([description_bits(genomes[row]) for row in rows])
        shares, merit = fit_blend(skill[rows], self._days_per_year, bits, scores["cost_sharpe"][rows])
        held = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        weights = shares[held] / volatility[rows[held]]
        return [self._blended([genomes[row] for row in rows[held]], list(weights / weights.sum()), merit)]

    def _blended(self, genomes: Sequence[Genome], weights: Sequence[float], support: float) -> Found:
        """Its score is the search's own, of its first term."""
        text = source(genomes, weights, self.problem, self._scale)
        (score,) = self._account.run(self.programs(genomes[:1])).scores
        return Found(text, version_of(text), score, round(sum(map(description_bits, genomes))), support)

    def _run(self, programs: Sequence[bytes], cost_factor: float = 1.0) -> ScoredDays:
        """In order, programs that read the same table are run together."""
        stop_if_unwanted()
        ordered = sorted(programs)
        batches = [ordered[first : first + _BATCH] for first in range(0, len(ordered) or 1, _BATCH)]
        runs = self._threads.map(partial(self._account.run, cost_factor=cost_factor), batches)
        rows = [bisect_left(ordered, program) for program in programs]
        return ScoredDays(*(np.concatenate(each)[rows] for each in zip(*runs, strict=True)))
