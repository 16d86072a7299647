"""The strategy language and its backtester."""
