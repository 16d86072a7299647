"""Searches and the gauntlet, as the research loop asks for them."""

from collections.abc import Callable, Sequence
from typing import get_args

from evolution.problem import Problem
from evolution.progress import Progress
from evolution.storing import members_until
from forven_core.config import HiveConfig, Indicator, Scope
from forven_core.errors import ForvenError
from forven_core.exchanges.fees import venue_costs
from forven_core.store import Stage, Store
from gauntlet.finalist import examine
from gauntlet.judge import Case


class BusyError(ForvenError):
    """The hive cannot work just now, through no fault of the task, which stays open."""


class Lab:
    """It stores evidence and returns only ids, so no figure of a look passes through it.

    `search` takes markets, a scope and a seed, and gives the finalist on open bars, if there is one.
    `judge` takes a strategy's look, unless a check on open bars now fails.
    """

    def __init__(
        self,
        store: Store,
        config: HiveConfig,
        search: Callable[[Sequence[str], Scope, int], str | None],
        judge: Callable[[str], object],
    ) -> None:
        self._store, self._config, self.search, self.judge = store, config, search, judge

    def screen(self, strategy_id: str) -> str:
        """Runs every check on open bars. Returns the version that was checked: tuning may have made a new one."""
        case = Case(self._store, strategy_id, self._config.gauntlet)
        if self._is_untried(case):
            contender = examine(self._store, case, tune=True)
            if self._is_untried(case := contender.case):
                case.close(contender.checks)
        return case.stored.id

    def leading_indicators(self, market: str) -> list[Indicator]:
        """Those of the best rule in the market's archive; none if it has no archive."""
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
