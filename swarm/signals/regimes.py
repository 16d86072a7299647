"""Each market's present regime, from days that have ended. It is harder to enter a regime than to stay in it."""

import math
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Market
from swarm.signals.lead_lag import daily_moves

_USUAL_DAYS, _TREND_DAYS, _STORM_DAYS = 120, 30, 10
_FEWEST_DAYS = 40
_CONFIRM_DAYS = 3  # running, on which a new regime must show
_DWELL_DAYS = 10  # only a storm ends a regime that is younger
_TREND_ENTER, _TREND_STAY = 2.0, 0.5  # the month's move, in its own standard errors
_STORM_ENTER, _STORM_STAY = 2.0, 1.3  # recent volatility over the usual


class WatchedRegime(StrEnum):
    Ranging = "ranging"
    Rising = "rising"
    Falling = "falling"
    Stormy = "stormy"


class RegimeChange(NamedTuple):
    market: str
    before: WatchedRegime
    after: WatchedRegime
    at: float  # the end of the day that confirmed it


class _Watch(NamedTuple):
    regime: str = WatchedRegime.Ranging
    since: float = 0.0
    seen: float = 0.0  # the end of the last day read
    candidate: str = WatchedRegime.Ranging
    streak: int = 0


class RegimeWatch:
    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = {}

    def regime(self, market: str) -> WatchedRegime:
        return WatchedRegime(self._watches.get(market, _Watch()).regime)

    def update(self, market: Market, now: float) -> list[RegimeChange]:
        """Reads each day that has ended since the last call; the first call starts from the latest."""
        today = now // DAY_SECONDS * DAY_SECONDS
        watch = self._watches.get(market.name, _Watch(seen=today - DAY_SECONDS))
        if watch.seen >= today:
            return []
        # Twice the days, for markets that close at weekends.
        stamps, moves = daily_moves(market, now, 2 * _USUAL_DAYS + int((today - watch.seen) // DAY_SECONDS))
        changes = []
        for day in np.flatnonzero(stamps >= watch.seen).tolist():
            end, held = float(stamps[day]) + DAY_SECONDS, WatchedRegime(watch.regime)
            shown = _shown(moves[: day + 1][-_USUAL_DAYS:], held)
            streak = watch.streak + 1 if shown == watch.candidate else 1
            watch = watch._replace(seen=end, candidate=shown, streak=streak)
            settled = shown is WatchedRegime.Stormy or end - watch.since >= _DWELL_DAYS * DAY_SECONDS
            if shown is not held and streak >= _CONFIRM_DAYS and settled:
                changes.append(RegimeChange(market.name, held, shown, end))
                watch = watch._replace(regime=shown, since=end)
        self._watches[market.name] = watch
        return changes

    def state(self) -> dict[str, Any]:
        return {market: list(watch) for market, watch in self._watches.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._watches = {market: _Watch(*watch) for market, watch in state.items()}


def _shown(moves: Floats, held: WatchedRegime) -> WatchedRegime:
    if len(moves) < _FEWEST_DAYS:
        return held
    usual, recent, month = (
        math.sqrt(np.mean(part**2))
        for part in (moves[:-_STORM_DAYS], moves[-_STORM_DAYS:], moves[-_TREND_DAYS:])
    )
    if recent > usual * (_STORM_STAY if held is WatchedRegime.Stormy else _STORM_ENTER):
        return WatchedRegime.Stormy
    trend = moves[-_TREND_DAYS:].sum() / (month * math.sqrt(_TREND_DAYS)) if month else 0.0
    direction = WatchedRegime.Rising if trend > 0 else WatchedRegime.Falling
    return (
        direction
        if abs(trend) > (_TREND_STAY if held is direction else _TREND_ENTER)
        else WatchedRegime.Ranging
    )
