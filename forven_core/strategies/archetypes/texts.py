"""The archetypes' texts. Windows are given in hours, and turned into the market's own bars."""

import json
from math import ceil, sqrt
from textwrap import dedent

from forven_core.markets.instrument import Instrument
from forven_core.strategies.archetypes.available import MarketTerms

BINARY_STAKE = 0.1  # a share can go to nothing between two bars, which no stop limits

_DAY, _WEEK, _MONTH = 24, 168, 720
_SESSION_HOURS = 6.5
_LONGEST_WINDOW = 50_000  # half the language's limit, which leaves room to tune


def momentum(market: MarketTerms) -> str:
    return _sized(
        market,
        f'''
        """News is priced in slowly, so a close beyond the recent range carries on."""
        lookback = {_bars(market, 3 * _DAY if market.binary else _WEEK, 40)}
        leave = {_bars(market, _DAY if market.binary else 2 * _DAY, 15)}
        long_entry = close > lag(highest(close, lookback), 1){_undecided(market)}
        short_entry = close < lag(lowest(close, lookback), 1){_undecided(market)}
        long_exit = close < lag(lowest(close, leave), 1)
        short_exit = close > lag(highest(close, leave), 1)
        ''',
    )


def mean_reversion(market: MarketTerms) -> str:
    return _sized(
        market,
        f'''
        """Hurried traders push the price away from fair value, and it returns once they are done."""
        lookback = {_bars(market, 2 * _DAY, 20)}
        threshold = 2
        stop_deviations = 4
        stretch = zscore(close, lookback)
        long_entry = stretch < -threshold{_undecided(market)}
        short_entry = stretch > threshold{_undecided(market)}
        long_exit = stretch > 0
        short_exit = stretch < 0
        stop_loss = stop_deviations * std(close, lookback)
        max_bars = lookback
        ''',
    )


def market_maker(market: MarketTerms) -> str:
    return _sized(
        market,
        f'''
        """Impatient traders pay for liquidity. Quotes lean against the inventory, which a trend clears."""
        span = {_bars(market, _DAY, 14)}
        basis = {_bars(market, _WEEK, 60)}
        width = 0.8
        least_reach = {0.01 if market.binary else 0.001}
        runaway = 2
        reach = max(width * atr(span), least_reach{"" if market.binary else " * close"})
        bid = close - reach
        ask = close + reach
        lots = 4
        skew = reach / 2
        long_exit = move(span, basis) < -runaway
        short_exit = move(span, basis) > runaway
        ''',
    )


def arbitrage(market: MarketTerms, hedge: str) -> str:
    twin = f"other({_quoted(hedge)})"
    text = dedent(f'''\
        """Two prices of one risk drift apart, and traders who can reach both pull them together."""
        hedge = {_quoted(hedge)}
        lookback = {_bars(market, _WEEK, 40)}
        threshold = 2
        least_gap = {0.02 if market.binary else 0.003}  # a smaller one would not pay for four fills
        gap = {f"close - {twin}" if market.binary else f"log(close / {twin})"}
        excess = gap - ema(gap, lookback)
        wide = abs(excess) > max(threshold * sqrt(ema(excess ** 2, lookback)), least_gap)
        long_entry = wide and excess < 0{_undecided(market)}
        short_entry = wide and excess > 0{_undecided(market)}
        long_exit = excess > 0
        short_exit = excess < 0
        max_bars = lookback
        ''')
    if not market.binary:
        # Each leg is half of the position, so it moves by half of the gap.
        return _sized(market, text, "sqrt(ema(change(gap, 1) ** 2, lookback)) / 2")
    return text + dedent(f"""\
        # As many no shares on one leg as yes shares on the other.
        hedge_ratio = (1 - {twin}) / close if excess < 0 else {twin} / (1 - close)
        size = {2 * BINARY_STAKE}
        """)


def volatility_premium(market: MarketTerms, implied: str) -> str:
    return _sized(
        market,
        f'''
        """Implied volatility far above realised marks fear, and holders are paid for bearing it."""
        realised = {_bars(market, 2 * _WEEK, 15)}
        usual = {_bars(market, 3 * _MONTH, 60)}
        threshold = 0.2
        premium = log(series({_quoted(implied)}) / volatility(realised))
        excess = premium - ema(premium, usual)  # which also takes out the series' units
        long_entry = excess > threshold
        short_entry = excess < -threshold
        long_exit = excess < 0
        short_exit = excess > 0
        max_bars = usual
        ''',
    )


def volatility_squeeze(market: MarketTerms) -> str:
    return _sized(
        market,
        f'''
        """Calm does not last. Following the break out of it, either way, pays as a straddle would."""
        fast = {_bars(market, _DAY, 10)}
        slow = {_bars(market, 2 * _WEEK, 60)}
        squeeze = 0.7
        trail = 3
        calm = lag(volatility(fast) < squeeze * volatility(slow), 1)
        long_entry = calm and close > lag(highest(high, fast), 1){_undecided(market)}
        short_entry = calm and close < lag(lowest(low, fast), 1){_undecided(market)}
        trailing_stop = trail * atr(slow)
        max_bars = 2 * fast
        ''',
    )


def straddle(market: MarketTerms) -> str:
    return dedent(f'''\
        """Buyers of options overpay when implied volatility is far above realised, and underpay when it is below."""
        span = 21
        full = 0.3  # the log of implied over realised at which it is fully short
        annual_risk = 0.2
        squares = column("move") ** 2
        so_far = average(squares) + 0 * lag(squares, 4)  # known from the fifth move
        realised = sqrt({market.days_per_year:g} * or_else(ema(squares, span), so_far))
        premium = ema(log(column("implied") / realised), 3)
        weight = -clip(premium / full, -1, 1) * min(1, annual_risk / column("implied"))
        buffer = 0.5
        ''')


def calendar_spread() -> str:
    return dedent('''\
        """One tenor's implied volatility strays from the other's, and comes back."""
        span = 60
        full = 0.05  # how far from usual the gap is when it is fully held
        annual_risk = 0.2
        level = cross_mean(column("implied"), by_group=True)
        gap = column("implied") / level - 1
        excess = ema(gap - or_else(ema(gap, span), average(gap)), 3)
        weight = -clip(excess / full, -1, 1) * min(1, annual_risk / level)
        buffer = 0.5
        ''')


def news_surge(market: MarketTerms, counts: str) -> str:
    return _sized(
        market,
        f'''
        """A move that comes with a burst of headlines is news, which is priced in slowly."""
        day = {_bars(market, _DAY, 1)}
        hold = {_bars(market, _DAY, 3)}
        basis = {_bars(market, _MONTH, 40)}
        surge = 3
        surprise = 0.5
        headlines = series({_quoted(counts)})
        due = crosses_above(headlines, surge * ema(headlines, basis))
        long_entry = due and move(day, basis) > surprise
        short_entry = due and move(day, basis) < -surprise
        max_bars = hold
        ''',
    )


def event_driven(market: MarketTerms, calendar: str) -> str:
    wait_hours = 2
    # An event may fall inside a bar, so one more is needed to reach back before it.
    first = ceil(wait_hours * 3600 / market.bar_seconds) + (market.bar_seconds < _DAY * 3600)
    return _sized(
        market,
        f'''
        """The first reaction to an announcement falls short, and the price drifts on the same way."""
        first = {first}
        day = {_bars(market, _DAY, 1)}
        hold = {_bars(market, _DAY, 3)}
        basis = {_bars(market, _WEEK, 40)}
        surprise = 0.5
        since = hours_since({_quoted(calendar)})
        due = since >= {wait_hours} and (lag(since, 1) < {wait_hours} or since < lag(since, 1))
        # An event that has only a date becomes known at the end of its day.
        reaction = move(day, basis) if since >= 24 else move(first, basis)
        long_entry = due and reaction > surprise
        short_entry = due and reaction < -surprise
        max_bars = hold
        ''',
    )


def macro(market: MarketTerms, rate: str) -> str:
    return _sized(
        market,
        f'''
        """Falling rates draw money into risky assets over weeks, and rising rates draw it out."""
        fast = {_bars(market, 5 * _DAY, 3)}
        slow = {_bars(market, _MONTH, 12)}
        threshold = 0.8
        rate = series({_quoted(rate)})
        trend = ema(rate, fast) - ema(rate, slow)
        strong = abs(trend) > threshold * ema(abs(trend), slow)
        long_entry = strong and trend < 0
        short_entry = strong and trend > 0
        long_exit = trend > 0
        short_exit = trend < 0
        ''',
    )


def liquidation_by_volume(market: MarketTerms, liquidations: str) -> str:
    flow = f"series({_quoted(liquidations)})"
    return _liquidation(market, "surge = 4", f"{flow} > surge * ema({flow}, basis)")


def liquidation_by_open_interest(market: MarketTerms, open_interest: str) -> str:
    return _liquidation(market, "drop = 0.02", f"roc(series({_quoted(open_interest)}), burst) < -drop")


def liquidation_by_funding(market: MarketTerms) -> str:
    """With no record of forced trades, they are inferred: heavy volume against the side that pays funding."""
    return _liquidation(market, "surge = 3", "volume > surge * sma(volume, basis) and funding * shock < 0")


def _liquidation(market: MarketTerms, parameter: str, forced: str) -> str:
    return _sized(
        market,
        f'''
        """Liquidated traders take any price, so the move that they cause overshoots and is undone."""
        burst = {_bars(market, 4, 1)}
        basis = {_bars(market, _WEEK, 40)}
        hold = {_bars(market, 12, 3)}
        threshold = 2
        stop_ranges = 6
        {parameter}
        shock = move(burst, basis)
        forced = {forced}
        long_entry = forced and shock < -threshold
        short_entry = forced and shock > threshold
        stop_loss = stop_ranges * atr(basis)
        max_bars = hold
        ''',
    )


def trend(universe: MarketTerms) -> str:
    return _weighted(
        universe,
        "Prices adjust slowly, so each member's trend carries on.",
        f"""
        fast = {_bars_in_months(universe, 3)}
        slow = {_bars_in_months(universe, 12)}
        """,
        "clip(roc(close, fast) / (risk * sqrt(fast)), -2, 2) + clip(roc(close, slow) / (risk * sqrt(slow)), -2, 2)",
    )


def carry(universe: MarketTerms, column: str) -> str:
    return _weighted(
        universe,
        "Carry pays for risk, so members that yield more return more.",
        f"span = {_bars_in_months(universe, 2)}",
        f"cross_rank(sma(column({_quoted(column)}), span) / risk) - 0.5",
    )


def funding_carry(universe: MarketTerms) -> str:
    return _weighted(
        universe,
        "The crowded side of a perpetual pays funding to whoever takes the other.",
        f"span = {_bars(universe, _WEEK, 5)}",
        "0.5 - cross_rank(sma(funding, span))",
    )


def cross_sectional(universe: MarketTerms) -> str:
    return _weighted(
        universe,
        "The members that have done best go on beating those that have done worst.",
        f"""
        lookback = {_bars_in_months(universe, 11)}
        skip = {_bars_in_months(universe, 1)}  # the latest moves tend to reverse
        """,
        "cross_rank(lag(roc(close, lookback), skip)) - 0.5",
    )


def _weighted(universe: MarketTerms, hypothesis: str, parameters: str, signal: str) -> str:
    lines = [
        f'"""{hypothesis}"""',
        dedent(parameters).strip(),
        f"smoothing = {_bars(universe, _WEEK, 2)}",
        f"risk = volatility({max(_bars_in_months(universe, 3), 12)})",
        f"signal = {signal}",
        "weight = ema(signal, smoothing) / risk / members()",
        "target_volatility = 0.1",
        "buffer = 0.1",
    ]
    return "\n".join([*lines, ""])


def _bars_in_months(market: MarketTerms, months: int) -> int:
    """Of the calendar, so fewer in a market that shuts."""
    return min(max(round(months / 12 * market.days_per_year * _bars_per_day(market)), 1), _LONGEST_WINDOW)


def _sized(market: MarketTerms, text: str, bar_risk: str | None = None) -> str:
    if market.binary:
        size = f"size = {BINARY_STAKE}\n"
    else:
        annual = sqrt(market.days_per_year * _bars_per_day(market))
        bar_risk = bar_risk or f"volatility({_bars(market, _WEEK, 20)})"
        size = f"annual_risk = 0.2\nsize = min(1, annual_risk / ({annual:.1f} * {bar_risk}))\n"
    return dedent(text).lstrip() + size


def _undecided(market: MarketTerms) -> str:
    """Near 0 or 1, a tick is a large share of the price and one side has nothing left to gain."""
    return " and 0.05 < close < 0.95" if market.binary else ""


def _bars(market: MarketTerms, hours: float, least: int) -> int:
    return min(max(round(hours / _DAY * _bars_per_day(market)), least), _LONGEST_WINDOW)


def _bars_per_day(market: MarketTerms) -> float:
    bar_hours = market.bar_seconds / 3600
    if market.instrument is Instrument.EQUITY and bar_hours < _DAY:
        return ceil(_SESSION_HOURS / bar_hours)
    # The days per year of weekly and monthly bars already count bars.
    return _DAY / bar_hours if bar_hours < _WEEK else 1


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
