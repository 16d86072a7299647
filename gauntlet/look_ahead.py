"""Finds inputs that know the future: a wrong time zone, bars stamped at their close, a model fitted on later data.

Each outside input, and each further column of a member's own, is read as the strategy reads it, and is correlated with
the returns that an order at the next open could earn. The rule's trades play no part, so reading sealed bars here says
nothing of how it would do on them. `docs/evidence.md` gives the measurements behind the limits.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS, YEAR_SECONDS, iso
from forven_core.evidence import Check
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.markets.joins import close_times
from forven_core.strategies.code import Input
from forven_core.strategies.inputs import Inputs, MissingColumnError
from forven_core.strategies.language import Strategy
from gauntlet.checks import matter, undecided

# Up to an input's next value, the limit is the correlation that would earn this Sharpe, within these bounds.
_NEAR_SHARPE, _LOWEST_LIMIT, _HIGHEST_LIMIT = 4.0, 0.15, 0.35
_FAR_SHARPE = 12.0  # over many of its values, where a small but lasting real lead adds up
_INTRADAY_MARKET_SHARPE = 30.0  # within a day, a thin market can truly trail a deep one
_ERRORS_FROM_ZERO, _ERRORS_FROM_LIMIT = 5.5, 2.0  # thousands of horizons and stretches are tried
_BLOCKS, _FEWEST_SAMPLES, _USUAL_GAP_SAMPLES = 12, 12, 50
_MEMBERS_OF_EACH_KIND = 20


class Lead(NamedTuple):
    """How well an input foretold the return from `ahead[0]` to `ahead[1]` bars on, between two rows."""

    margin: float  # in standard errors; above 0 is look-ahead
    correlation: float
    limit: float
    ahead: tuple[int, int]
    rows: tuple[int, int]


class _Trial(NamedTuple):
    """A signal at the closes of `rows`. Each is set against the return between the opens after `start` and `stop`."""

    rows: Ints
    signal: Floats
    start: Ints
    stop: Ints
    limit: float


def look_ahead(
    markets: Sequence[Market],
    strategy: Strategy,
    sealed_from: int,
    contributions: Mapping[str, float] | None = None,
) -> Check | None:
    """A hold that names the first input to foretell a traded market too well, unless few of the members show it.

    Of a large universe, it tests those with the largest `contributions` to the profit, and as many of the others.
    """
    gains = np.array([(contributions or {}).get(market.name, 0.0) for market in markets])
    ranked = np.argsort(-gains, kind="stable").tolist()
    best, rest = ranked[:_MEMBERS_OF_EACH_KIND], ranked[_MEMBERS_OF_EACH_KIND:]
    tested = best + rest[:: max(1, math.ceil(len(rest) / _MEMBERS_OF_EACH_KIND))]
    holds = {}
    for member in tested:
        if hold := next(_holds(markets[member], strategy, sealed_from), None):
            holds[member] = hold
            if matter(list(holds), len(tested), gains):
                return next(iter(holds.values()))
    return None


def _holds(market: Market, strategy: Strategy, sealed_from: int) -> Iterator[Check]:
    for traded, wanted in _pairs(market, strategy):
        with suppress(MissingColumnError):  # other members have it
            if (lead := strongest_lead(traded, wanted)) and lead.margin > 0:
                yield _hold(traded, wanted, lead, sealed_from)


def _pairs(market: Market, strategy: Strategy) -> Iterator[tuple[Market, Input]]:
    """Each traded leg with each input. `higher` only merges bars that have closed, so what it reads stands for it."""
    read = {each for outer in strategy.inputs for each in (outer.inner.inputs if outer.inner else [outer])}
    legs = [market]
    if strategy.hedge and strategy.hedge in market.others:
        read.add(Input("other", market.name, "close"))
        others = {**market.others, market.name: market}
        hedge = market.others[strategy.hedge]
        legs.append(replace(hedge, others=others, series=market.series, funding=market.funding))
    inputs = {Input("other", each.name, "close") if each.kind == "hedge" else each for each in read}
    for leg in legs:
        for wanted in sorted(inputs, key=lambda each: each.label):
            if (wanted.kind, wanted.name) != ("other", leg.name):
                yield leg, wanted


def strongest_lead(market: Market, wanted: Input) -> Lead | None:
    """The lead that comes nearest to its limit, or passes it furthest. None with too few values to tell."""
    # The price that a decision at each close gets. The last decision gets none, and earns nothing.
    fills = np.log(np.append(market.bars.open[1:], market.bars.close[-1]))
    calendar = wanted.kind in ("hours_until", "hours_since")
    trials = _event_trials(market, wanted) if calendar else _value_trials(market, wanted, fills)
    leads = []
    for trial in trials:
        if len(trial.rows) >= _FEWEST_SAMPLES:
            returns = fills[trial.stop] - fills[trial.start]
            if (
                calendar
            ):  # Mirroring every other event turns a mean return, less the drift, into a correlation.
                drift = (fills[-1] - fills[0]) / len(fills)
                returns = (returns - drift * (trial.stop - trial.start)) * trial.signal
            leads.append(_best_stretch(trial, _standardised(returns)))
    return max(leads, default=None)


def _value_trials(market: Market, wanted: Input, fills: Floats) -> Iterator[_Trial]:
    inputs = Inputs(market)
    column = inputs.column(wanted)
    if wanted.kind == "other":
        known_at = close_times(inputs.other(wanted.name))
    elif wanted.kind in ("column", "pushed"):
        known_at = close_times(market)
    else:
        series = market.funding if wanted.kind == "funding" else market.series[wanted.name]
        assert series is not None
        known_at = series.known_at
    published = _rows_at(market, known_at)
    published = published[np.isfinite(column[published])]
    changed = published[np.diff(column[published], prepend=np.nan) != 0]
    # A file may repeat a slow value on every row, so its changes are a second clock.
    for rows in (published, changed) if 2 * len(changed) < len(published) else (published,):
        if len(rows) <= _FEWEST_SAMPLES:
            continue
        limit, spacing = _near_limit(market, rows), np.median(np.diff(rows))
        far_sharpe = _FAR_SHARPE
        if wanted.kind == "other" and spacing * market.bar_seconds < DAY_SECONDS:
            limit, far_sharpe = _HIGHEST_LIMIT, _INTRADAY_MARKET_SHARPE
        steps = _standardised(np.diff(fills[rows]))
        for signal in _signals(column[rows], market.bars.close[rows]):
            for lag in {0, _best_lag(signal[:-1], steps)}:
                yield _Trial(rows[: -1 - lag], signal[: -1 - lag], rows[lag:-1], rows[lag + 1 :], limit)
            for bars in _horizons(market) if rows is published else ():
                if bars == spacing:
                    continue
                kept = _apart(rows, bars, len(fills))
                far = _correlation_earning(far_sharpe, _per_year(market) / bars) if bars > spacing else 0
                yield _Trial(rows[kept], signal[kept], rows[kept], rows[kept] + bars, max(limit, far))


def _event_trials(market: Market, wanted: Input) -> Iterator[_Trial]:
    """The returns after events and, where a rule can see them coming, the returns before."""
    events, closes = market.series[wanted.name], close_times(market)
    for bars in _horizons(market):
        anchors = [_rows_at(market, np.maximum(events.time, events.known_at))]
        if wanted.kind == "hours_until":
            before = np.searchsorted(closes, events.time) - bars
            seen = (before >= 0) & (events.known_at <= closes[np.maximum(before, 0)])
            anchors.append(np.unique(before[seen]))
        for rows in anchors:
            if len(rows := rows[_apart(rows, bars, len(closes))]) > 1:
                yield _Trial(
                    rows, np.resize([1.0, -1.0], len(rows)), rows, rows + bars, _near_limit(market, rows)
                )


def _signals(values: Floats, close: Floats) -> Iterator[Floats]:
    """An input's change, its level and, if it tracks the price, its gap to the close against the usual gap."""
    if positive := values.min() > 0:
        values = np.log(values)
    yield _standardised(np.diff(values, prepend=values[0]))
    yield _standardised(values)
    if positive:
        price = _unusual(np.log(close))
        gap = _unusual(values) - price
        if np.abs(gap).mean() < np.abs(price).mean():
            yield _standardised(gap)


def _unusual(values: Floats) -> Floats:
    """Less their trailing mean."""
    total, count = np.cumsum(values - values[0]), _USUAL_GAP_SAMPLES
    total[count:] = total[count:] - total[:-count]
    return np.asarray(values - values[0] - total / np.minimum(np.arange(1, len(values) + 1), count))


def _standardised(values: Floats) -> Floats:
    """Centred and within ±1, with the largest twentieth cut back so that a few wild days decide nothing."""
    centred = values - np.median(values)
    sizes = np.abs(centred[centred != 0])
    return np.clip(centred / np.quantile(sizes, 0.95), -1, 1) if len(sizes) else centred


def _best_lag(signal: Floats, returns: Floats) -> int:
    """How many values ahead the signal matches the returns best, up to a tenth of their length."""
    size = 1 << int(1.1 * len(signal)).bit_length()
    spectrum = np.fft.rfft(signal - signal.mean(), size).conj() * np.fft.rfft(returns - returns.mean(), size)
    return int(np.abs(np.fft.irfft(spectrum)[: len(signal) // 10 + 1]).argmax())


def _best_stretch(trial: _Trial, returns: Floats) -> Lead:
    """Over every run of whole blocks, so that a leak which starts late or ends early is not averaged away."""
    x, y = trial.signal, returns
    edges = np.linspace(0, len(x), min(_BLOCKS, len(x) // _FEWEST_SAMPLES) + 1).astype(int)
    blocks = [np.add.reduceat(each, edges[:-1]) for each in (x, y, x * y, x * x, y * y, (x * y) ** 2)]
    running = np.pad(np.cumsum(blocks, axis=1), ((0, 0), (1, 0)))
    first, last = np.triu_indices(len(edges), 1)
    count = edges[last] - edges[first]
    mx, my, xy, xx, yy, xxyy = (running[:, last] - running[:, first]) / count
    variances = np.maximum(xx - mx**2, 1e-12) * np.maximum(yy - my**2, 1e-12)
    correlation = np.minimum(np.abs(xy - mx * my) / np.sqrt(variances), 1 - 1e-9)
    # Fisher's standard error, widened where large signals and large returns come together.
    error = np.sqrt(np.maximum(xxyy / np.maximum(xx * yy, 1e-24), 1) / (count - 3))
    needed = np.maximum(_ERRORS_FROM_ZERO, np.arctanh(trial.limit) / error + _ERRORS_FROM_LIMIT)
    margins = np.arctanh(correlation) / error - needed
    best = margins.argmax()
    start, stop = (int(np.median(each - trial.rows)) for each in (trial.start, trial.stop))
    rows = int(trial.rows[edges[first[best]]]), int(trial.rows[edges[last[best]] - 1])
    return Lead(float(margins[best]), float(correlation[best]), trial.limit, (start + 1, stop), rows)


def _rows_at(market: Market, times: Ints) -> Ints:
    """The bars at whose closes these times have just passed."""
    rows = np.searchsorted(close_times(market), times[times >= market.bars.timestamp[0]])
    return np.flatnonzero(np.bincount(rows)[: len(market.bars)])


def _horizons(market: Market) -> list[int]:
    return [1 << power for power in range((len(market.bars) // (4 * _FEWEST_SAMPLES)).bit_length())]


def _apart(rows: Ints, bars: int, length: int) -> Ints:
    """Which rows to keep so that their next `bars` bars exist, and hardly overlap."""
    if not len(rows):
        return rows
    kept = np.flatnonzero(np.diff(rows // bars, prepend=-1) > 0)
    return kept[rows[kept] + bars < length]


def _per_year(market: Market) -> float:
    stamps = market.bars.timestamp
    return float(len(stamps) * YEAR_SECONDS / (stamps[-1] - stamps[0] + market.bar_seconds))


def _correlation_earning(sharpe: float, bets_per_year: float) -> float:
    return float(sharpe / np.sqrt(sharpe**2 + bets_per_year))


def _near_limit(market: Market, rows: Ints) -> float:
    bets = _per_year(market) * (len(rows) - 1) / (rows[-1] - rows[0])
    return min(max(_correlation_earning(_NEAR_SHARPE, bets), _LOWEST_LIMIT), _HIGHEST_LIMIT)


def _hold(market: Market, wanted: Input, lead: Lead, sealed_from: int) -> Check:
    name = {"funding": "funding", "pushed": "the weight"}.get(wanted.kind, f"{wanted.kind}({wanted.name!r})")
    (near, far), (since, until) = lead.ahead, (int(market.bars.timestamp[row]) for row in lead.rows)
    bars = (
        "on the next bar"
        if far == 1
        else f"{far:,} bars ahead"
        if near == far
        else f"{near:,} to {far:,} bars ahead"
    )
    again = "with --replace" if wanted.kind in ("other", "funding", "column") else "under a new name"
    advice = (
        "Check that no weight uses a price after its bar's close, and that the model was fitted on earlier bars."
        if wanted.kind == "pushed"
        else "Check both for a wrong time zone, bars stamped at their close, or values worked out from later data. "
        f"Then import the corrected file {again}."
    )
    reason = (
        f"On hold for look-ahead: {name} foretells {market.name}'s return {bars} with a correlation of "
        f"{lead.correlation:.2f} from {iso(since)[:10]} to {iso(until)[:10]}, and the limit for a real lead is "
        f"{lead.limit:.2f}. {advice}"
    )
    check = undecided("look_ahead", reason, lead.correlation, lead.limit)
    return check.model_copy(update={"sealed": until >= sealed_from, "metrics": {"input": name}})
