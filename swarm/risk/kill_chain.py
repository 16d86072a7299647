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
    live: bool | None = None  # whether it is of the live agents or of the rest. None binds both.

    def binds(self, live: bool) -> bool:
        return self.live in (None, live)

    @property
    def reason(self) -> str:
        action = f"pause {self.agent}" if self.agent else self.step.replace("_", " ")
        whose = "Live portfolio" if self.live else "Portfolio"
        return (
            f"{whose} {self.cause} reached {self.value:.1%}, against a limit of {self.limit:.1%}: {action}."
        )


class KillChain:
    """Drawdown climbs every step. Correlation and concentration pause one agent a check until they are cured.

    Live agents are measured and stopped apart from the rest, so that simulated results never move real money.
    """

    def __init__(
        self, max_drawdown: float = 0.25, max_correlation: float = 0.8, max_concentration: float = 0.75
    ) -> None:
        self._max_drawdown = within("max_drawdown", max_drawdown, 1e-9, 1)
        self._limits = {
            "correlation": within("max_correlation", max_correlation, 0, 1),
            "concentration": within("max_concentration", max_concentration, 0),
        }
        self._monitors = {live: CriticalityMonitor() for live in (False, True)}
        self.trips: list[Trip] = []
        self._readings = dict.fromkeys(
            self._monitors, Criticality(RiskReading(), RiskReading(), RiskReading())
        )

    @property
    def criticality(self) -> Criticality:
        """Of the paper and shadow agents, as of the last check."""
        return self._readings[False]

    @property
    def live_criticality(self) -> Criticality:
        return self._readings[True]

    @property
    def step(self) -> Severity:
        """The most severe that has tripped, for any agents."""
        return max(map(self.step_for, self._monitors), key=_SEVERITY.index)

    def step_for(self, live: bool) -> Severity:
        steps = (trip.step for trip in self.trips if trip.binds(live))
        return max(steps, key=_SEVERITY.index, default=Severity.Clear)

    @property
    def paused(self) -> set[str]:
        return self._paused(False) | self._paused(True)

    def entry_scale(self, agent: str, live: bool = False) -> float:
        return 0.0 if agent in self._paused(live) else _ENTRY_SCALES.get(self.step_for(live), 1.0)

    def check(
        self, holdings: Mapping[str, Exposure], total_capital: float, now: float, live: bool = False
    ) -> list[Trip]:
        """Measures the live agents or the rest, and gives the new trips. The caller flattens if they say so."""
        self._readings[live] = self._monitors[live].observe(holdings, total_capital, now, self._paused(live))
        known = len(self.trips)
        for trip in self._breaches(now, live):
            if trip.agent not in self._paused(live):
                self.trips.append(trip)
        return self.trips[known:]

    def reset(self) -> None:
        """A person's command: clears every trip, and measures drawdown afresh for the agents that had one."""
        for live, monitor in self._monitors.items():
            if any(trip.binds(live) for trip in self.trips):
                monitor.rebase()
                self._readings[live] = self._readings[live]._replace(drawdown=RiskReading())
        self.trips = []

    def state(self) -> dict[str, Any]:
        simulated, live = (
            {"criticality": [list(gauge) for gauge in self._readings[key]], "monitor": monitor.state()}
            for key, monitor in self._monitors.items()
        )
        return {"trips": [trip._asdict() for trip in self.trips], **simulated, "live": live}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.trips = [Trip(**{**trip, "step": Severity(trip["step"])}) for trip in state["trips"]]
        for live, part in ((False, state), (True, state.get("live"))):
            if part:
                self._readings[live] = Criticality(*(RiskReading(*gauge) for gauge in part["criticality"]))
                self._monitors[live].restore(part["monitor"])

    def _paused(self, live: bool) -> set[str]:
        return {trip.agent for trip in self.trips if trip.agent is not None and trip.binds(live)}

    def _breaches(self, now: float, live: bool) -> Iterator[Trip]:
        drawdown, worst = self._monitors[live].deepest
        taken = {trip.step for trip in self.trips if trip.cause == "drawdown" and trip.binds(live)}
        for step, share in DRAWDOWN_STEPS.items():
            limit, single = share * self._max_drawdown, step is Severity.PauseAgent
            if drawdown >= limit and step not in taken and (worst or not single):
                yield Trip(step, "drawdown", drawdown, limit, worst if single else None, now, live)
        for cause, limit in self._limits.items():
            value, agent = getattr(self._readings[live], cause)
            if value > limit:
                yield Trip(Severity.PauseAgent, cause, value, limit, agent, now, live)
