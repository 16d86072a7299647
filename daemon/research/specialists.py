"""The four specialists. They do the brain's tasks and hand back results; none moves a stage or queues a task."""

from typing import TYPE_CHECKING

from daemon.models.hindsight import hindsight
from daemon.research.context import ResearchContext
from daemon.research.ideas import Proposal, detailed, next_proposal
from daemon.research.jobs import load_the_gauntlets_libraries
from daemon.research.lab import Lab
from daemon.research.look_budget import MAX_LOOKS_BEGUN, has_looks, looks_begun, open_record, traded_by
from daemon.research.skills import OPEN_SEARCH
from forven_core.errors import ForvenError, StrategyError, WorkspaceError
from forven_core.exchanges.fees import venue_costs
from forven_core.promotion.retirement import drawdown_reason
from forven_core.store import Store, StrategyRecord
from forven_core.store.crucibles import Crucible, Idea, Origin
from forven_core.store.research import State, Task
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.loading import open_markets, traded
from forven_core.text import digest
from gauntlet.screen import MIN_TRADES

if TYPE_CHECKING:
    from daemon.research.authoring import Author

_WRITTEN = "written"


class QuantResearcher:
    def __init__(self, context: ResearchContext, lab: Lab, author: "Author | None") -> None:
        self._context, self._lab, self._author = context, lab, author

    def propose(self, task: Task) -> Proposal | None:
        own = next_proposal(self._context, self._lab, task.subject)
        first = (
            OPEN_SEARCH not in self._context.crucibles.sources_on(task.subject)
            and own
            and own.source == OPEN_SEARCH
        )
        if self._author and not first and (idea := self._author.propose(task, task.subject)):
            return Proposal(idea, self._author.name)
        return own

    def refine(self, task: Task, crucible: Crucible) -> Idea:
        own = detailed(self._context, crucible)
        return (self._author and self._author.refine(task, crucible, own.markets)) or own


class StrategyDeveloper:
    def __init__(self, context: ResearchContext, lab: Lab, author: "Author | None") -> None:
        self._context, self._lab, self._author = context, lab, author

    def develop(self, task: Task, crucible: Crucible) -> str | None:
        """Enters any written rule for screening, and returns the finalist of the crucible's next search."""
        load_the_gauntlets_libraries()
        if task.progress != _WRITTEN:
            self._write(task, crucible)
        if not crucible.searchable:
            return None
        seed = int(digest(self._context.settings.seed, crucible.id, crucible.attempts), 16) % 2**32
        return self._lab.search(crucible.markets, crucible.scope, seed)

    def _write(self, task: Task, crucible: Crucible) -> None:
        # Whoever published an idea may have fitted it to any bar that had closed by the time it was harvested.
        seen = crucible.created_at if crucible.origin is Origin.HARVEST else None
        if crucible.rule and not crucible.attempts:
            origin = "archetype" if crucible.origin is Origin.AGENT else crucible.origin
            try:
                self._enter(task, crucible, crucible.rule, origin, seen)
            except WorkspaceError:
                raise  # or the rule, which is entered only at the first attempt, would be lost
            except ForvenError as error:
                self._context.store.events.add(
                    "crucible", f"Its rule was not entered. {error}", subject=crucible.id
                )
        elif self._author and crucible.searchable:
            store, entrants = self._context.store, self._context.entrants.of(crucible.id)
            # It is shown the crucible's earlier rules, and told how they fared on the open bars.
            known = max(
                seen or 0,
                store.markets.open_until(crucible.markets) - 1,
                *(store.strategies.get(each.strategy_id).seen_until or 0 for each in entrants),
            )
            self._author.write(
                task, crucible, lambda source: self._enter_written(task, crucible, source, known)
            )
        self._context.tasks.mark(task, _WRITTEN)

    def _enter_written(self, task: Task, crucible: Crucible, source: str, shown_until: int) -> None:
        store, markets = self._context.store, traded(crucible.markets, parse(source).hedge)
        known = hindsight(store, markets, self._context.settings.hindsight_until)
        self._enter(task, crucible, source, "model", max(shown_until, known.until))
        for warning in known.warnings:
            store.events.add("crucible", warning, subject=crucible.id)

    def _enter(
        self, task: Task, crucible: Crucible, source: str, origin: str, seen_until: int | None
    ) -> None:
        context, store = self._context, self._context.store
        costs = venue_costs(store, crucible.markets, context.config.costs)
        rule = parse(source)
        trades = History(open_markets(store, crucible.markets, rule), costs).activity([rule])[0]
        if trades < MIN_TRADES:
            raise StrategyError(
                f"It makes {trades:.0f} trades on the open bars, and needs {MIN_TRADES}. Loosen its entry."
            )
        if not rule.hypothesis:
            rule = parse(f"{crucible.claim!r}\n{rule.source}")
        with context.transaction():
            # Quoting a text that the workspace already held shows it no bars, and must not cost it its sealed ones.
            if store.strategies.has_version(rule.version):
                seen_until = None
            stored = store.strategies.add(
                rule.source, rule.version, crucible.markets, costs, origin=origin, seen_until=seen_until
            )
            if not context.entrants.add(stored.id, crucible.id, State.NEW):
                raise StrategyError("That strategy has been tried before. Write another.")
            context.tasks.mark(task, _WRITTEN)


class SimulationAgent:
    def __init__(self, context: ResearchContext, lab: Lab) -> None:
        self._context, self._lab = context, lab

    def screen(self, task: Task) -> str:
        return self._lab.screen(task.subject)

    def judge(self, task: Task) -> bool:
        """False if the budget of looks has run out since the task was queued."""
        context, store = self._context, self._context.store
        strategy = store.strategies.get(task.subject)
        stamp, begun = _bars_read(store, strategy), looks_begun(store, strategy)
        # A look is written before it is computed. Finishing one that a crash cut short, on the same bars, is free.
        free = begun and task.progress == stamp
        if not (free or (has_looks(context, strategy) and begun < MAX_LOOKS_BEGUN)):
            return False
        context.tasks.mark(task, stamp)
        self._lab.judge(task.subject)
        return True


class RiskManager:
    def __init__(self, context: ResearchContext) -> None:
        self._context = context

    def review(self, strategy: StrategyRecord) -> str | None:
        """Why the strategy should retire, or None."""
        store = self._context.store
        forward = store.forward.get(strategy.id, strategy.stage)
        if forward is None:
            return None
        past = open_record(store, strategy)
        return drawdown_reason(forward, past.max_drawdown, self._context.settings)


def _bars_read(store: Store, strategy: StrategyRecord) -> str:
    """Changes when a market or series that the strategy reads does, or its seal moves."""
    rule = parse(strategy.source)
    markets = map(store.markets.info, sorted({*traded_by(strategy), *rule.others}))
    return digest(
        [(each.name, each.rows, each.funding_events, each.sealed_from) for each in markets],
        [each.model_dump_json() for each in store.series.list() if each.name in rule.series],
    )
