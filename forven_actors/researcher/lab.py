"""Searches and the gauntlet, as the research loop asks for them."""

from collections.abc import Sequence
from typing import get_args

from daemon.research.ports import BusyError
from evolution.problem import Problem
from evolution.progress import Progress
from evolution.storing import members_until
from forven_actors.campaigns.judging import run_gauntlet
from forven_actors.operations.local import LocalHive
from forven_actors.operations.searches import Research
from forven_core.config import Indicator, Scope
from forven_core.errors import ForvenError
from forven_core.exchanges.fees import venue_costs
from forven_core.store import Stage
from gauntlet.finalist import examine
from gauntlet.judge import Case


class HiveLab:
    def __init__(self, hive: LocalHive) -> None:
        self._hive, self._store, self._config = hive, hive.store, hive.config

    def search(self, markets: Sequence[str], scope: Scope, seed: int) -> str | None:
        try:
            self._hive.connect()
        except ForvenError as error:
            raise BusyError(str(error)) from error
        return self._hive.run(
            Research(markets=markets, seed=seed, scope=scope, look=False, report=False)
        ).finalist

    def screen(self, strategy_id: str) -> str:
        case = Case(self._store, strategy_id, self._config.gauntlet)
        if self._is_untried(case):
            contender = examine(self._store, case, tune=True)
            if self._is_untried(case := contender.case):
                case.close(contender.checks)
        return case.stored.id

    def judge(self, strategy_id: str) -> None:
        # Not the RunGauntlet operation, which would judge it at today's costs, and so as another strategy.
        run_gauntlet(strategy_id, config=self._config.gauntlet, store=self._store)

    def leading_indicators(self, market: str) -> list[Indicator]:
        costs = venue_costs(self._store, [market], self._config.costs)
        members = members_until(self._store, [market], self._store.markets.open_until([market]))
        problem = Problem(members, costs, self._config.evolution, asked_for=[market])
        saved = self._store.checkpoints.load(f"population {problem.question}")
        progress = Progress(**saved["progress"]) if saved else None
        if not progress or not progress.elites or progress.seen_until > problem.last_bar:
            return []
        genes = max(progress.elites, key=lambda elite: elite.merit).genome.split()
        return [name for name in get_args(Indicator) if any(gene.startswith(name) for gene in genes)]

    def _is_untried(self, case: Case) -> bool:
        """New evidence would replace the verdict of one that has been judged."""
        looked = any(each.look for each in self._store.evidence.history(case.stored.id))
        return not looked and case.stored.stage in (Stage.QUICK_SCREEN, Stage.GAUNTLET)
