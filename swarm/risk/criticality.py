"""Risks that no single agent can see: the whole portfolio's drawdown, correlation and concentration."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from forven_core.ranges import within
from swarm.signals.correlation import Numbers, by_day, correlations

_CORRELATION_DAYS = 60
_MIN_COMMITTED = 0.5  # of the total; with less at work, moving as one endangers little


class Exposure(NamedTuple):
    """One agent as the monitor sees it, in money."""

    market: str
    capital: float
    pnl: float  # since its birth, open position included, changes of capital not
    position_value: float = 0.0  # negative when short
    days: Numbers = ()  # stamps and daily returns, as in a Track
    returns: Numbers = ()
    elsewhere: Sequence[tuple[str, float]] = ()  # its other positions: a market and a value each
    bar_gains: Sequence[tuple[int, float]] = ()  # since it was last observed: a closing time and a gain each
    diversified: bool = False  # It is never singled out for a drawdown: only the steps for everyone stop it.
    earlier_pnl: float = 0.0  # the part of `pnl` made before its stage, which a monitor new to it leaves out


class RiskReading(NamedTuple):
    value: float = 0.0
    agent: str | None = None  # the one that adds most to it


class Criticality(NamedTuple):
    drawdown: RiskReading
    correlation: RiskReading
    concentration: RiskReading


class CriticalityMonitor:
    """Correlation and concentration read 0 until they involve at least `min_agents` agents.

    `deepest` is the drawdown at the worst bar of the last observation, which may have been recovered since.
    """

    def __init__(self, min_agents: int = 5) -> None:
        self._min_agents = within("min_agents", min_agents, 2)
        self._pnl: dict[str, float] = {}
        self._equity_gain = 0.0
        self.deepest = RiskReading()
        self.rebase()

    def observe(
        self, holdings: Mapping[str, Exposure], total_capital: float, now: float, paused: Collection[str] = ()
    ) -> Criticality:
        """`total_capital` is what was paid in. One left out is forgotten, so report a retiring agent's final P&L.

        Paused agents count towards drawdown only: they are already on their way out of the market.
        """
        total = within("total_capital", total_capital, 1e-9)
        for name, holding in holdings.items():
            within(f"The P&L of {name}", holding.pnl)
            within(f"The position of {name}", holding.position_value)
        for name in holdings.keys() - self._pnl.keys():
            if earlier := holdings[name].earlier_pnl:  # its bars may be of that stage too
                self._pnl[name] = self._pnl_at_peak[name] = earlier
                holdings = {**holdings, name: holdings[name]._replace(bar_gains=())}
        active = {name: holding for name, holding in holdings.items() if name not in paused}
        singles, drawdowns = [name for name, each in active.items() if not each.diversified], []
        for pnl in self._turning_points(holdings, total):
            self._mark(pnl, total)
            losses = {name: self._pnl_at_peak.get(name, 0.0) - pnl[name] for name in singles}
            worst = max((name for name in losses if losses[name] > 0), key=losses.__getitem__, default=None)
            drawdowns.append(RiskReading(1 - self._of_peak, worst))
        self.deepest = max(drawdowns, key=lambda each: each.value)
        return Criticality(
            drawdowns[-1],
            self._correlation(active, total, now),
            self._concentration(active, total),
        )

    def rebase(self) -> None:
        """Makes the present the peak."""
        self._of_peak = 1.0
        self._pnl_at_peak = dict(self._pnl)

    def state(self) -> dict[str, Any]:
        return {
            "of_peak": self._of_peak,
            "equity_gain": self._equity_gain,
            "pnl": dict(self._pnl),
            "pnl_at_peak": dict(self._pnl_at_peak),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._of_peak, self._equity_gain = state["of_peak"], state["equity_gain"]
        self._pnl, self._pnl_at_peak = dict(state["pnl"]), dict(state["pnl_at_peak"])

    def _turning_points(self, holdings: Mapping[str, Exposure], total: float) -> list[dict[str, float]]:
        """Each agent's P&L at the new bars that decide the drawdown, in order of time, and then as it is now.

        They are the deepest trough, the peak before it, and the highest peak. Bars that close together count as one.
        """
        present = {name: float(holding.pnl) for name, holding in holdings.items()}
        rows = [(*bar, at) for at, holding in enumerate(holdings.values()) for bar in holding.bar_gains]
        if not rows:
            return [present]
        times, gains, owners = np.array(rows).T
        bars, owners = np.unique(times, return_inverse=True)[1], owners.astype(int)
        of_peak = self._of_peak * (1 + np.bincount(bars, gains).cumsum() / self._equity(total))
        trough = (of_peak / np.maximum.accumulate(np.maximum(of_peak, 1))).argmin()
        before = [self._pnl.get(name, 0.0) for name in holdings]
        points = [
            before + np.bincount(owners, gains * (bars <= bar), len(holdings))
            for bar in sorted({of_peak[: trough + 1].argmax(), trough, of_peak.argmax()})
        ]
        return [*(dict(zip(holdings, each.tolist(), strict=True)) for each in points), present]

    def _equity(self, total: float) -> float:
        return equity if (equity := total + self._equity_gain) > 0 else total

    def _mark(self, pnl: dict[str, float], total: float) -> None:
        """Compounds returns made of P&L alone, so that moving money in, out or around is no gain or loss."""
        gain = sum(each - self._pnl.get(name, 0.0) for name, each in pnl.items())
        self._of_peak *= max(1 + gain / self._equity(total), 0.0)
        self._equity_gain += gain
        self._pnl = pnl
        self._pnl_at_peak = {name: each for name, each in self._pnl_at_peak.items() if name in pnl}
        if self._of_peak >= 1:
            self.rebase()

    def _correlation(self, holdings: Mapping[str, Exposure], total: float, now: float) -> RiskReading:
        """The mean over pairs of agents, weighted by their capital."""
        if len(holdings) < self._min_agents:
            return RiskReading()
        series = [(holding.days, holding.returns) for holding in holdings.values()]
        pairs = correlations(by_day(series, now, _CORRELATION_DAYS))
        capital = np.array([holding.capital for holding in holdings.values()], float)
        weights = np.outer(capital, capital) * np.isfinite(pairs)
        judged = weights.any(axis=1)
        if judged.sum() < self._min_agents or capital[judged].sum() < _MIN_COMMITTED * total:
            return RiskReading()
        parts = (weights * np.nan_to_num(pairs)).sum(axis=1) / weights.sum()
        return RiskReading(float(parts.sum()), list(holdings)[parts.argmax()])

    def _concentration(self, holdings: Mapping[str, Exposure], total: float) -> RiskReading:
        """The largest net position in one market, over the total capital, idle capital included."""
        markets: dict[str, dict[str, float]] = defaultdict(dict)
        for name, holding in holdings.items():
            for market, value in ((holding.market, holding.position_value), *holding.elsewhere):
                if value:
                    markets[market][name] = markets[market].get(name, 0.0) + value
        crowded = [positions for positions in markets.values() if len(positions) >= self._min_agents]
        if not crowded:
            return RiskReading()
        positions = max(crowded, key=lambda positions: abs(sum(positions.values())))
        net = sum(positions.values())
        return RiskReading(abs(net) / total, max(positions, key=lambda name: positions[name] * net))
