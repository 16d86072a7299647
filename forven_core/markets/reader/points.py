"""Single prices: whether they are chances, and the bars that they make."""

from collections.abc import Sequence

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Bars, Floats, Ints, bar_opens
from forven_core.markets.reader import aliases
from forven_core.markets.reader.columns import NAME_THE_BARS, Columns
from forven_core.markets.reader.rows import Rows

_USUAL_BAR_SECONDS = np.array([60, 300, 900, 1800, 3600, 4 * 3600, 6 * 3600, 12 * 3600, DAY_SECONDS])


def are_chances(rows: Rows, markets: Sequence[Columns]) -> bool:
    """For a table whose instrument is not given. It is refused unless it shows which they are."""
    table, columns = rows.table, [each.prices[0] for each in markets]
    prices = np.array([rows.numbers[at] for at in columns])
    prices[~(np.abs(prices) < 1e100)] = np.nan  # too large to add up
    quoted = prices[~np.isnan(prices)]
    usual, highest = (np.median(quoted), quoted.max()) if len(quoted) else (np.nan, np.nan)
    key, is_wide = table.keys[columns[0]], len(columns) > 1 and not table.symbols[columns[0]]
    is_price = key in (*aliases.CLOSE, *aliases.ADJUSTED) or markets[0].volumes
    if is_wide:
        if len(quoted) and _are_rival_outcomes(rows, columns, prices, 100 if highest > 1 else 1):
            return True
        if highest > 100 or (highest > 1 and _are_like_shares(rows, columns, prices)):
            return False
    elif usual <= 100 and table.find((*aliases.CHANCE, *aliases.RESOLUTION)) is not None:
        return True
    elif is_price and highest > (100 if key in ("price", "") else 1):
        return False
    raise table.lacks(
        "open",
        f"For single prices, pass --instrument spot, equity, future or binary, and for other data "
        f"--series or --events. Are they bars? {NAME_THE_BARS}",
    )


def _are_rival_outcomes(rows: Rows, columns: Sequence[int], prices: Floats, certainty: int) -> bool:
    """They add up to about a certainty. So may shares, but those have tickers or no prices at weekends."""
    counts = (~np.isnan(prices)).sum(0)
    total = np.median(np.nansum(prices, 0)[counts == counts.max()])
    add_up = counts.max() > 1 and 0.9 <= total / certainty <= 1.15
    return bool(add_up and not _are_like_shares(rows, columns, prices))


def _are_like_shares(rows: Rows, columns: Sequence[int], prices: Floats) -> bool:
    days = (rows.time[~np.isnan(prices).all(0)] // DAY_SECONDS).astype("datetime64[D]")
    on_working_days = np.is_busday(days).all() and np.ptp(days) >= np.timedelta64(7, "D")
    return bool(on_working_days or all(aliases.is_ticker(rows.table.names[at]) for at in columns))


def usual_bar_seconds(times: Sequence[Ints]) -> int:
    """The usual timeframe that is nearest to the commonest step between one market's prices."""
    steps = np.concatenate([np.diff(np.unique(each)) for each in times])
    edges = np.sqrt(_USUAL_BAR_SECONDS[1:] * _USUAL_BAR_SECONDS[:-1])
    return int(_USUAL_BAR_SECONDS[np.bincount(np.searchsorted(edges, steps), minlength=1).argmax()])


def to_bars(time: Ints, price: Floats, volume: Floats, bar_seconds: int) -> Bars:
    """A bar for each period that has a price, made of that period's prices alone."""
    if time[0] > time[-1]:
        time, price, volume = time[::-1], price[::-1], volume[::-1]
    order = np.argsort(time, kind="stable")
    time, price, volume = time[order], price[order], volume[order]
    # Two trades can be alike, but two closes of one period are a repeated row.
    volume[1:][
        (np.diff(time) == 0) & (np.diff(price) == 0) & (np.diff(volume) == 0) & (time % 60 == 0).all()
    ] = 0
    stamps, first = np.unique(bar_opens(time, bar_seconds), return_index=True)
    high, low = np.maximum.reduceat(price, first), np.minimum.reduceat(price, first)
    return Bars(
        stamps,
        price[first],
        high,
        low,
        price[np.append(first[1:], len(price)) - 1],
        np.add.reduceat(volume, first),
    )
