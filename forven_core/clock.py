"""Time, in seconds since 1970 UTC. Domain code is handed a clock and never reads the wall's."""

import time
from datetime import UTC, datetime, timedelta
from typing import Protocol

DAY_SECONDS = 86_400
YEAR_SECONDS = 365 * DAY_SECONDS
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock(Protocol):
    def now(self) -> float: ...


class SystemClock:
    def now(self) -> float:
        return time.time()


class SimulatedClock:
    """Stands still until it is set."""

    def __init__(self, time: float) -> None:
        self.time = time

    def now(self) -> float:
        return self.time


def utc(seconds: float) -> datetime:
    """The moment, to the whole second."""
    return _EPOCH + timedelta(seconds=int(seconds))


def iso(seconds: float) -> str:
    """Such as `2020-01-01T00:00:00Z`."""
    return utc(seconds).strftime("%Y-%m-%dT%H:%M:%SZ")
