"""Where verdicts are reached and stored, and the only place where a strategy is judged on sealed bars."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from forven_core.clock import iso
from forven_core.config import Costs, GauntletConfig, Preset
from forven_core.evidence import Check, Evidence, Verdict, first_fault
from forven_core.markets.bars import Market
from forven_core.markets.funding import lacks_funding
from forven_core.markets.instrument import MODELLED, Instrument
from forven_core.store import Stage, Store, StrategyRecord
from forven_core.store.certificates import current_engine, is_current
from forven_core.store.seals import OPEN_PERCENT
from forven_core.strategies.history import History, legs
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.loading import fingerprint, traded, whole_markets
from forven_core.strategies.result import Backtest
from gauntlet.checks import FEW_MEMBERS, robustness, undecided, verdict_of
from gauntlet.examination import run_gates
from gauntlet.look_ahead import look_ahead
from gauntlet.screen import TERMINAL
from gauntlet.subject import Holdout, Subject

MIN_SEALED_YEARS = 1.0
MAX_UNFUNDED_SHARE = 0.01
_OPEN_YEARS_TO_ARCHIVE = 1.0  # a shared seal can leave a young market only weeks
_RIVALS = 30  # the latest looks that a candidate is compared with


def too_short(markets: Sequence[Market], since: int, moving: bool = False) -> Check | None:
    """Says what is lacking when under a year of bars follows `since`. It reads only their stamps.

    A seal that is not yet fixed is `moving`: it follows new bars, so only a part of them is sealed.
    """
    years = History.years_from(markets, since)
    if years >= MIN_SEALED_YEARS:
        return None
    days = (MIN_SEALED_YEARS - years) * 365 / (1 - OPEN_PERCENT / 100 if moving else 1)
    reason = (
        f"Only {years * 365:,.0f} days are sealed, from {iso(since)[:10]}, and a verdict needs a year: "
        f"{math.ceil(days):,} more days of bars."
    )
    return undecided("sealed_history", reason, years, MIN_SEALED_YEARS)


def unfunded(markets: Sequence[Market], hedge: str | None) -> Check | None:
    """Says so when a perpetual's funding is missing, since a rule would then pay none. It reads only stamps.

    The few members that lack the most are not counted.
    """
    shares = sorted(
        (
            *max((float(lacks_funding(leg, market).mean()), leg.name) for leg in legs([market], hedge)),
            len(market.bars),
        )
        for market in markets
    )
    counted = shares[: len(shares) - int(FEW_MEMBERS * len(shares))]
    share = sum(lacking * bars for lacking, _, bars in counted) / sum(bars for *_, bars in counted)
    if share <= MAX_UNFUNDED_SHARE:
        return None
    worst = shares[-1][1]
    holder = f"{worst} has" if len(markets) == 1 else f"The members, and above all {worst}, have"
    reason = (
        f"{holder} no funding for {share:.1%} of the bars, and a verdict allows {MAX_UNFUNDED_SHARE:.0%}. "
        "Add it with `forven data import --funding`, or `forven data fetch`."
    )
    return undecided("funding_history", reason, share, MAX_UNFUNDED_SHARE)


def _newcomers(store: Store, record: StrategyRecord) -> dict[str, int]:
    """When each member was added that joined one of the strategy's universes after its first look.

    It may have been chosen for its past, so only its later bars are evidence.
    """
    judged = next((set(each.members) for each in store.evidence.history(record.id) if each.members), None)
    added = (each for name in record.markets for each in store.markets.added_at(name).items())
    return {name: time for name, time in added if judged and name not in judged}


def _listed_from(markets: Sequence[Market], times: Mapping[str, int]) -> list[Market]:
    """Without the bars before these times, by name, or a market that this leaves none."""
    cut = [
        replace(each, bars=each.bars[each.bars.count_before(times[each.name]) :])
        if each.name in times
        else each
        for each in markets
    ]
    return [each for each in cut if len(each.bars) or each.name not in times]


class MarketCache:
    """Stored markets, kept once read, so that the strategies of one request share their bars and indicators.

    It misses later imports, so it must not outlive the request.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._markets: dict[Hashable, list[Market]] = {}
        self._histories: dict[Hashable, History] = {}

    def markets(self, names: Sequence[str], strategy: Strategy, until: int | None = None) -> list[Market]:
        """As `whole_markets` gives them."""
        if (key := _key(names, strategy, until)) not in self._markets:
            if until is not None:
                self.markets(names, strategy)  # while the whole is held, the store reads no file again
            self._markets[key] = whole_markets(self._store, names, strategy, until)
        return self._markets[key]

    def history(self, names: Sequence[str], strategy: Strategy, until: int | None, costs: Costs) -> History:
        if (key := (_key(names, strategy, until), costs)) not in self._histories:
            self._histories[key] = History(self.markets(names, strategy, until), costs)
        return self._histories[key]


def _key(names: Sequence[str], strategy: Strategy, until: int | None) -> Hashable:
    return tuple(names), strategy.others, strategy.series, until


class EarlierLook(NamedTuple):
    """A look whose verdict came from older checks. Judging it again shows no new bar, so it costs no new look."""

    number: int
    looks: int  # the count that its Sharpe was deflated by
    seal: int
    until: int | None  # None while the bars are just as they were


def _earlier_look(
    store: Store, strategy_id: str, traded_markets: Sequence[str], data: str
) -> EarlierLook | None:
    """The look to repeat, if this release's checks have yet to. `data` is the fingerprint of all of today's bars."""
    history = store.evidence.history(strategy_id)
    last = next((each for each in reversed(history) if each.look), None)
    if not last or not last.look or is_current(last.engine):
        return None
    bounds = store.looks.bounds(strategy_id, last.look)
    # Once it has failed these checks on open bars, newer bars are free to give it a look of their own.
    if not bounds or (last.data != data and is_current(history[-1].engine)):
        return None
    seal, until = bounds
    if len(traded_markets) > 1 and seal != store.markets.seal(traded_markets):
        return None  # A look records only its earliest seal, so the others cannot be put back.
    counts = (check.metrics.get("looks") for check in last.checks if check.name == "deflated_sharpe")
    looks = next((count for count in counts if isinstance(count, int)), last.look)
    return EarlierLook(last.look, looks, seal, None if last.data == data else until)


class Case:
    """One stored strategy before the gauntlet. It loads the bars itself, so that no caller chooses them."""

    def __init__(
        self, store: Store, strategy_id: str, config: GauntletConfig, cache: MarketCache | None = None
    ) -> None:
        self._store, self._config, self._cache = store, config, cache or MarketCache(store)
        self.stored = record = store.strategies.get(strategy_id)
        strategy, newcomers = parse(record.source), _newcomers(store, record)

        def load(until: int | None = None) -> list[Market]:
            return _listed_from(self._cache.markets(record.markets, strategy, until), newcomers)

        self._markets = load()
        self._traded, self._data = traded(record.markets, strategy.hedge), fingerprint(self._markets)
        self._earlier = _earlier_look(store, strategy_id, self._traded, self._data)
        if self._earlier and self._earlier.until:
            self._markets = load(self._earlier.until)
            self._data = fingerprint(self._markets)
        elif cut_short := store.looks.unanswered(strategy_id):
            # It is finished on the bars that it was taken on, so that newer ones do not cost a second look.
            then = load(store.looks.reach(strategy_id))
            if fingerprint(then) == cut_short.data:
                self._markets, self._data = then, cut_short.data
        seal = self._earlier.seal if self._earlier else store.markets.seal(self._traded)
        history = self._cache.history(record.markets, strategy, seal, record.costs)
        self.subject = Subject(strategy, History(load(seal), record.costs) if newcomers else history, config)
        self._engine = f"{current_engine()} {config.preset} {config.capital:g}"
        if config.observed:
            self._engine += f" observed {sorted(config.observed)}"

    def beside(self, strategy_id: str) -> "Case":
        """Another strategy's, which shares what this one has read."""
        return Case(self._store, strategy_id, self._config, self._cache)

    @cached_property
    def leak(self) -> Check | None:
        """The hold on a strategy that reads the future through one of its inputs, or that reads pushed weights."""
        subject = self.subject
        if subject.strategy.pushed:
            reason = "It holds outside weights, which only a forward trial can certify. See `forven trials`."
            return undecided("outside_weights", reason)
        gains = dict(
            zip(subject.backtest.holdings.names, subject.backtest.holdings.contributions, strict=True)
        )
        return look_ahead(self._markets, subject.strategy, subject.history.until, gains)

    def verdict_so_far(self) -> Evidence | None:
        """Evidence that no new examination could change: of a look at these very bars, or of an archived strategy.

        A stale certificate is never given again, since the newer bars may be those on which the edge died.
        """
        log = self._store.evidence
        fresh, latest = log.get(self.stored.id, self._data, self._engine), log.latest(self.stored.id)
        if fresh and fresh.look:
            if latest and latest.engine != fresh.engine:
                log.put(fresh)  # Promotion reads the newest verdict, which must be the one last given.
            return fresh
        final = self.stored.stage is Stage.ARCHIVED and latest and latest.verdict is not Verdict.CERTIFIED
        return latest if final and latest and is_current(latest.engine) else None

    def rivals(self) -> dict[str, Backtest]:
        """By id, the open results of other strategies that have been judged on these markets' present sealed bars."""
        found: dict[str, Backtest] = {}
        if self._earlier:  # It had its look before any of them did.
            return found
        for look in self._store.looks.list(self.stored.markets[0])[-_RIVALS:]:
            evidence = self._store.evidence.get(look.strategy_id, self._data, self._engine)
            if evidence and evidence.look and look.strategy_id != self.stored.id:
                rival = self._store.strategies.get(look.strategy_id)
                if rival.costs == self.stored.costs:
                    found[rival.id] = self.subject.history.run(parse(rival.source))
        return found

    def close(self, checks: Sequence[Check]) -> Evidence:
        """A search's verdict from open bars alone. It is recorded, unless it would displace that of a look."""
        evidence, latest = self._open_evidence(checks), self._store.evidence.latest(self.stored.id)
        return evidence if latest and latest.look else self._record(evidence)

    def judge(
        self, checks: Sequence[Check], annotate: Callable[[Check], Check] = lambda check: check
    ) -> Evidence:
        """Takes the look, unless the open checks or a lack of data already settle the matter."""
        if first_fault(checks) or self.leak or self._lacking():
            return self._record(self._open_evidence(checks))
        number, looks = (self._earlier.number, self._earlier.looks) if self._earlier else self._take_look()
        sealed = History(self._markets, self.stored.costs, self._sealed_from())
        gates = run_gates(Holdout(self.subject, sealed, looks))
        # The verdict's reason leaves out the annotations, which decide nothing.
        evidence = self._evidence([*checks, *gates], number)
        return self._record(evidence.model_copy(update={"checks": [*checks, *map(annotate, gates)]}))

    def _take_look(self) -> tuple[int, int]:
        """Its number, and the count of looks to deflate by."""
        record = self.stored
        look = self._store.looks.take(record.markets, record.id, self._data, "gauntlet")
        if look.sealed_from != (seal := self._store.markets.seal(self._traded)):
            # The seal has moved since, perhaps to where that look showed the rule at its best.
            look = self._store.looks.take(record.markets, record.id, f"{self._data} from {seal}", "gauntlet")
        # Not its number: a rule first seen through `backtest --unseal` may have been picked from later looks.
        return look.number, max(look.number, self._store.looks.count(self._traded))

    def _open_evidence(self, checks: Sequence[Check]) -> Evidence:
        """What the checks made of leaked data means nothing, so that hold replaces them."""
        found = [self.leak] if self.leak else [*checks, *filter(None, [self._lacking()])]
        return self._evidence(found, None)

    def _lacking(self) -> Check | None:
        # Reading one is no better: it is priced on the index's own day, however much later that was known.
        used = (each for market in self._markets for each in (market, *market.others.values()))
        if any(each.instrument is Instrument.MODELLED_STRADDLE for each in used):
            return undecided("modelled_prices", MODELLED)
        hedge, since = self.subject.strategy.hedge, self._sealed_from()
        fixed = {each.sealed_from for each in self._store.markets.list(self._traded) if each.seal_fixed}
        moving = since == self._store.markets.last_seal(self._traded) and since not in fixed
        hedges = legs(self._markets, hedge)[len(self._markets) :]
        shorts = (too_short(each, since, moving) for each in (self._markets, hedges) if each)
        return next(filter(None, shorts), None) or unfunded(self._markets, hedge)

    def _sealed_from(self) -> int:
        """Only bars after every seal, and after all that this version or an ancestor has seen, are new to it."""
        alone = len(self._traded) == 1
        seal = self._earlier.seal if self._earlier and alone else self._store.markets.last_seal(self._traded)
        return max(seal, (self.stored.seen_until or 0) + 1)

    def _is_unseen(self) -> bool:
        """A search is known to have had open bars only. A person, a model or the maker of a series is not."""
        record = self.stored
        while record.origin == "tuning" and record.parent_id:
            record = self._store.strategies.get(record.parent_id)
        return record.origin == "evolution" and not self.subject.strategy.series

    def _evidence(self, checks: list[Check], look: int | None) -> Evidence:
        verdict, reason = verdict_of(checks, self._is_unseen())
        return Evidence(
            strategy_id=self.stored.id,
            verdict=verdict,
            reason=reason,
            checks=checks,
            robustness=robustness(checks),
            data=self._data,
            engine=self._engine,
            look=look,
            members=[market.name for market in self._markets] if look else [],
        )

    def _record(self, evidence: Evidence) -> Evidence:
        self._store.evidence.put(evidence)
        if stage := self._next_stage(self._store.strategies.get(self.stored.id), evidence):
            self._store.strategies.move(self.stored.id, stage, evidence.reason)
        return evidence

    def _next_stage(self, record: StrategyRecord, evidence: Evidence) -> Stage | None:
        """A failure that another preset, less capital or a reseal could undo is not terminal, nor is a hold."""
        if record.stage is Stage.ARCHIVED and evidence.verdict is Verdict.CERTIFIED:
            return Stage.GAUNTLET if self._was_archived_by_a_verdict() else None
        if record.stage not in (Stage.QUICK_SCREEN, Stage.GAUNTLET):
            return None
        fault = first_fault(evidence.checks)
        terminal = TERMINAL if self.subject.history.years >= _OPEN_YEARS_TO_ARCHIVE else ("distinct",)
        final = fault and (
            fault.name in terminal or (fault.sealed and self._config.preset is not Preset.STRICT)
        )
        if final and evidence.verdict is Verdict.REJECTED:
            return Stage.ARCHIVED
        return Stage.GAUNTLET if any(check.name == "confirmation" for check in evidence.checks) else None

    def _was_archived_by_a_verdict(self) -> bool:
        """And not by a person, whose decision newer checks do not undo."""
        move = self._store.strategies.history(self.stored.id)[-1]
        return any(each.reason == move.reason for each in self._store.evidence.history(self.stored.id))
