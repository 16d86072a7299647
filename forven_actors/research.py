"""A research campaign: search the open bars, choose one finalist there, and judge it on the sealed ones."""

import itertools
from collections import Counter

from evolution.progress import Run
from forven_actors.breeding import search_result, store_members
from forven_actors.results import Candidate, FunnelStep, ResearchResult
from forven_actors.search import Reporter, Search
from forven_core.evidence import Verdict
from forven_core.store import Store
from forven_core.strategies.language import parse
from gauntlet.checks import first_fault
from gauntlet.deflated_sharpe import MAX_P_VALUE
from gauntlet.history import History
from gauntlet.judge import fingerprint, judge, record_verdict
from gauntlet.screen import quick_screen

SHORTLIST = 6


def research(store: Store, search: Search, seal: int, run: Run, report: Reporter) -> ResearchResult:
    search.run(run, search.stored(), report, "Searching")
    found = search.found(SHORTLIST)
    members = store_members(store, search, found)
    searched = search_result(search, seal, [m for m, f in zip(members, found, strict=True) if f.on_front])
    history, data = History(search.markets, search.costs), fingerprint(search.markets)
    candidates, fell, finalist = [], Counter[str](), None
    for member in members[:SHORTLIST]:
        checks = quick_screen(history.run(parse(member.source)))
        if fault := first_fault(checks):
            fell[fault.name] += 1
        if not fault and finalist is None:
            evidence = finalist = judge(store, store.strategies.get(member.id), checks)
        else:
            evidence = record_verdict(store, member.id, checks, data)
        candidate = Candidate(
            **dict(member), verdict=evidence.verdict, reason=evidence.reason, checks=evidence.checks
        )
        candidates.insert(0 if evidence is finalist else len(candidates), candidate)
    search.forget()
    return ResearchResult(
        **dict(searched),
        looks=store.looks.count(searched.markets),
        workspace_looks=store.looks.total(),
        expected_false_certificates=MAX_P_VALUE * store.looks.ledgers_used(),
        funnel=[
            FunnelStep(name="bred", remaining=searched.evaluated, fell={}),
            FunnelStep(name="quick_screen", remaining=len(candidates) - fell.total(), fell=fell),
            FunnelStep(
                name="certified", remaining=sum(c.verdict is Verdict.CERTIFIED for c in candidates), fell={}
            ),
        ],
        candidates=candidates,
        report=None,
    )


def with_report(store: Store, result: ResearchResult) -> ResearchResult:
    """Writes the campaign's report. Only a candidate that has taken a look is drawn past the seal."""
    from forven_actors.report import write_report

    whole = [store.markets.load(name) for name in result.markets]
    seal = int(result.sealed_from.timestamp())
    histories = {
        True: History(whole, result.costs),
        False: History([each.before(seal) for each in whole], result.costs),
    }
    backtests = {
        each.id: histories[any(check.sealed for check in each.checks)].run(parse(each.source)).backtests
        for each in result.candidates
    }
    folder = store.home / "reports"
    folder.mkdir(exist_ok=True)
    paths = (folder / f"research-{number:04}.html" for number in itertools.count(1))
    path = next(each for each in paths if not each.exists())
    result = result.model_copy(update={"report": path})
    write_report(path, result, backtests)
    return result
