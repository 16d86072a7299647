"""Forward trials: a frozen strategy is judged on the bars that come after it was registered."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from forven_core.clock import DAY_SECONDS, iso
from forven_core.config import GauntletConfig
from forven_core.display import Listing
from forven_core.errors import DataError, StrategyError
from forven_core.evidence import Check, Evidence, Verdict
from forven_core.markets.bars import Market
from forven_core.markets.instrument import MODELLED
from forven_core.model import Model
from forven_core.store import Stage, Store
from forven_core.store.certificates import current_engine, is_current, straddle_markets
from forven_core.store.market_info import Time
from forven_core.store.strategies import TRIAL
from forven_core.store.trials import TrialDays, TrialLog, TrialTerms
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.loading import fingerprint, traded, whole_markets
from forven_core.strategies.skill import sharpe
from gauntlet import forward_test
from gauntlet.checks import decided, gate, robustness, verdict_of
from gauntlet.examination import GATES, tradable
from gauntlet.judge import unfunded
from gauntlet.late_inputs import late_inputs
from gauntlet.look_ahead import look_ahead
from gauntlet.presets import PRESETS
from gauntlet.screen import Observations
from gauntlet.structural import capacity, hypothesis
from gauntlet.subject import Holdout, Subject

_WEEK = 7 * DAY_SECONDS
_MAX_REVISION = 0.1  # of the recorded returns' absolute sum
_TRUE_SHARPES = (0.5, 1.0, 2.0, 3.0)
_HOLD, _BEHIND = "trial.hold:", "trial.behind:"


class Wait(Model):
    true_sharpe: float
    years: float | None = Field(description="From the end of the record. Null if over 50.")


class TrialReport(Model):
    """Its figures are of sealed bars, so it is not for models."""

    id: str
    parent_id: str | None
    markets: list[str]
    status: Literal["running", "certified", "rejected", "inconclusive", "stopped"]
    registered_at: Time
    since: Time = Field(description="The first day that counts.")
    days: int
    last_day: Time | None
    skill_sharpe: float
    open_skill_sharpe: float
    odds: float = Field(description="Of an edge against none, on the record so far.")
    odds_needed: float
    trials: int = Field(description="All that were ever registered on its ledger.")
    waits: list[Wait] = Field(description="The likely wait, if it earns each Sharpe ratio from now on.")
    reason: str = Field(description="Its verdict's, or what holds it up.")
    obstacles: list[str] = Field(
        description="Parts of the gates that it fails on open bars, and so will fail."
    )


class TrialReports(Model):
    trials: Listing[TrialReport]


def read_trials(store: Store, only: str | None, *, update: bool) -> TrialReports:
    found = [ForwardTrial(store, id) for id in ([only] if only else TrialLog(store).ids())]
    for each in found if update else ():
        each.update()
    return TrialReports(trials=[each.report() for each in found])


def start_trial(store: Store, strategy_id: str, config: GauntletConfig) -> "ForwardTrial":
    """Registers a new trial of a stored strategy. While it has one that is not archived, that one is given."""
    parent, trials = store.strategies.get(strategy_id), TrialLog(store)
    if parent.origin == TRIAL and parent.parent_id:
        parent = store.strategies.get(parent.parent_id)
    if straddle_markets(store.database, parent.id, modelled=True):
        raise DataError(f"{MODELLED} Derive the market from a chain instead.")
    strategy = parse(parent.source)
    seal = store.markets.open_until(traded(parent.markets, strategy.hedge))
    markets = whole_markets(store, parent.markets, strategy)
    subject = Subject(strategy, History(_before(markets, seal), parent.costs), config)
    parts = [hypothesis(subject), *([*subject.stress, capacity(subject)] if _trades_enough(subject) else [])]
    parts += late_inputs(subject, ("column",))
    terms = TrialTerms(
        members={each.name: each.terms for each in markets},
        config=config,
        days_per_year=subject.history.days_per_year,
        open_until=seal,
        last_close=max(_last_closes(markets)),
        open_skill_sharpe=subject.backtest.skill_sharpe,
        obstacles=[each.reason for each in parts if not each.passed],
    )
    with store.database.transaction():
        id = trials.of(parent.id) or trials.add(parent, terms).id
        for name in strategy.series:
            trials.series(id, name)
    return ForwardTrial(store, id)


class ForwardTrial:
    """It loads the bars itself, so that no caller chooses them."""

    def __init__(self, store: Store, id: str) -> None:
        self._store, self._trials = store, TrialLog(store)
        self.id, self._registered_at, self._since, self._terms = self._trials.get(id)
        self._stored = store.strategies.get(self.id)
        self._strategy = parse(self._stored.source)

    def update(self) -> None:
        """Records the days that have ended, and gives the verdict once the test has passed."""
        store, verdict = self._store, self._store.evidence.latest(self.id)
        is_stale = verdict and verdict.verdict is Verdict.CERTIFIED and not is_current(verdict.engine)
        if self._stored.stage is Stage.ARCHIVED or (verdict and not is_stale):
            return
        try:
            markets = self._markets()
            if verdict:  # New checks judge the same days again, against the same count of trials.
                days, trials = (int(str(verdict.checks[0].metrics[key])) for key in ("days", "trials"))
                hold = self._judge(markets, days, trials, verdict)
            else:
                hold = self._record(markets) or self._judge_if_passed(markets)
        except (DataError, StrategyError) as error:  # One trial's bad data must not stop the others.
            hold = str(error)
        if hold != store.control.get(_HOLD + self.id, ""):
            store.control.set(_HOLD + self.id, hold)

    def report(self) -> TrialReport:
        """From what is recorded. It reads no bars."""
        store, terms = self._store, self._terms
        with store.database.snapshot():
            record, trials = self._trials.days(self.id), self._trials.rivals(self.id)
            verdict, stage = store.evidence.latest(self.id), store.strategies.get(self.id).stage
            hold = store.control.get(_HOLD + self.id, "")
        status = verdict.verdict.value if verdict else "stopped" if stage is Stage.ARCHIVED else "running"
        so_far, needed = float(sharpe(record.skill_returns, terms.days_per_year)), self._needed(trials)
        years = len(record.days) / terms.days_per_year
        return TrialReport(
            id=self.id,
            parent_id=self._stored.parent_id,
            markets=self._stored.markets,
            status=status,
            registered_at=self._registered_at,
            since=self._since,
            days=len(record.days),
            last_day=int(record.days[-1]) if len(record.days) else None,
            skill_sharpe=so_far,
            open_skill_sharpe=terms.open_skill_sharpe,
            odds=forward_test.odds(record.skill_returns, record.benchmark, terms.days_per_year),
            odds_needed=needed,
            trials=trials,
            waits=[
                Wait(true_sharpe=each, years=forward_test.years_to_pass(so_far, years, each, needed))
                for each in (_TRUE_SHARPES if status == "running" else ())
            ],
            reason=hold or (verdict.reason if verdict else ""),
            obstacles=terms.obstacles,
        )

    def _needed(self, trials: int) -> float:
        return trials / PRESETS[self._terms.config.preset].max_p_value

    def _markets(self) -> list[Market]:
        """The members and terms that were registered, and the trial's own copy of each series."""
        members = self._terms.members
        series = {name: self._trials.series(self.id, name) for name in self._strategy.series}
        markets = whole_markets(self._store, list(members), self._strategy, int(self._store.clock.now()))
        return [replace(each, terms=members[each.name], series=series) for each in markets]

    def _history(self, markets: Sequence[Market], until: int) -> History:
        return History(_before(markets, until), self._stored.costs, self._since)

    def _record(self, markets: Sequence[Market]) -> str:
        """Says why, if there are days that cannot be recorded yet."""
        days = self._trials.days(self.id).days
        until = self._complete_until(markets, int(days[-1]) if len(days) else self._terms.last_close)
        if until <= (int(days[-1]) + 2 * DAY_SECONDS if len(days) else self._since + DAY_SECONDS):
            return ""
        forward = [
            replace(each, bars=each.bars[each.bars.count_before(self._since) :])
            for each in _before(markets, until)
        ]
        if not (forward := [each for each in forward if len(each.bars)]):
            return ""
        if lacking := unfunded(forward, self._strategy.hedge):
            return lacking.reason
        history = self._history(markets, until)
        run = history.run(self._strategy)
        # The last day may be unfinished, and pays for closing every position.
        rows = zip(run.days.tolist(), run.skill_returns.tolist(), history.benchmark.tolist(), strict=True)
        self._trials.append(self.id, list(rows)[:-1])
        return ""

    def _complete_until(self, markets: Sequence[Market], reached: int) -> int:
        """Markets are imported one by one, so one that is behind is waited for. After a week it has ended."""
        closes = [each for each in _last_closes(markets) if each >= reached - _WEEK] or [reached]
        slowest, latest, now = min(closes), max(closes), int(self._store.clock.now())
        if slowest == latest:
            return latest
        behind, noticed = self._store.control.get(_BEHIND + self.id, (None, now))
        if behind != slowest:
            self._store.control.set(_BEHIND + self.id, (slowest, now))
            return slowest
        return latest if now - noticed > _WEEK else slowest

    def _judge_if_passed(self, markets: Sequence[Market]) -> str:
        """On the first day that passed with enough trades, so that when it is read makes no difference."""
        record, trials = self._trials.days(self.id), self._trials.rivals(self.id)
        passing = list(
            forward_test.passing_days(
                record.skill_returns, record.benchmark, self._terms.days_per_year, self._needed(trials)
            )
        )

        def observed(count: int) -> Observations:
            until = int(record.days[count - 1]) + DAY_SECONDS
            return Observations.of(self._history(markets, until).run(self._strategy))

        if not passing:
            return ""
        if (most := observed(passing[-1])).found < most.needed:
            return f"The test has passed, but it {most.in_words} in its trial, and a verdict needs {most.needed}."
        count = next(each for each in passing if observed(each).found >= most.needed)
        return self._judge(markets, count, trials, None)

    def _judge(self, markets: Sequence[Market], count: int, trials: int, earlier: Evidence | None) -> str:
        """Stores the verdict on the first `count` days, or says why it must wait."""
        store, terms, costs = self._store, self._terms, self._stored.costs
        record = self._trials.days(self.id, count)
        history = self._history(markets, int(record.days[-1]) + DAY_SECONDS)
        run = history.run(self._strategy)
        today = dict(zip(run.days.tolist(), run.skill_returns.tolist(), strict=True))
        changes = record.skill_returns - [today.get(day, 0.0) for day in record.days.tolist()]
        if (revised := np.abs(changes).sum() / np.abs(record.skill_returns).sum()) > _MAX_REVISION:
            return (
                f"The test has passed, but today's bars change the recorded returns by {revised:.0%}, and the other "
                f"gates allow {_MAX_REVISION:.0%}. Restore the bars, or archive this trial and start another."
            )
        whole = Subject(self._strategy, history.starting(None), terms.config)
        opened = Subject(self._strategy, History(_before(markets, terms.open_until), costs), terms.config)
        holdout = Holdout(opened if _trades_enough(opened) else whole, history, trials)
        gains = dict(zip(run.holdings.names, run.holdings.contributions, strict=True))
        leak = look_ahead(history.markets, self._strategy, terms.open_until, gains)
        # It keeps its own copy of each series, but a column comes with the prices, after its bar.
        late = late_inputs(Subject(self._strategy, history, terms.config), ("column",))
        checks = [
            self._test(record, trials),
            *(each(holdout) for each in GATES[1:]),
            *(
                each.model_copy(update={"sealed": True})
                for each in tradable(whole) + late + ([leak] if leak else [])
            ),
        ]
        verdict, reason = verdict_of(checks, True)
        span = f"{count:,} days, from {iso(self._since)[:10]} to {iso(int(record.days[-1]))[:10]}"
        evidence = Evidence(
            strategy_id=self.id,
            verdict=verdict,
            reason=f"This is a forward certificate: it passed five gates on {span}, all after it was registered."
            if verdict is Verdict.CERTIFIED
            else f"Its forward trial ended after {span}. {reason}",
            checks=checks,
            robustness=robustness(checks),
            data=fingerprint(history.markets),
            engine=f"{current_engine()} {terms.config.preset} {terms.config.capital:g}",
            members=list(terms.members),
        )
        with store.database.transaction():
            latest = store.evidence.latest(self.id)
            if (latest and latest.engine) == (earlier and earlier.engine):  # no other process got there first
                store.evidence.put(evidence)
                if verdict is not Verdict.CERTIFIED and store.strategies.get(self.id).stage is Stage.GAUNTLET:
                    store.strategies.move(self.id, Stage.ARCHIVED, evidence.reason)
        return ""

    def _test(self, record: TrialDays, trials: int) -> Check:
        """It takes the deflated Sharpe gate's name and place, so all that reads a certificate reads this one."""
        per_year, needed = self._terms.days_per_year, self._needed(trials)
        odds = forward_test.odds(record.skill_returns, record.benchmark, per_year)
        ratio, days = float(sharpe(record.skill_returns, per_year)), len(record.days)
        reason = (
            f"A forward test takes this gate's place. Skill Sharpe is {ratio:.2f} over {days:,} days: odds of "
            f"{odds:,.1f} to 1 for an edge, and with {trials:,} registered on this ledger, {needed:,.0f} are needed."
        )
        figures = {"skill_sharpe": ratio, "standard_error": math.sqrt(per_year / days), "days": days}
        test = decided(
            "p_value",
            trials / odds,
            trials / needed,
            odds > needed,
            reason,
            **figures,
            trials=trials,
            odds=odds,
        )
        return gate("deflated_sharpe", [test])


def _trades_enough(subject: Subject) -> bool:
    found = Observations.of(subject.backtest)
    return found.found >= found.needed and bool(subject.regimes.names)


def _before(markets: Sequence[Market], time: int) -> list[Market]:
    cut = [each.before(time) for each in markets]
    return [each for each in cut if len(each.bars)] or cut


def _last_closes(markets: Sequence[Market]) -> list[int]:
    """Of these markets, and of the others that they read."""
    return [each.close_time() for each in (*markets, *markets[0].others.values()) if len(each.bars)]
