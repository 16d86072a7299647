"""An agent's results by UTC day, pooled over its markets. A day that no later bar can change is summed and let go."""

import math
from array import array
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Market
from forven_core.store.books import DayResult
from forven_core.trading import Activity
from swarm.running_stats import ReturnStats

_EXPOSURE_DAYS = 90
_LEAST_PRICE = 1e-12  # a binary market can close at zero


@dataclass
class _MarketDay:
    """One market's latest day."""

    day: float = -1e18
    usual: float = 0.0  # the mean exposure of the 90 days before
    earlier: str = ""  # those days' stamps, summed exposures and bars; packed, since they change only daily
    growth: float = 1.0
    market_growth: float = 1.0
    profit: float = 0.0
    exposure: float = 0.0
    bars: int = 0

    def followed_by(self, day: int) -> "_MarketDay":
        rows = array("d", b64decode(self.earlier))
        rows.extend((self.day, self.exposure, self.bars))
        del rows[: 3 * bisect_left(rows[::3], day - _EXPOSURE_DAYS * DAY_SECONDS)]
        return _MarketDay(day, sum(rows[1::3]) / max(sum(rows[2::3]), 1), b64encode(rows).decode())

    @property
    def figures(self) -> list[float]:
        """Its return, its skill return and its profit. Skill leaves out what the usual exposure would have made."""
        net_return = self.growth - 1
        return [net_return, net_return - self.usual * (self.market_growth - 1), self.profit]


class DailyResults:
    """Markets have equal weights, and a closed one counts as flat. A day stays open until each has moved past it."""

    def __init__(self, markets: Iterable[str], since: int) -> None:
        self._latest = {name: _MarketDay() for name in markets}
        self._open: dict[int, dict[str, list[float]]] = {}
        self._changed: set[int] = set()
        self._growth, self._profit = 1.0, 0.0  # over its whole life, up to the open days
        self.begin(since)

    def begin(self, since: int) -> None:
        """Starts the record afresh, from the day that holds this time."""
        self.since, self._record = since, ReturnStats()

    def add(self, activity: Activity, market: Market) -> None:
        """The bars that the activity closed, of which there are some, are the last of `market`."""
        closes = market.bars.close[-len(activity.times) - 1 :].tolist()
        closes = closes[:1] * (len(activity.times) + 1 - len(closes)) + closes
        growths, profits = (1 + activity.returns).tolist(), activity.pnl.tolist()
        exposures, today = activity.exposure.tolist(), self._latest[market.name]
        for day, first, end in _by_day(activity.times.tolist(), market.bar_seconds):
            if day != today.day:
                today = self._latest[market.name] = today.followed_by(day)
            today.growth *= max(math.prod(growths[first:end]), 0)
            today.market_growth *= max(closes[end], _LEAST_PRICE) / max(closes[first], _LEAST_PRICE)
            today.profit += sum(profits[first:end])
            today.exposure += sum(exposures[first:end])
            today.bars += end - first
            self._open.setdefault(day, {})[market.name] = today.figures
            self._changed.add(day)

    def settle(self, profit_now: float, running: Collection[str]) -> tuple[list[DayResult], ReturnStats]:
        """The days from the earliest that changed, and the present stage's record. `running` may have more bars."""
        latest = max(self._open, default=0)
        settled_before = min((self._latest[name].day for name in running), default=latest)
        changed_from, self._changed = min(self._changed, default=latest), set()
        entries, record, growth, profit = [], self._record, self._growth, self._profit
        for day in sorted(self._open):
            returns, skill, gain = map(sum, zip(*self._open[day].values(), strict=True))
            net_return, skill_return = returns / len(self._latest), skill / len(self._latest)
            growth, profit = growth * (1 + net_return), profit + gain
            if day > self.since - DAY_SECONDS:
                record = record.then(net_return)
            if day >= changed_from:
                entries.append(
                    DayResult(day, net_return, skill_return, growth, profit_now if day == latest else profit)
                )
            if day < settled_before:
                self._record, self._growth, self._profit = record, growth, profit
                del self._open[day]
        return entries, record

    def state(self) -> list[Any]:
        latest = {name: list(vars(today).values()) for name, today in self._latest.items()}
        return [latest, list(self._open.items()), self._record, self.since, self._growth, self._profit]

    def restore(self, state: list[Any]) -> None:
        latest, days, record, self.since, self._growth, self._profit = state
        self._latest = {name: _MarketDay(*today) for name, today in latest.items()}
        self._open, self._record = dict(days), ReturnStats(*record)


def _by_day(close_times: list[int], bar_seconds: int) -> Iterator[tuple[int, int, int]]:
    """Each day's stamp, and the range of the bars that open in it."""
    first = 0
    while first < len(close_times):
        day = (close_times[first] - bar_seconds) // DAY_SECONDS * DAY_SECONDS
        end = bisect_left(close_times, day + DAY_SECONDS + bar_seconds, first)
        yield day, first, end
        first = end
