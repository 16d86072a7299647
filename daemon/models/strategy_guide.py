"""The strategy language, described for a model that is to write it."""

from forven_core.strategies.functions import FUNCTIONS, INPUTS, OUTSIDE_FUNCTIONS

EXAMPLE = '''"""Forced sellers overshoot, so sharp dips in an uptrend revert."""
lookback = 24
long_entry = zscore(close, lookback) < -2 and close > sma(close, 200)
long_exit = zscore(close, lookback) > 0
stop_loss = 3 * atr(14)
max_bars = 48
'''

STRATEGY_GUIDE = f"""\
A strategy is a docstring that gives its hypothesis, and then lines of `name = expression`:

{EXAMPLE}
It looks like Python, but has no imports, definitions, loops, attributes or indexing. Expressions use \
arithmetic, comparisons, and, or, not. A name set to a plain number is a parameter.
Conditions: long_entry, long_exit, short_entry, short_exit; at least one entry is needed.
Numbers, all optional: stop_loss, take_profit and trailing_stop (distances in price), max_bars, size (a \
fraction of equity).
A signal at a bar's close fills at the next open, and pays fees and slippage.
Inputs: {", ".join(INPUTS)}; and funding, on a perpetual.
Functions: {", ".join(row.signature for row in FUNCTIONS.values())}.
For data that the workspace holds: {", ".join(row.signature for row in OUTSIDE_FUNCTIONS.values())}."""
