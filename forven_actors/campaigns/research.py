"""A research campaign: search the open bars, choose one finalist there, and judge it on the sealed ones."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from evolution.outcomes import Found
from evolution.progress import Progress, Run
from forven_actors.campaigns.breeding import search_result, store_members
from forven_actors.campaigns.candidates import candidate, tuned_case
from forven_actors.campaigns.search import Search
from forven_actors.campaigns.summing_up import campaign_result
from forven_actors.operations.results import Candidate, FunnelStep, ResearchResult
from forven_core.config import GauntletConfig
from forven_core.display import Reporter
from forven_core.evidence import Check, Evidence, Verdict, first_fault
from forven_core.store import Store
from forven_core.strategies.language import parse
from gauntlet.cpcv import with_search_pbo
from gauntlet.deflated_sharpe import with_search_deflation
from gauntlet.examination import prepare
from gauntlet.history import History, Record
from gauntlet.judge import Case, MarketCache
from gauntlet.screen import beyond_luck, distinct, quick_screen

SHORTLIST = 12
CONTENDERS = 6  # of the shortlist, unlike each other
WAVE = 2  # contenders taken through readiness at a time, so that the finalist's runner-up has every check too


class Contender(NamedTuple):
    case: Case
    checks: list[Check]


def _standing(fallen: Candidate) -> tuple[bool, int]:
    """The first gives the campaign its verdict: one held for look-ahead, else the one that got furthest."""
    return all(check.name != "look_ahead" for check in fallen.checks), -len(fallen.checks)


class Campaign:
    def __init__(self, store: Store, search: Search, config: GauntletConfig, report: Reporter) -> None:
        self._store, self._search, self._config, self._report = store, search, config, report
        self._funnel: list[FunnelStep] = []
        self._fallen: list[Candidate] = []

    def run(self, run: Run, seal: int, inherited: Progress, look: bool = True) -> ResearchResult:
        """`inherited` is the stored population, whose elites compete too. The campaign leaves it as it is.

        So the same request reaches the same finalist, and gets its stored verdict without another look.
        """
        search, ground = self._search, self._search.ground
        start = search.stored()
        if start.run != run:
            start = search.blank().model_copy(
                update={"elites": inherited.elites, "banned": inherited.banned, "trials": inherited.trials}
            )
        search.run(run, start, self._report, "Searching")
        found = search.findings(SHORTLIST)
        front = store_members(self._store, ground, found.front)
        searched = search_result(ground, seal, search.progress, front, search.seconds())

        self._step("bred", searched.evaluated, {})
        weaker = max(0, searched.evaluated - len(found.shortlist))
        self._step("shortlist", len(found.shortlist), {"weaker on open bars, or too few trades": weaker})
        self._report("Judging", 0, 2, "on open bars")
        finalist = self._readied(self._screened(found.shortlist))
        self._report("Judging", 1, 2, "on sealed bars" if finalist and look else "no look is taken")
        candidates = self._judged(finalist, look) + sorted(self._fallen, key=_standing)
        self._report("Judging", 2, 2, "")
        search.forget()
        result = campaign_result(self._store, searched, self._funnel, candidates)
        return result.model_copy(update={"finalist": candidates[0].id if finalist else None})

    def _step(self, name: str, remaining: int, fell: dict[str, int]) -> None:
        self._funnel.append(
            FunnelStep(name=name, remaining=remaining, fell={why: n for why, n in fell.items() if n})
        )

    def _fall(self, case: Case, checks: list[Check]) -> None:
        self._fallen.append(candidate(case, case.verdict_so_far() or case.close(checks)))

    def _screened(self, shortlist: Sequence[Found]) -> list[Contender]:
        ground, fell = self._search.ground, Counter[str]()
        history, contenders = History(ground.markets, ground.costs), []
        kept: dict[str, Record] = {}
        cache = MarketCache(self._store)
        for each in shortlist:
            if len(kept) == CONTENDERS:
                fell[f"ranked below the {CONTENDERS} that were screened"] += 1
                continue
            record = history.run(parse(each.source))
            if not distinct(record, kept).passed:
                fell["duplicate"] += 1
                continue
            case = Case(self._store, store_members(self._store, ground, [each])[0].id, self._config, cache)
            kept[case.stored.id] = record
            earlier = case.verdict_so_far()
            checks = [*quick_screen(case.subject), beyond_luck(each.support, case.subject)]
            fault = first_fault(earlier.checks) if earlier else case.leak or first_fault(checks)
            # Keep candidates that are already judged, or duplicate one, so that the stored verdict is returned.
            if not fault or fault.name == "distinct" or (earlier and earlier.look):
                contenders.append(Contender(case, checks))
            else:
                fell[f"{'failed' if fault.decided else 'held for'} {fault.name}"] += 1
                self._fall(case, checks)
        self._step("quick_screen", len(contenders), fell)
        return contenders

    def _readied(self, contenders: Sequence[Contender]) -> Contender | None:
        """The most promising contender that passes every check on open bars."""
        finalist, fell = None, Counter[str]()
        for first in range(0, len(contenders), WAVE):
            wave = contenders[first : first + WAVE]
            if finalist:
                fell["behind the finalist"] += len(wave)
                for contender in wave:
                    self._fall(*contender)
                continue
            for case, checks in wave:
                best, more = prepare(case.subject, tune=True)
                ready = Contender(
                    tuned_case(self._store, case, best),
                    [*more, *(each for each in checks if each.name == "beyond_luck")],
                )
                fault = first_fault(ready.checks)
                if fault or finalist:
                    fell[f"failed {fault.name}" if fault else "behind the finalist"] += 1
                    self._fall(*ready)
                else:
                    finalist = ready
        self._step("readiness", int(finalist is not None), fell)
        return finalist

    def _judged(self, finalist: Contender | None, look: bool) -> list[Candidate]:
        if finalist is None:
            self._step("sealed_bars", 0, {})
            return []
        if not look:
            self._step("sealed_bars", 0, {"no look was asked for": 1})
            case = finalist.case
            return [candidate(case, case.verdict_so_far() or case.close(finalist.checks))]
        case, evidence = self._look(*finalist)
        fault = first_fault(evidence.checks)
        why = {f"{'failed' if fault.decided else 'lacks'} {fault.name}": 1} if fault else {}
        self._step("sealed_bars", int(evidence.verdict is Verdict.CERTIFIED), why)
        return [candidate(case, evidence)]

    def _look(self, case: Case, checks: list[Check]) -> tuple[Case, Evidence]:
        """A finalist that trades just like one already judged takes no look: that one's verdict stands for it."""
        own = case.verdict_so_far()
        if own and own.look:
            return case, own
        unlike = distinct(case.subject.record, case.rivals())
        if not unlike.passed:
            self._fall(case, [*checks, unlike])
            twin = case.beside(str(unlike.metrics["nearest"]))
            if earlier := twin.verdict_so_far():
                return twin, earlier
        if own:
            return case, own

        def annotate(check: Check) -> Check:
            record, trials = case.subject.record, self._search.progress.trials
            if check.name == "deflated_sharpe":
                return with_search_deflation(check, record, trials.count, trials.variance)
            return (
                with_search_pbo(check, record, self._search.trial_returns())
                if check.name == "cpcv_pbo"
                else check
            )

        return case, case.judge([*checks, unlike], annotate)
