"""From an export of fills to a stored rule, fitted to the earlier trades and measured on the later ones."""

from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
from pydantic import Field

from forven_core.config import Costs
from forven_core.errors import DataError
from forven_core.exchanges.fees import venue_costs
from forven_core.markets.bars import Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.reader import ExportedFill, read_fills
from forven_core.markets.reader.sources import Source
from forven_core.markets.timeframe import bar_close
from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.market_info import Time
from forven_core.strategies.archetypes.available import IMPRINT_ORIGIN
from forven_core.strategies.archetypes.texts import BINARY_STAKE
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from swarm.imprint.conditions import Condition, Features, Flags, learn_condition
from swarm.imprint.trips import RoundTrip, positions, round_trips, standing_exits

MIN_TRIPS = 30
MAX_BARS = 250_000

_FITTED_SHARE = 0.7
_MAX_CHANCE = 0.001
_MIN_AGREEMENT = 0.2
_MIN_EXIT_F1 = 0.3
_SIDES = {"long": 1, "short": -1}
_HYPOTHESIS = '"""The operator\'s trades follow a habit that pays, and this rule repeats it."""'
_SYMBOLS_SHOWN = 5


class Fit(Model):
    """How the rule's own backtest compares with the operator, over one stretch of bars."""

    start: Time
    trades: int
    rule_trades: int
    recall: float = Field(description="The share of the operator's entries that the rule made, within a bar.")
    precision: float = Field(description="The share of the rule's entries that the operator made, likewise.")
    agreement: float = Field(
        description="Cohen's kappa of the side held in each bar: 0 by chance, 1 at best."
    )


class Imprint(Model):
    source: str
    fitted: Fit
    later: Fit = Field(description="On the last trades, which the rule was not fitted to.")
    chance: float = Field(description="That entries at random would meet its later signals as often.")
    fills: int
    fills_outside: int = Field(description="Those that fell in no bar of the market, and were left out.")
    seen_until: Time = Field(description="The opening stamp of the last bar that it learned from.")


def learn_rule(fills: Sequence[ExportedFill], market: Market) -> Imprint:
    """Raises DataError if the fills are too few, are not of these bars, or follow no rule that it finds."""
    trips, outside = round_trips(fills, market) if fills and len(market.bars) else ([], 0)
    if len(trips) < MIN_TRIPS:
        left_out = f", with {outside:,} fills outside them" if outside else ""
        raise DataError(
            f"Too few trades to learn from: {len(fills):,} fills make {len(trips)} round trips within the "
            f"bars of {market.name}{left_out}. Give at least {MIN_TRIPS}, each from flat to flat."
        )
    start, stop = trips[0].entry_bar - 1, trips[-1].exit_bar + 1
    split = trips[int(len(trips) * _FITTED_SHARE)].entry_bar - 1
    earlier = [trip for trip in trips if trip.entry_bar <= split]
    if stop - start > MAX_BARS:
        raise DataError(
            f"The fills span {stop - start:,} bars of {market.name}, and the limit is {MAX_BARS:,}. "
            "Use longer bars or a shorter export."
        )
    if len({trip.entry_bar for trip in trips}) < MIN_TRIPS or not earlier:
        raise DataError(f"The trades crowd into too few bars of {market.name}. Import shorter bars.")

    last = int(market.bars.timestamp[stop - 1])
    backtester = Backtester(
        market.before(bar_close(last, market.bar_seconds)), Costs(fee_bps=0, slippage_bps=0)
    )
    lines = _fit_lines(earlier, backtester, start, split)
    if not lines:
        raise _no_rule(market, "nothing in the bars marks their entries")
    source = "\n".join([_HYPOTHESIS, *(f"{slot} = {value}" for slot, value in lines.items()), ""])
    later, chance = _compare(source, trips, backtester, split, stop), _chance(lines, trips, backtester, split)
    if chance > _MAX_CHANCE:
        raise _no_rule(market, f"the best guess meets their later entries as luck might (p = {chance:.2g})")
    if later.agreement < _MIN_AGREEMENT:
        raise _no_rule(
            market, f"the best guess agrees with their later positions at {later.agreement:.2f} of 1"
        )
    return Imprint(
        source=source,
        fitted=_compare(source, earlier, backtester, start, split + 1),
        later=later,
        chance=chance,
        fills=len(fills),
        fills_outside=outside,
        seen_until=last,
    )


def _no_rule(market: Market, why: str) -> DataError:
    return DataError(
        f"No rule was found: the trades look random beside the bars of {market.name}, as {why}. "
        "Give more fills, or the timeframe that you traded from."
    )


def _fit_lines(trips: Sequence[RoundTrip], backtester: Backtester, start: int, stop: int) -> dict[str, str]:
    """The strategy's lines, from the decisions taken at the closes of bars [start, stop)."""
    features, count = Features.of(backtester, start, stop), len(backtester.market.bars)

    def learn(cases: Flags, acted: Flags) -> Condition | None:
        bars = start + np.flatnonzero(cases[start:stop])
        return learn_condition(features.at(bars), acted[bars])

    lines = {}
    for name, side in _SIDES.items():
        if entry := learn(*_entry_cases(trips, side, count)):
            lines[f"{name}_entry"] = entry.text
    sides = {name: side for name, side in _SIDES.items() if f"{name}_entry" in lines}
    trips = [trip for trip in trips if trip.side in sides.values()]
    if not trips:
        return {}

    standing, explained = standing_exits(trips, backtester)
    entries = {(trip.side, trip.entry_bar) for trip in trips}
    explained |= {trip for trip in trips if (-trip.side, trip.exit_bar) in entries}
    unexplained = []
    for name, side in sides.items():
        own = [trip for trip in trips if trip.side == side]
        leaving = learn(*_exit_cases(own, explained, count))
        if leaving and leaving.f1 >= _MIN_EXIT_F1:
            lines[f"{name}_exit"] = leaving.text
        else:
            unexplained += [trip for trip in own if trip not in explained]
    if len(unexplained) > len(trips) / 4:
        standing.setdefault("max_bars", str(max(1, round(median(trip.bars_held for trip in unexplained)))))
    if backtester.market.instrument is Instrument.BINARY:
        standing["size"] = str(BINARY_STAKE)
    return lines | standing


def _entry_cases(trips: Sequence[RoundTrip], side: int, count: int) -> tuple[Flags, Flags]:
    """The closes at which this side could have been entered, and those at which it was."""
    acted = np.zeros(count, bool)
    acted[[trip.entry_bar - 1 for trip in trips if trip.side == side]] = True
    # A close is free if the next bar is, since a trade that is about to end can be entered again.
    return np.append(positions(trips, count)[1:] != side, False) | acted, acted


def _exit_cases(trips: Sequence[RoundTrip], explained: set[RoundTrip], count: int) -> tuple[Flags, Flags]:
    """The close before an entry counts as a stay, because an exit that was true there would block it."""
    cases, acted = np.zeros(count, bool), np.zeros(count, bool)
    for trip in trips:
        cases[trip.entry_bar - 1 : trip.exit_bar - 1] = True
        if trip.bars_held and trip not in explained:
            cases[trip.exit_bar - 1] = acted[trip.exit_bar - 1] = True
    return cases, acted


def _chance(lines: dict[str, str], trips: Sequence[RoundTrip], backtester: Backtester, start: int) -> float:
    """Fisher's exact test, of the rule's entry signals against the operator's entries."""
    from scipy.stats import hypergeom

    signals, acts = [], []
    for name, side in _SIDES.items():
        if entry := lines.get(f"{name}_entry"):
            cases, acted = _entry_cases(trips, side, len(backtester.market.bars))
            cases[:start] = False
            signals.append(backtester.values(entry)[cases] == 1)
            acts.append(acted[cases])
    signal, act = np.concatenate(signals), np.concatenate(acts)
    if not (hits := (signal & act).sum()):
        return 1.0
    return float(hypergeom.sf(hits - 1, len(act), act.sum(), signal.sum()))


def _compare(source: str, trips: Sequence[RoundTrip], backtester: Backtester, start: int, stop: int) -> Fit:
    from sklearn.metrics import cohen_kappa_score

    bars = backtester.market.bars
    ruled = [
        RoundTrip(
            _SIDES[trade.side],
            bars.count_before(trade.entry_time),
            bars.count_before(trade.exit_time),
            trade.entry_price,
            trade.exit_price,
        )
        for trade in backtester.run(parse(source), start, stop).trades
    ]
    own = [trip for trip in trips if start < trip.entry_bar < stop]
    held, copied = (positions(each, len(bars))[start:stop] for each in (trips, ruled))
    return Fit(
        start=int(bars.timestamp[start]),
        trades=len(own),
        rule_trades=len(ruled),
        recall=_share_matched(own, ruled),
        precision=_share_matched(ruled, own),
        agreement=float(cohen_kappa_score(held, copied)) if np.ptp([held, copied]) else 0.0,
    )


def _share_matched(trips: Sequence[RoundTrip], others: Sequence[RoundTrip]) -> float:
    near = {(other.side, other.entry_bar + gap) for other in others for gap in (-1, 0, 1)}
    return sum((trip.side, trip.entry_bar) in near for trip in trips) / max(len(trips), 1)


class StoredImprint(Imprint):
    id: str
    market: str
    generated: bool


def imprint(
    store: Store,
    fills: Source,
    market: str,
    *,
    symbol: str | None = None,
    costs: Costs | None = None,
    **options: Any,
) -> StoredImprint:
    """Learns a rule from a file or frame of fills, and stores it. `options` are those of `read_fills`.

    Sealed bars are read, but no profit is judged on them, so this is no look. The rule's `seen_until` keeps
    them from counting as evidence for it.
    """
    bars = store.markets.load(market)
    learned = learn_rule(_of_symbol(read_fills(fills, **options), symbol), bars)
    record = store.strategies.add(
        learned.source,
        parse(learned.source).version,
        [market],
        venue_costs(store, [market], costs),
        origin=IMPRINT_ORIGIN,
        seen_until=learned.seen_until,
    )
    # The same text may already have been learned from a longer export.
    figures = dict(learned) | {"seen_until": record.seen_until}
    return StoredImprint(**figures, id=record.id, market=market, generated=bars.generated)


def _of_symbol(fills: Sequence[ExportedFill], symbol: str | None) -> Sequence[ExportedFill]:
    held = sorted({fill.symbol for fill in fills})
    if symbol is None and len(held) <= 1:
        return fills
    if symbol not in held:
        shown = ", ".join(repr(each[:40]) for each in held[:_SYMBOLS_SHOWN])
        more = " and others" if len(held) > _SYMBOLS_SHOWN else ""
        wrong = "" if symbol is None else f", not {symbol[:40]!r}"
        raise DataError(f"The fills are of {shown}{more}{wrong}. Choose one with --symbol.")
    return [fill for fill in fills if fill.symbol == symbol]
