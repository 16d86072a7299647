"""The figures of many rules of one kind on the same bars, by the kernel's batch paths."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from forven_core.markets.bars import Floats
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import FIGURES, max_drawdown
from forven_core.strategies.skill import sharpe


class GridHistory(History):
    def runs_in_batches(self, strategy: Strategy) -> bool:
        """Whether many rules of its kind are much faster together than one by one."""
        return strategy.holds_weights or self._is_plain(strategy)

    def figures(self, strategies: Sequence[Strategy]) -> tuple[list[dict[str, Any]], Floats]:
        """The `FIGURES` of each one's backtest, with no count of a weight rule's trades, and their skill returns."""
        if all(map(self._is_plain, strategies)):
            backtester = self._engines.backtester
            backtester.require(each for strategy in strategies for each in strategy.inputs)
            start = self.markets[0].bars.count_before(self.since)
            scores, skill = backtester.score_with_days([each.program for each in strategies], start)
            rows: Any = scores[list(FIGURES)].tolist()
        elif all(each.holds_weights for each in strategies):
            before, days = self._engines.weights.days(strategies)
            skill, equity = self._skill(before, days), np.cumprod(1 + days.returns, axis=1)
            sharpes = (sharpe(each, self.days_per_year) for each in (days.returns, skill))
            rows = zip(*sharpes, equity[:, -1] - 1, map(max_drawdown, equity), repeat(None))
        else:
            runs = [(run.figures, run.skill_returns) for run in map(self.as_backtest().run, strategies)]
            return [figures for figures, _ in runs], np.array([skill for _, skill in runs])
        return [dict(zip(FIGURES, row, strict=True)) for row in rows], skill
