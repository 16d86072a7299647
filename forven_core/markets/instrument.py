"""The kinds of thing that can be traded."""

from enum import StrEnum

MODELLED = (
    "These straddles are modelled from an implied-volatility index, which overstates what a seller gets. "
    "No rule that uses them is ever certified."
)


class Instrument(StrEnum):
    SPOT = "spot"
    PERPETUAL = "perpetual"
    EQUITY = "equity"
    FUTURE = "future"
    BINARY = "binary"
    # These two are derived from stored data, and never imported.
    STRADDLE = "straddle"
    MODELLED_STRADDLE = "modelled_straddle"

    @property
    def is_straddle(self) -> bool:
        return self in (Instrument.STRADDLE, Instrument.MODELLED_STRADDLE)
