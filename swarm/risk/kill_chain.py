"""Graded answers to portfolio-wide risk. Whatever trips stays tripped until a person resets it."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from forven_core.ranges import within
from swarm.risk.criticality import Criticality, CriticalityMonitor, Exposure, RiskReading


class Severity(StrEnum):
    """In order of severity."""

    Clear = "clear"
    PauseAgent = "pause_agent"  # it opens nothing; its exits still work
    ShrinkAll = "shrink_all"
    PauseAll = "pause_all"
    FlattenAll = "flatten_all"


# The share of the drawdown limit at which each step trips.
DRAWDOWN_STEPS = {
    Severity.PauseAgent: 0.4,
    Severity.ShrinkAll: 0.6,
    Severity.PauseAll: 0.8,
    Severity.FlattenAll: 1.0,
}
_SEVERITY = list(Severity)
_ENTRY_SCALES = {Severity.ShrinkAll: 0.5, Severity.PauseAll: 0.0, Severity.FlattenAll: 0.0}


class Trip(NamedTuple):
    step: Severity
    cause: str  # a field of Criticality
    value: float
    limit: float
    agent: str | None  # the one paused
    at: float

    @property
    def reason(self) -> str:
        action = f"pause {self.agent}" if self.agent else self.step.replace("_", " ")
        return (
            f"Portfolio {self.cause} reached {self.value:.1%}, against a limit of {self.limit:.1%}: {action}."
        )


class KillChain:
    """Drawdown climbs every step. Correlation and concentration pause one agent a check until they are cured."""

    def __init__(
        self, max_drawdown: float = 0.25, max_correlation: float = 0.8, max_concentration: float = 0.75
    ) -> None:
        self._max_drawdown = within("max_drawdown", max_drawdown, 1e-9, 1)
        self._limits = {
            "correlation": within("max_correlation", max_correlation, 0, 1),
            "concentration": within("max_concentration", max_concentration, 0),
        }
        self._monitor = CriticalityMonitor()
        self.trips: list[Trip] = []
        self.criticality = Criticality(RiskReading(), RiskReading(), RiskReading())  # as of the last check

    @property
    def step(self) -> Severity:
        """The most severe that has tripped."""
        return max((trip.step for trip in self.trips), key=_SEVERITY.index, default=Severity.Clear)

    @property
    def paused(self) -> set[str]:
        return {trip.agent for trip in self.trips if trip.agent is not None}

    def entry_scale(self, agent: str) -> float:
        return 0.0 if agent in self.paused else _ENTRY_SCALES.get(self.step, 1.0)

    def check(self, holdings: Mapping[str, Exposure], total_capital: float, now: float) -> list[Trip]:
        """Measures the portfolio, and gives the trips that are new. The caller flattens when `step` says so."""
        self.criticality = self._monitor.observe(holdings, total_capital, now, self.paused)
        known = len(self.trips)
        for trip in self._breaches(now):
            if trip.agent not in self.paused:
                self.trips.append(trip)
        return self.trips[known:]

    def reset(self) -> None:
        """A person's command: clears every trip, and measures drawdown afresh from here."""
        self.trips = []
        self._monitor.rebase()
        self.criticality = self.criticality._replace(drawdown=RiskReading())

    def state(self) -> dict[str, Any]:
        return {
            "trips": [trip._asdict() for trip in self.trips],
            "criticality": [list(gauge) for gauge in self.criticality],
            "monitor": self._monitor.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.trips = [Trip(**{**trip, "step": Severity(trip["step"])}) for trip in state["trips"]]
        self.criticality = Criticality(*(RiskReading(*gauge) for gauge in state["criticality"]))
        self._monitor.restore(state["monitor"])

    def _breaches(self, now: float) -> Iterator[Trip]:
        drawdown, worst = self._monitor.deepest
        taken = {trip.step for trip in self.trips if trip.cause == "drawdown"}
        for step, share in DRAWDOWN_STEPS.items():
            limit, single = share * self._max_drawdown, step is Severity.PauseAgent
            if drawdown >= limit and step not in taken and (worst or not single):
                yield Trip(step, "drawdown", drawdown, limit, worst if single else None, now)
        for cause, limit in self._limits.items():
            value, agent = getattr(self.criticality, cause)
            if value > limit:
                yield Trip(Severity.PauseAgent, cause, value, limit, agent, now)
