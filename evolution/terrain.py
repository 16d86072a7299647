"""What stays the same throughout a search: its markets, its grammar, and the caches that have warmed on them."""

from collections.abc import Sequence

import numpy as np

from evolution import stress
from evolution.archive import Elite
from evolution.consensus import VOTERS, outlook
from evolution.fitness import Scorer, Yardstick
from evolution.genome import Genome, decode, description_bits, niche, program
from evolution.grammar import Grammar
from evolution.ground import Ground
from evolution.group import Group
from evolution.outcomes import Findings, Found
from evolution.selection import objectives, survivors
from evolution.tables import Share, tabulate
from evolution.wording import source
from forven_core.markets.bars import Floats
from forven_core.strategies.language import version_of

FRONT_SIZE = 30


class Terrain:
    def __init__(self, ground: Ground) -> None:
        self._ground, self.config = ground, ground.config
        self.grammar = Grammar(ground)
        self._scorer = Scorer(ground.markets, ground.costs, self.config.cache_megabytes, self.grammar.inputs)
        self._yardstick = Yardstick.of(ground.markets, self.config)

    def tabulate(self, part: int, parts: int) -> Share:
        return tabulate(self._ground, self.grammar, part, parts)

    def adopt(self, share: Share) -> None:
        for clause, pair in zip(self.grammar.clauses[share.clauses], share.pairs, strict=True):
            clause.pair = pair
        self._scorer.adopt(share.tables)

    def group(self, genomes: list[Genome], programs: list[bytes]) -> Group:
        scores = self._scorer.score(programs)
        bits = np.array([description_bits(genome) for genome in genomes], float)
        niches = np.array([niche(genome) for genome in genomes], np.int64)
        return Group(genomes, scores, bits, self._yardstick.merit(scores, bits), niches)

    def scored(self, texts: Sequence[str]) -> Group:
        """Leaves out any genome that this grammar cannot express."""
        genomes = self._decoded(texts)
        return self.group(genomes, _programs(genomes))

    def elites(self, texts: Sequence[str]) -> list[Elite]:
        return self.scored(texts).elites()

    def stressed(self, texts: Sequence[str], scenario: int, seed: Sequence[int]) -> Floats:
        """Each genome's skill Sharpe in one of the stress scenarios."""
        markets, costs = stress.scenario(scenario, self._ground.markets, self._ground.costs, seed)
        scorer = Scorer(markets, costs, self.config.cache_megabytes // 8, self.grammar.inputs)
        return scorer.score(_programs(self._decoded(texts)))["skill_sharpe"]

    def findings(self, texts: Sequence[str], banned: Sequence[int], shortlist: int) -> Findings:
        """Of these genomes, the Pareto front, and the `shortlist` that promise most."""
        group = self.scored(texts)
        group.merit[np.isin(group.scores["behaviour"], np.array(banned, np.uint64))] = -np.inf
        group = group[group.best_rows(group.scores["behaviour"])]
        front = survivors(objectives(group.scores, group.bits), FRONT_SIZE, first_front_only=True).tolist()
        support, promising = group.merit.copy(), []
        if shortlist and group.genomes:
            voters = group[np.arange(min(VOTERS, len(group.genomes)))]
            returns = self._scorer.skill_returns(_programs(voters.genomes))
            expected, support[: len(returns)] = outlook(returns, voters.scores, voters.bits, voters.merit)
            promising = np.argsort(-expected, kind="stable")[:shortlist].tolist()

        def found(row: int) -> Found:
            text = source(group.genomes[row])
            (score,) = self._scorer.score(_programs([group.genomes[row]]), pessimistic=False)
            return Found(text, version_of(text), score, int(group.bits[row]), float(support[row]))

        return Findings(
            list(map(found, front)), list(map(found, promising)), float(group.merit.max(initial=-np.inf))
        )

    def skill_returns(self, texts: Sequence[str]) -> Floats:
        return self._scorer.skill_returns(_programs(self._decoded(texts)))

    def _decoded(self, texts: Sequence[str]) -> list[Genome]:
        return [genome for text in texts if (genome := decode(text, self.grammar))]


def _programs(genomes: Sequence[Genome]) -> list[bytes]:
    return [program(genome) or b"" for genome in genomes]
