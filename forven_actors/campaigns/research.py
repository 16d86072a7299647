"""A research campaign: search the open bars, choose one finalist there, and judge it on the sealed ones."""

from evolution.progress import Found, Progress, Run
from evolution.search import Search
from forven_actors.campaigns.candidates import candidate
from forven_actors.campaigns.summing_up import campaign_result, search_result, store_members
from forven_actors.operations.results import Candidate, FunnelStep, ResearchResult
from forven_core.config import GauntletConfig
from forven_core.display import Reporter
from forven_core.evidence import Check
from forven_core.store import Store
from forven_core.strategies.history import History
from gauntlet.cpcv import with_search_pbo
from gauntlet.deflated_sharpe import with_search_deflation
from gauntlet.finalist import SHORTLIST, Nominee, Selection
from gauntlet.judge import Case


def _standing(fallen: Candidate) -> tuple[bool, int]:
    """The first gives the campaign its verdict: one held for look-ahead, else the one that got furthest."""
    return all(check.name != "look_ahead" for check in fallen.checks), -len(fallen.checks)


def research(
    store: Store,
    search: Search,
    run: Run,
    seal: int,
    inherited: Progress,
    config: GauntletConfig,
    report: Reporter,
    look: bool = True,
) -> ResearchResult:
    """`inherited` is the stored population, whose elites compete too. The campaign leaves it as it is.

    So the same request reaches the same finalist, and gets its stored verdict without another look.
    """
    problem, start = search.problem, search.stored()
    if start.run != run or start.done == run.generations:
        start = search.blank().model_copy(
            update={"elites": inherited.elites, "banned": inherited.banned, "trials": inherited.trials}
        )
    search.run(run, start, report, "Searching")
    found = search.findings(SHORTLIST)
    history = History(problem.markets, problem.costs)
    front = store_members(store, problem, found.front, history)
    searched = search_result(problem, seal, search.progress, front, search.seconds())

    def nominee(each: Found) -> Nominee:
        return Nominee(
            each.source, each.support, lambda: store_members(store, problem, [each], history)[0].id
        )

    def annotate(case: Case, check: Check) -> Check:
        record, trials = case.subject.backtest, search.progress.trials
        if check.name == "deflated_sharpe":
            return with_search_deflation(check, record, trials.count, trials.variance)
        return with_search_pbo(check, record, search.trial_returns()) if check.name == "cpcv_pbo" else check

    selection = Selection(store, config)
    report("Judging", 0, 2, "on open bars")
    finalist = selection.choose(list(map(nominee, found.shortlist)), history)
    report("Judging", 1, 2, "on sealed bars" if finalist and look else "no look is taken")
    candidates = [candidate(*each) for each in selection.judge(finalist, look, annotate)]
    candidates += sorted((candidate(*each) for each in selection.fallen), key=_standing)
    report("Judging", 2, 2, "")
    search.forget()

    weaker = {"weaker on open bars, or too few trades": max(0, searched.evaluated - len(found.shortlist))}
    steps = [("bred", searched.evaluated, {}), ("shortlist", len(found.shortlist), weaker), *selection.steps]
    funnel = [
        FunnelStep(name=name, remaining=remaining, fell={why: n for why, n in fell.items() if n})
        for name, remaining, fell in steps
    ]
    result = campaign_result(store, searched, funnel, candidates)
    return result.model_copy(update={"finalist": candidates[0].id if finalist else None})
