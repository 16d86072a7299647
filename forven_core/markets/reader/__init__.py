"""From the files and frames that people have to markets, series and fills that can be trusted.

A source is a path, several paths or a pandas frame. Keyword options are the fields of `Options`.
"""

from forven_core.markets.reader.fills import ExportedFill, read_fills
from forven_core.markets.reader.markets import FileMarkets, read_market, read_source
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.series import SeriesReading, read_events, read_funding, read_series

__all__ = [
    "ExportedFill",
    "FileMarkets",
    "Options",
    "SeriesReading",
    "read_events",
    "read_fills",
    "read_funding",
    "read_market",
    "read_series",
    "read_source",
]
