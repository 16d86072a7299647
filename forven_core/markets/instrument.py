"""The kinds of thing that can be traded."""

from enum import StrEnum


class Instrument(StrEnum):
    SPOT = "spot"
    PERPETUAL = "perpetual"
    EQUITY = "equity"
    FUTURE = "future"
    BINARY = "binary"
