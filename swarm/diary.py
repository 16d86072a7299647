"""An agent's results by UTC day, pooled over its markets. A day that no later bar can change is summed and let go."""

import math
from array import array
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Market
from forven_core.trading import Activity
from swarm.steps import Entry
from swarm.tallies import Days

_EXPOSURE_DAYS = 90
_LEAST_PRICE = 1e-12  # a binary market can close at zero


class Written(NamedTuple):
    entries: list[Entry]  # from the earliest day that changed, and at least the latest
    record: Days  # of the present chapter


@dataclass
class _Page:
    """One market's latest day."""

    day: float = -1e18
    usual: float = 0.0  # the mean exposure of the 90 days before
    earlier: str = ""  # those days' stamps, summed exposures and bars; packed, since they change only daily
    growth: float = 1.0
    market_growth: float = 1.0
    profit: float = 0.0
    exposure: float = 0.0
    bars: int = 0

    def turned(self, day: int) -> "_Page":
        rows = array("d", b64decode(self.earlier))
        rows.extend((self.day, self.exposure, self.bars))
        del rows[: 3 * bisect_left(rows[::3], day - _EXPOSURE_DAYS * DAY_SECONDS)]
        return _Page(day, sum(rows[1::3]) / max(sum(rows[2::3]), 1), b64encode(rows).decode())

    @property
    def figures(self) -> list[float]:
        """Its return, its skill return and its profit. Skill leaves out what the usual exposure would have made."""
        net_return = self.growth - 1
        return [net_return, net_return - self.usual * (self.market_growth - 1), self.profit]


class Diary:
    """Markets have equal weights, and a closed one counts as flat. A day stays open until each has moved past it."""

    def __init__(self, markets: Iterable[str], since: int) -> None:
        self._pages = {name: _Page() for name in markets}
        self._open: dict[int, dict[str, list[float]]] = {}
        self._changed: set[int] = set()
        self._growth, self._profit = 1.0, 0.0  # over its whole life, up to the open days
        self.begin(since)

    def begin(self, since: int) -> None:
        """Starts the record afresh, from the day that holds this time."""
        self.since, self._record = since, Days()

    def add(self, activity: Activity, market: Market) -> None:
        """The bars that the activity closed, of which there are some, are the last of `market`."""
        closes = market.bars.close[-len(activity.times) - 1 :].tolist()
        closes = closes[:1] * (len(activity.times) + 1 - len(closes)) + closes
        growths, profits = (1 + activity.returns).tolist(), activity.pnl.tolist()
        exposures, page = activity.exposure.tolist(), self._pages[market.name]
        for day, first, end in _by_day(activity.times.tolist(), market.bar_seconds):
            if day != page.day:
                page = self._pages[market.name] = page.turned(day)
            page.growth *= max(math.prod(growths[first:end]), 0)
            page.market_growth *= max(closes[end], _LEAST_PRICE) / max(closes[first], _LEAST_PRICE)
            page.profit += sum(profits[first:end])
            page.exposure += sum(exposures[first:end])
            page.bars += end - first
            self._open.setdefault(day, {})[market.name] = page.figures
            self._changed.add(day)

    def write(self, profit_now: float, running: Collection[str]) -> Written:
        """`running` names the markets that may have more bars."""
        latest = max(self._open, default=0)
        settled_before = min((self._pages[name].day for name in running), default=latest)
        changed_from, self._changed = min(self._changed, default=latest), set()
        entries, record, growth, profit = [], self._record, self._growth, self._profit
        for day in sorted(self._open):
            returns, skill, gain = map(sum, zip(*self._open[day].values(), strict=True))
            net_return, skill_return = returns / len(self._pages), skill / len(self._pages)
            growth, profit = growth * (1 + net_return), profit + gain
            if day > self.since - DAY_SECONDS:
                record = record.then(net_return)
            if day >= changed_from:
                entries.append(
                    Entry(day, net_return, skill_return, growth, profit_now if day == latest else profit)
                )
            if day < settled_before:
                self._record, self._growth, self._profit = record, growth, profit
                del self._open[day]
        return Written(entries, record)

    def state(self) -> list[Any]:
        pages = {name: list(vars(page).values()) for name, page in self._pages.items()}
        return [pages, list(self._open.items()), self._record, self.since, self._growth, self._profit]

    def restore(self, state: list[Any]) -> None:
        pages, days, record, self.since, self._growth, self._profit = state
        self._pages = {name: _Page(*page) for name, page in pages.items()}
        self._open, self._record = dict(days), Days(*record)


def _by_day(close_times: list[int], bar_seconds: int) -> Iterator[tuple[int, int, int]]:
    """Each day's stamp, and the range of the bars that open in it."""
    first = 0
    while first < len(close_times):
        day = (close_times[first] - bar_seconds) // DAY_SECONDS * DAY_SECONDS
        end = bisect_left(close_times, day + DAY_SECONDS + bar_seconds, first)
        yield day, first, end
        first = end
