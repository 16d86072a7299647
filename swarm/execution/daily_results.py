"""An agent's results by UTC day, pooled over its markets. A day that no later bar can change is summed and let go."""

from array import array
from base64 import b64decode
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Market
from forven_core.store.books import DayResult
from forven_core.strategies.skill import EXPOSURE_YEARS
from forven_core.trading import Activity
from swarm.execution.running_stats import ReturnStats

_LEAST_PRICE = 1e-12  # a binary market can close at zero


@dataclass
class _MarketDay:
    """One market's latest day."""

    day: float = -1e18
    usual: float = 0.0  # the mean exposure of the days before, from the first position
    usual_days: int = 0
    growth: float = 1.0
    market_growth: float = 1.0
    profit: float = 0.0
    held: float = (
        0.0  # summed over its bars' closes: the quantity, where the day began with a price and equity of 1
    )
    bars: int = 0

    def followed_by(self, day: int, days_per_year: float) -> "_MarketDay":
        """As in `forven_core.strategies.skill`, but days older than its span fade out, so that none need be kept."""
        exposure = (
            self.held / self.bars * self.market_growth / self.growth if self.held and self.growth else 0.0
        )
        days = min(self.usual_days + bool(self.usual_days or exposure), round(EXPOSURE_YEARS * days_per_year))
        return _MarketDay(day, self.usual + (exposure - self.usual) / max(days, 1), days)

    @classmethod
    def restored(cls, day: float, usual: float, usual_days: int | str, *rest: Any) -> "_MarketDay":
        if isinstance(usual_days, str):  # Format 1 packed up to 90 days: a stamp, summed exposures and bars.
            rows = array("d", b64decode(usual_days))
            means = (total / max(bars, 1) for total, bars in zip(rows[1::3], rows[2::3], strict=True))
            counted = list(dropwhile(lambda each: not each, means))
            usual, usual_days = sum(counted) / max(len(counted), 1), len(counted)
        return cls(day, usual, usual_days, *rest)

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
        closes = market.bars.close[-len(activity.times) - 1 :].clip(_LEAST_PRICE).tolist()
        closes = closes[:1] * (len(activity.times) + 1 - len(closes)) + closes
        growths, profits = (1 + activity.returns).clip(0).tolist(), activity.pnl.tolist()
        exposures, today = activity.exposure.tolist(), self._latest[market.name]
        for day, first, end in _by_day(activity.times.tolist(), market.bar_seconds):
            if day != today.day:
                today = self._latest[market.name] = today.followed_by(day, market.days_per_year)
            for bar in range(first, end):
                today.growth *= growths[bar]
                today.market_growth *= closes[bar + 1] / closes[bar]
                today.held += exposures[bar] * today.growth / today.market_growth
            today.profit += sum(profits[first:end])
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
        self._latest = {name: _MarketDay.restored(*today) for name, today in latest.items()}
        self._open, self._record = dict(days), ReturnStats(*record)


def _by_day(close_times: list[int], bar_seconds: int) -> Iterator[tuple[int, int, int]]:
    """Each day's stamp, and the range of the bars that open in it."""
    first = 0
    while first < len(close_times):
        day = (close_times[first] - bar_seconds) // DAY_SECONDS * DAY_SECONDS
        end = bisect_left(close_times, day + DAY_SECONDS + bar_seconds, first)
        yield day, first, end
        first = end
