"""Round trips made of an operator's fills, and the stops, targets and time limits that explain their exits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.bars import Ints, Market, bar_closes
from forven_core.markets.reader import ExportedFill
from forven_core.strategies.backtester import Backtester

_DUST = 0.02  # of a trip's largest position: fees paid in the asset leave a little over
_OPENING_FILLS = 10
_PRICE_TOLERANCE = 0.02
_UNITS = ("close", "atr(14)")
_NEAR = 0.06  # of a distance: room for slippage
_LEAST_TRIPS = 5


@dataclass(frozen=True)
class RoundTrip:
    """Flat to flat. It was decided on at the close before `entry_bar`. Prices are its first and last."""

    side: int
    entry_bar: int
    exit_bar: int
    entry_price: float
    exit_price: float

    @property
    def bars_held(self) -> int:
        return self.exit_bar - self.entry_bar


def round_trips(fills: Sequence[ExportedFill], market: Market) -> tuple[list[RoundTrip], int]:
    """The trips that began and ended within the market's bars, and the number of fills outside them."""
    fills = sorted(fills, key=lambda fill: fill.time)
    stamps, times = market.bars.timestamp, np.array([fill.time for fill in fills])
    bar = np.searchsorted(stamps, times, side="right") - 1
    inside = (bar > 0) & (times < bar_closes(stamps[bar], market.bar_seconds))
    if not inside.any():
        raise DataError(
            f"The fills, from {iso(times[0])} to {iso(times[-1])}, are outside the bars of {market.name}, "
            f"from {iso(stamps[0])} to {iso(stamps[-1])}. Import bars that cover them."
        )
    prices, bars = np.array([fill.price for fill in fills])[inside], market.bars[bar[inside]]
    astray = np.abs(prices / np.clip(prices, bars.low, bars.high) - 1) > _PRICE_TOLERANCE
    if astray.mean() > 0.5:
        first = int(astray.argmax())
        raise DataError(
            f"Most fills are far from the prices of {market.name}, such as {prices[first]:g} against "
            f"{bars.close[first]:g} at {iso(bars.timestamp[first])}. Check --market and --timezone."
        )

    amounts = [fill.quantity if fill.side == "buy" else -fill.quantity for fill in fills]
    # An export may begin with a position already held. The right guess at it comes back to flat most often.
    openings = [0.0, *(-total for total in accumulate(amounts[:_OPENING_FILLS]))]
    spans = max((_spans(amounts, opening) for opening in openings), key=_returns_to_flat)
    trips = [
        RoundTrip(side, int(bar[first]), int(bar[last]), fills[first].price, fills[last].price)
        for side, first, last in spans
        if inside[first] and inside[last]
    ]
    return trips, int((~inside).sum())


def positions(trips: Iterable[RoundTrip], bar_count: int) -> Ints:
    """The side held in each bar. A trip within one bar counts for that bar."""
    held = np.zeros(bar_count, np.int64)
    for trip in trips:
        held[trip.entry_bar : trip.entry_bar + max(trip.bars_held, 1)] = trip.side
    return held


def _spans(amounts: Sequence[float], position: float) -> list[tuple[int, int, int]]:
    """Each trip's side, and the numbers of the fills that opened and closed it."""
    spans, first, peak = [], None, abs(position)
    for number, amount in enumerate(amounts):
        before, position = position, position + amount
        if abs(position) <= _DUST * peak:
            position = 0.0
        if before * position <= 0:
            if first is not None:
                spans.append((1 if before > 0 else -1, first, number))
            first, peak = number if position else None, 0.0
        peak = max(peak, abs(position))
    return spans


def _returns_to_flat(spans: list[tuple[int, int, int]]) -> int:
    """A fill that closes one trip and opens the next went through flat, which is no evidence."""
    return len({last for _, _, last in spans} - {first for _, first, _ in spans})


def standing_exits(
    trips: Sequence[RoundTrip], backtester: Backtester
) -> tuple[dict[str, str], set[RoundTrip]]:
    """The lines for each stop, target or time limit found, and the trips whose exits they explain."""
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
