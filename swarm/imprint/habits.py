"""Exits that count from the entry, which no condition on the bars can express: stops, targets and time."""

from collections.abc import Sequence

import numpy as np

from forven_core.strategies.backtester import Backtester
from swarm.imprint.trips import RoundTrip

_UNITS = ("close", "atr(14)")
_NEAR = 0.06  # of a distance: room for slippage
_LEAST_TRIPS = 5


def standing_exits(
    trips: Sequence[RoundTrip], backtester: Backtester
) -> tuple[dict[str, str], set[RoundTrip]]:
    """The lines for each habit found, and the trips whose exits they explain."""
    lines: dict[str, str] = {}
    explained: set[RoundTrip] = set()
    gains = np.array([trip.side * (trip.exit_price - trip.entry_price) for trip in trips])
    units = {unit: backtester.values(unit)[[trip.entry_bar - 1 for trip in trips]] for unit in _UNITS}
    for slot, sign in (("stop_loss", -1), ("take_profit", 1)):
        found = []
        for unit, scale in units.items():
            distances = sign * gains / np.where(scale > 0, scale, np.nan)
            if level := _ceiling(distances[distances > 0].tolist(), _NEAR):
                reached = np.flatnonzero(distances >= level * (1 - _NEAR)).tolist()
                found.append((f"{level:.2g} * {unit}", [trips[at] for at in reached]))
        if found:
            lines[slot], ended = max(found, key=lambda each: len(each[1]))
            explained.update(ended)
    if limit := _ceiling([trip.bars_held for trip in trips if trip not in explained], 0.0):
        lines["max_bars"] = str(round(limit))
        explained.update(trip for trip in trips if trip.bars_held >= limit)
    return lines, explained


def _ceiling(values: Sequence[float], near: float) -> float | None:
    """A level at which many values pile up, and which few pass."""
    ordered = np.sort(values)
    lower = np.searchsorted(ordered, ordered * (1 - near))
    upper = np.searchsorted(ordered, ordered * (1 + near), side="right")
    piled, beyond = upper - lower, len(ordered) - upper
    piled[(piled < max(_LEAST_TRIPS, len(ordered) / 5)) | (beyond > piled / 4)] = 0
    if not piled.any():
        return None
    best = piled.argmax()
    return float(np.median(ordered[lower[best] : upper[best]]))
