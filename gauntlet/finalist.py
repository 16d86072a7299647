"""From candidates to a verdict: the quick screen, the checks of readiness, and one look for the finalist."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from forven_core.config import GauntletConfig
from forven_core.evidence import Check, Evidence, Verdict, first_fault
from forven_core.store import Store
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.result import Backtest
from gauntlet.examination import prepare
from gauntlet.judge import Case, MarketCache
from gauntlet.screen import beyond_luck, distinct, quick_screen

SHORTLIST = 12
CONTENDERS = 6  # of the shortlist, unlike each other
WAVE = 2  # contenders taken through readiness at a time, so that the finalist's runner-up has every check too


@dataclass(frozen=True)
class Contender:
    """A strategy with its checks on open bars so far. `further` gives those that its caller adds to each stage."""

    case: Case
    checks: list[Check]
    further: Callable[[Case], list[Check]]

    @classmethod
    def screened(cls, case: Case, further: Callable[[Case], list[Check]] = lambda case: []) -> "Contender":
        return cls(case, [*quick_screen(case.subject), *further(case)], further)

    @property
    def fault(self) -> Check | None:
        return self.case.leak or first_fault(self.checks)

    def readied(self, store: Store, tune: bool) -> "Contender":
        """With every check on open bars. Tuning may make it a new version."""
        best, checks = prepare(self.case.subject, tune)
        case = _tuned(store, self.case, best)
        return replace(self, case=case, checks=[*checks, *self.further(case)])


def examine(
    store: Store, case: Case, tune: bool, further: Callable[[Case], list[Check]] = lambda case: []
) -> Contender:
    """One strategy's checks on open bars, as far as it gets."""
    contender = Contender.screened(case, further)
    return contender if contender.fault else contender.readied(store, tune)


def judge(store: Store, case: Case, tune: bool) -> tuple[Case, Evidence]:
    """One strategy's verdict. It takes a look only if it passes on open bars."""
    if earlier := case.verdict_so_far():
        return case, earlier
    ready = examine(store, case, tune, lambda case: [distinct(case.subject.backtest, case.rivals())])
    return ready.case, ready.case.verdict_so_far() or ready.case.judge(ready.checks)


class Nominee(NamedTuple):
    """A rule on a search's shortlist."""

    source: str
    merit: float  # its evidence, less the luck of the search
    save: Callable[[], str]  # stores it, and gives its id


class Selection:
    """Chooses one finalist from a shortlist, and keeps count of where the others fell."""

    def __init__(self, store: Store, config: GauntletConfig) -> None:
        self._store, self._config = store, config
        self.steps: list[tuple[str, int, dict[str, int]]] = []  # name, how many remain, how many fell and why
        self.fallen: list[tuple[Case, Evidence]] = []

    def choose(self, shortlist: Sequence[Nominee], history: History) -> Contender | None:
        """The most promising that passes every check on the open bars of `history`."""
        return self._readied(self._screened(shortlist, history))

    def judge(
        self, finalist: Contender | None, look: bool, annotate: Callable[[Case, Check], Check]
    ) -> list[tuple[Case, Evidence]]:
        """The finalist's verdict, if there is a finalist. `annotate` adds the search's figures to a gate."""
        if finalist is None:
            self.steps.append(("sealed_bars", 0, {}))
            return []
        if not look:
            self.steps.append(("sealed_bars", 0, {"no look was asked for": 1}))
            return [_closed(finalist.case, finalist.checks)]
        case, evidence = self._look(finalist.case, finalist.checks, annotate)
        fault = first_fault(evidence.checks)
        why = {f"{'failed' if fault.decided else 'lacks'} {fault.name}": 1} if fault else {}
        self.steps.append(("sealed_bars", int(evidence.verdict is Verdict.CERTIFIED), why))
        return [(case, evidence)]

    def _screened(self, shortlist: Sequence[Nominee], history: History) -> list[Contender]:
        contenders, fell, cache = [], Counter[str](), MarketCache(self._store)
        kept: dict[str, Backtest] = {}
        for each in shortlist:
            if len(kept) == CONTENDERS:
                fell[f"ranked below the {CONTENDERS} that were screened"] += 1
                continue
            backtest = history.run(parse(each.source))
            if not distinct(backtest, kept).passed:
                fell["duplicate"] += 1
                continue
            case = Case(self._store, each.save(), self._config, cache)
            kept[case.stored.id] = backtest
            earlier = case.verdict_so_far()
            contender = Contender.screened(case, _always(beyond_luck(each.merit, case.subject)))
            fault = first_fault(earlier.checks) if earlier else contender.fault
            # Keep candidates that are already judged, or duplicate one, so that the stored verdict is returned.
            if not fault or fault.name == "distinct" or (earlier and earlier.look):
                contenders.append(contender)
            else:
                fell[f"{'failed' if fault.decided else 'held for'} {fault.name}"] += 1
                self.fallen.append(_closed(case, contender.checks))
        self.steps.append(("quick_screen", len(contenders), fell))
        return contenders

    def _readied(self, contenders: Sequence[Contender]) -> Contender | None:
        finalist, fell = None, Counter[str]()
        for first in range(0, len(contenders), WAVE):
            chosen_already = finalist is not None
            for contender in contenders[first : first + WAVE]:
                ready = contender if chosen_already else contender.readied(self._store, tune=True)
                fault = None if chosen_already else first_fault(ready.checks)
                if fault or finalist:
                    fell[f"failed {fault.name}" if fault else "behind the finalist"] += 1
                    self.fallen.append(_closed(ready.case, ready.checks))
                else:
                    finalist = ready
        self.steps.append(("readiness", int(finalist is not None), fell))
        return finalist

    def _look(
        self, case: Case, checks: list[Check], annotate: Callable[[Case, Check], Check]
    ) -> tuple[Case, Evidence]:
        """A finalist that trades just like one already judged takes no look: that one's verdict stands for it."""
        own = case.verdict_so_far()
        if own and own.look:
            return case, own
        unlike = distinct(case.subject.backtest, case.rivals())
        if not unlike.passed:
            self.fallen.append(_closed(case, [*checks, unlike]))
            twin = case.beside(str(unlike.metrics["nearest"]))
            if earlier := twin.verdict_so_far():
                return twin, earlier
        return case, own or case.judge([*checks, unlike], lambda check: annotate(case, check))


def _always(check: Check) -> Callable[[Case], list[Check]]:
    return lambda case: [check]


def _closed(case: Case, checks: list[Check]) -> tuple[Case, Evidence]:
    return case, case.verdict_so_far() or case.close(checks)


def _tuned(store: Store, case: Case, best: Strategy) -> Case:
    """The case of `best`: a new version whose parameters were fitted on the open bars, unless nothing changed."""
    old = case.stored
    if best.version == old.version:
        return case
    seen_until = int(case.subject.backtest.timestamp[-1])
    kept = {key: old.metrics[key] for key in old.metrics.keys() & {"complexity"}}
    new = store.strategies.add(
        best.source,
        best.version,
        old.markets,
        old.costs,
        origin="tuning",
        seen_until=seen_until,
        parent_id=old.id,
        metrics=case.subject.history.as_backtest().run(best).figures | kept,
    )
    return case.beside(new.id)
