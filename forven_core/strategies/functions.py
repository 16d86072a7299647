"""The language's functions. A row without a formula is the kernel operation of the same name.

Every function reads only the current bar and earlier ones, and so does any formula made of them.
"""

from typing import NamedTuple


class Function(NamedTuple):
    signature: str
    summary: str
    formula: str | None = None

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]


_ROWS = (
    Function("abs(x)", "Absolute value"),
    Function("sign(x)", "-1, 0 or 1"),
    Function("sqrt(x)", "Square root"),
    Function("log(x)", "Natural logarithm"),
    Function("exp(x)", "Exponential"),
    Function("min(x, y)", "The smaller"),
    Function("max(x, y)", "The larger"),
    Function("floor(x)", "Rounded down", "x - x % 1"),
    Function("clip(x, lower, upper)", "Held between two bounds", "min(max(x, lower), upper)"),
    Function("or_else(x, y)", "x where it is known, and otherwise y"),
    Function("lag(x, n)", "The value n bars ago"),
    Function("change(x, n)", "Difference from n bars ago", "x - lag(x, n)"),
    Function("roc(x, n)", "Change over n bars, as a fraction", "x / lag(x, n) - 1"),
    Function("sum(x, n)", "Sum of n bars"),
    Function("cumulative(x)", "Sum since the first bar"),
    Function("average(x)", "Mean since the first bar", "cumulative(x) / cumulative(x == x)"),
    Function("sma(x, n)", "Simple moving average"),
    Function("ema(x, n)", "Exponential average, started from the first n bars' mean"),
    Function("wilder(x, n)", "Wilder's average: as ema, with weight 1 / n"),
    Function("wma(x, n)", "Linearly weighted average", "sma(x, n) + slope(x, n) * ((n - 1) / 6)"),
    Function("dema(x, n)", "Double exponential average", "2 * ema(x, n) - ema(ema(x, n), n)"),
    Function(
        "tema(x, n)",
        "Triple exponential average",
        "3 * (ema(x, n) - ema(ema(x, n), n)) + ema(ema(ema(x, n), n), n)",
    ),
    Function("vwap(n)", "Typical price, weighted by volume", "sum(typical() * volume, n) / sum(volume, n)"),
    Function("highest(x, n)", "Largest of n bars"),
    Function("lowest(x, n)", "Smallest of n bars"),
    Function("rank(x, n)", "Share of n bars at or below the current one"),
    Function("variance(x, n)", "Population variance"),
    Function("std(x, n)", "Population standard deviation", "sqrt(variance(x, n))"),
    Function("mean_deviation(x, n)", "Mean absolute distance from the mean"),
    Function("zscore(x, n)", "Distance from the mean, in deviations", "(x - sma(x, n)) / std(x, n)"),
    Function("slope(x, n)", "Least-squares slope per bar"),
    Function("linreg(x, n)", "End of the least-squares line", "sma(x, n) + slope(x, n) * ((n - 1) / 2)"),
    Function("covariance(x, y, n)", "Population covariance"),
    Function("correlation(x, y, n)", "Pearson correlation", "covariance(x, y, n) / (std(x, n) * std(y, n))"),
    Function("beta(x, y, n)", "Slope of x regressed on y", "covariance(x, y, n) / variance(y, n)"),
    Function("volatility(n)", "Deviation of one-bar returns", "std(roc(close, 1), n)"),
    Function(
        "move(n, basis)",
        "Return over n bars, in deviations measured over basis bars",
        "roc(close, n) / (volatility(basis) * sqrt(n))",
    ),
    Function("typical()", "Mean of high, low and close", "(high + low + close) / 3"),
    Function("true_range()", "Range, with the gap", "max(high, lag(close, 1)) - min(low, lag(close, 1))"),
    Function("atr(n)", "Average true range", "wilder(true_range(), n)"),
    Function("bollinger_upper(x, n, width=2)", "Upper Bollinger band", "sma(x, n) + width * std(x, n)"),
    Function("bollinger_lower(x, n, width=2)", "Lower Bollinger band", "sma(x, n) - width * std(x, n)"),
    Function(
        "rsi(x, n)",
        "Relative strength index, 0 to 100",
        "100 * wilder(max(change(x, 1), 0), n) / wilder(abs(change(x, 1)), n)",
    ),
    Function("macd(x, fast=12, slow=26)", "Fast less slow ema", "ema(x, fast) - ema(x, slow)"),
    Function("macd_signal(x, fast=12, slow=26, n=9)", "The ema of macd", "ema(macd(x, fast, slow), n)"),
    Function("trix(x, n)", "One-bar roc of a thrice-smoothed ema", "roc(ema(ema(ema(x, n), n), n), 1)"),
    Function(
        "stochastic(n)",
        "The close's place in the range of n bars, 0 to 100",
        "100 * (close - lowest(low, n)) / (highest(high, n) - lowest(low, n))",
    ),
    Function("williams_r(n)", "Williams %R, -100 to 0", "stochastic(n) - 100"),
    Function(
        "cci(n)",
        "Commodity channel index",
        "(typical() - sma(typical(), n)) / (0.015 * mean_deviation(typical(), n))",
    ),
    Function(
        "efficiency(x, n)",
        "Net move over distance travelled, 0 to 1",
        "abs(change(x, n)) / sum(abs(change(x, 1)), n)",
    ),
    Function(
        "plus_di(n)",
        "Positive directional indicator",
        "100 * wilder(change(high, 1) * (change(high, 1) > max(-change(low, 1), 0)), n) / atr(n)",
    ),
    Function(
        "minus_di(n)",
        "Negative directional indicator",
        "100 * wilder(-change(low, 1) * (-change(low, 1) > max(change(high, 1), 0)), n) / atr(n)",
    ),
    Function(
        "adx(n)",
        "Average directional index",
        "100 * wilder(abs(plus_di(n) - minus_di(n)) / (plus_di(n) + minus_di(n)), n)",
    ),
    Function("obv()", "On-balance volume, from 0", "cumulative(sign(change(close, 1)) * volume)"),
    Function(
        "mfi(n)",
        "Money flow index, 0 to 100",
        "100 * sum(typical() * volume * (change(typical(), 1) > 0), n)"
        " / sum(typical() * volume * (change(typical(), 1) != 0), n)",
    ),
    Function("crosses_above(x, y)", "Above now, and not a bar ago", "x > y and lag(x <= y, 1)"),
    Function("crosses_below(x, y)", "Below now, and not a bar ago", "x < y and lag(x >= y, 1)"),
    Function("within(condition, n)", "True on any of n bars"),
    Function("throughout(condition, n)", "True on all of n bars", "not within(not condition, n)"),
    Function("bars_since(condition)", "Bars since it was last true; 0 when it is"),
)
# These compare a universe's members on one bar.
_CROSS_ROWS = (
    Function("cross_rank(x, by_group=False)", "(Average rank - 0.5) / count, among the members"),
    Function("cross_sum(x, by_group=False)", "Sum over the members"),
    Function("cross_mean(x, by_group=False)", "Mean over the members"),
    Function(
        "cross_zscore(x, by_group=False)",
        "Distance from the members' mean, in their deviations",
        "(x - cross_mean(x, by_group))"
        " / sqrt(cross_mean((x - cross_mean(x, by_group)) * (x - cross_mean(x, by_group)), by_group))",
    ),
    Function("members(by_group=False)", "How many members are listed and eligible", "cross_sum(1, by_group)"),
)

FUNCTIONS = {row.name: row for row in _ROWS}
CROSS_FUNCTIONS = {row.name: row for row in _CROSS_ROWS}
COLUMNS = ("open", "high", "low", "close", "volume")
INPUTS = (*COLUMNS, "hour", "weekday")

# These take a name in quotes first, and are worked out in inputs.py.
_OUTSIDE_ROWS = (
    Function('other("ETH", column="close")', "A column of another market's latest bar"),
    Function('column("carry")', "A further column of the market's own file"),
    Function('series("VIX")', "The latest value of an outside series"),
    Function('hours_until("FOMC")', "Hours to a calendar's next announced event"),
    Function('hours_since("FOMC")', "Hours from a calendar's last event"),
    Function('pushed("forest", "5d")', "The weight that an outside model last pushed, until it is that old"),
    Function('higher("1d", x)', "x on longer bars, as of the last that has closed"),
)
OUTSIDE_FUNCTIONS = {row.name: row for row in _OUTSIDE_ROWS}
