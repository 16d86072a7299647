"""Weights from a file: the simulator, and every check that needs no rule. They can never be certified."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import xxhash

from forven_core.clock import iso
from forven_core.config import Costs, GauntletConfig
from forven_core.errors import DataError
from forven_core.evidence import Check
from forven_core.markets.bars import Floats, Ints, Market, bar_closes
from forven_core.markets.panel import Panel
from forven_core.markets.pushes import PUSHED, as_series
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.result import Backtest
from gauntlet import readiness
from gauntlet.bootstrap import run_bootstrap_robustness
from gauntlet.cpcv import run_cpcv_pbo
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.examination import tradable
from gauntlet.judge import unfunded
from gauntlet.look_ahead import look_ahead
from gauntlet.screen import Observations, quick_screen
from gauntlet.structural import capacity
from gauntlet.subject import Holdout, Subject


class WeightFile:
    """A row is decided at the close of the last bar that opened by its time, and stands until the next row.

    The last row stands for as long as rows usually do. `markets` are cut to that span, and hold the rows as pushes.
    """

    def __init__(self, markets: Sequence[Market], times: Ints, weights: Floats, costs: Costs) -> None:
        """`weights` are shaped (times, markets)."""
        self._given, self._costs = (markets, times, weights), costs
        panel = Panel(markets)
        closes = bar_closes(panel.timestamp, panel.bar_seconds)
        rows = panel.timestamp.searchsorted(times, "right") - 1
        usable = np.flatnonzero((rows >= 0) & (rows < len(panel) - 1))
        if not len(usable):
            raise DataError(
                f"The weights run from {iso(times[0])[:10]} to {iso(times[-1])[:10]}, and the bars that may be "
                f"tested from {iso(panel.timestamp[0])[:10]} to {iso(panel.timestamp[-1])[:10]}. Give weights "
                "for those dates or, for sealed bars, --unseal, which is a look."
            )
        kept = usable[np.append(np.diff(rows[usable]) > 0, True)]  # the last of those in one bar
        self.rows, self.merged_rows = len(kept), len(usable) - len(kept)
        spacing = int(np.median(np.diff(rows[kept]))) if len(kept) > 1 else len(panel)
        last = len(panel) if rows[-1] == len(panel) - 1 else rows[kept[-1]] + spacing
        first, until = int(panel.timestamp[rows[kept[0]]]), int(closes[min(last, len(panel) - 1)])

        # Named by its content, so that the same file costs one look and any other costs its own.
        name = "file " + xxhash.xxh3_64_hexdigest(times.tobytes() + weights.tobytes())
        self.strategy = parse(f'"""Weights from a file."""\nweight = pushed("{name}", "99999d")')
        self.a_bar_late = parse(f'weight = lag(pushed("{name}", "99999d"), 1)')
        pushes = as_series([each.name for each in markets], closes[rows[kept]], weights[kept])
        cut = (replace(each, series={PUSHED + name: pushes}).before(until) for each in markets)
        self.markets = _from(list(cut), first)

    def trades_before(self, time: int) -> bool:
        """Whether a bar that it trades has closed by then."""
        panel = Panel(self.markets)
        return bool(bar_closes(panel.timestamp, panel.bar_seconds)[1] <= time)

    def before(self, time: int) -> Self:
        markets, times, weights = self._given
        return type(self)([each.before(time) for each in markets], times, weights, self._costs)

    def history(self, since: int | None = None) -> History | None:
        """Trading starts flat, with the row that stood before `since`. None if there are no bars from then."""
        if since is None:
            return History(self.markets, self._costs)
        stamps = Panel(self.markets).timestamp
        if (row := int(stamps.searchsorted(since))) == len(stamps):
            return None
        return History(_from(self.markets, int(stamps[max(row - 1, 0)])), self._costs)

    def checks(self, history: History, config: GauntletConfig) -> list[Check]:
        """Those that the gauntlet runs on open bars, less any that reads or moves a rule's numbers."""
        subject = Subject(self.strategy, history, config)
        checks, held = quick_screen(subject), subject.backtest.holdings
        gains = dict(zip(held.names, held.contributions, strict=True))
        if enough(subject.backtest):
            checks += [
                readiness.monte_carlo(subject),
                readiness.cost_stress(subject),
                *tradable(subject),
                readiness.regime_split(subject),
                *subject.stress,
                capacity(subject),
            ]
        holds = (
            look_ahead(history.markets, self.strategy, history.until, gains),
            unfunded(history.markets, None),
        )
        return _reworded([*filter(None, holds), *checks])

    def gates(self, history: History, config: GauntletConfig, looks: int) -> list[Check]:
        """Walk-forward refits a rule, and structural validation asks for its idea. These three need neither."""
        holdout = Holdout(Subject(self.strategy, history, config), history, looks)
        gates = (run_deflated_sharpe, run_cpcv_pbo, run_bootstrap_robustness)
        return _reworded([run(holdout) for run in gates]) if enough(holdout.backtest) else []


def enough(backtest: Backtest) -> bool:
    found = Observations.of(backtest)
    return found.found >= found.needed


def _from(markets: Sequence[Market], time: int) -> list[Market]:
    cut = (replace(each, bars=each.bars[each.bars.count_before(time) :], columns={}) for each in markets)
    return [each for each in cut if len(each.bars)]


def _reworded(checks: Sequence[Check]) -> list[Check]:
    return [
        each.model_copy(update={"reason": each.reason.replace("open bars", "bars checked")})
        for each in checks
    ]
