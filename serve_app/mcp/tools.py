"""The operations that an assistant may run, and what it is told of each result.

Operations, their fields and the keys of their answers are all allowed by name, so nothing new is offered unawares.
No answer depends on a sealed bar, except a verdict's word.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from daemon.deepdive.tools import open_evidence
from daemon.models.hindsight import hindsight
from daemon.models.strategy_guide import STRATEGY_GUIDE
from forven_actors.hosting.finding import open_hive
from forven_actors.operations.backtesting import BacktestRun, RunBacktest
from forven_actors.operations.data import ListMarkets, ListSeries, MarketPage, SeriesPage
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Operation
from forven_actors.operations.pipeline import ListStrategies, StrategyPage
from forven_actors.operations.results import Member, ResearchResult, SearchResult
from forven_actors.operations.searches import Evolve, Research
from forven_actors.operations.settings import overlaid, recalled, with_saved
from forven_actors.operations.strategy_detail import GetStrategy, StrategyDetail
from forven_actors.operations.sweep_results import CompareResult, RunSummary, SweepResult
from forven_actors.operations.sweeping import Compare, Sweep
from forven_core.clock import iso
from forven_core.config import HiveConfig
from forven_core.config_file import validated
from forven_core.display import Reporter
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.store import MarketInfo, Store, StrategyRecord
from forven_core.strategies.functions import CROSS_FUNCTIONS, FUNCTIONS, OUTSIDE_FUNCTIONS
from forven_core.strategies.language import parse
from forven_core.strategies.loading import traded
from serve_app.api.binding import fields_model, vetted

ROWS_SHOWN = 10
_ORIGIN = "assistant"
_FIGURES = {
    "total_return",
    "cagr",
    "volatility",
    "sharpe",
    "skill_sharpe",
    "max_drawdown",
    "turnover",
    "trades",
}
_RUN = {"market", "costs", "first_time", "last_time", *_FIGURES}
_MEMBER = {"id", "source", "sharpe", "skill_sharpe", "total_return", "daily_drawdown", "trades"}

LANGUAGE = "\n".join(
    [
        STRATEGY_GUIDE,
        "In place of entries and exits, `weight` is the signed fraction of equity wanted in each member of a "
        "universe, or in one market. With it go eligible (a condition), rebalance_bars, buffer, target_volatility "
        "(yearly) and max_leverage, as in:\n",
        "span = 250\nweight = sign(roc(close, span)) / volatility(60) / members()\ntarget_volatility = 0.1\n",
        *(
            f"{row.signature}: {row.summary}"
            for row in (FUNCTIONS | CROSS_FUNCTIONS | OUTSIDE_FUNCTIONS).values()
        ),
    ]
)


class ToolCall:
    """One call's view of the workspace. `hindsight` is the last second that the model may know of, or 0."""

    def __init__(self, store: Store, hindsight: int) -> None:
        self.store, self.hindsight = store, hindsight

    def check_markets(self, names: Sequence[str]) -> None:
        known = [each.name for each in self.store.markets.list() if _has_open_bars(each)] if names else []
        for name in names:
            if name not in known:
                hint = did_you_mean(name[:100], known)
                raise NotFoundError(f"There is no market {name[:100]!r}.{hint} See list_markets.")

    def may_read(self, record: StrategyRecord) -> bool:
        """A rule that was fitted on sealed bars tells of them. Those up to `hindsight` count as seen anyway."""
        seal = self.store.markets.seal(traded(record.markets, parse(record.source).hedge))
        return record.origin == _ORIGIN or (record.seen_until or 0) <= max(seal - 1, self.hindsight)

    def readable(self, strategy: str) -> str:
        if strategy in self.store.strategies and not self.may_read(self.store.strategies.get(strategy)):
            raise ForvenError(
                f"Strategy {strategy} has seen sealed bars, so a model may read only its verdict."
            )
        return strategy

    def strategy(self, id: str, checks: bool = False) -> dict[str, Any]:
        record = self.store.strategies.get(id)
        evidence = open_evidence(self.store, record) or {"verdict": None, "open_checks": []}
        shown = {"id": id, "markets": record.markets, "verdict": evidence["verdict"]}
        if not self.may_read(record):
            return shown
        return (
            shown | {"source": record.source} | ({"open_checks": evidence["open_checks"]} if checks else {})
        )

    def written(self, run: RunSummary, strategy: str, markets: Sequence[str]) -> dict[str, Any]:
        """Stores the rule that was run, and fixes its seal. A new one has seen all that the model may have.

        One that is stored already is left as it is, so that a model cannot cost it its sealed bars.
        """
        strategies, rule = self.store.strategies, parse(run.source)
        for other in sorted(rule.others):  # A backtest cuts these at the seal of the markets that it trades.
            if run.last_time >= (sealed := self.store.markets.seal([other])):
                raise ForvenError(
                    f"The rule reads {other}, which is sealed from {iso(sealed)[:10]}. Give an `end` before that."
                )
        parent = strategies.get(strategy) if strategy in strategies else None
        names = markets or (parent.markets if parent else [])
        markets_traded = traded(names, rule.hedge)
        known = hindsight(self.store, markets_traded, self.hindsight)
        with self.store.database.transaction():
            seal = self.store.markets.fix_seal(markets_traded)
            new = not strategies.has_version(rule.version)
            record = strategies.add(
                rule.source,
                rule.version,
                names,
                run.costs,
                origin=_ORIGIN,
                seen_until=max(seal - 1, known.until) if new else None,
                parent_id=parent.id if parent and new else None,
            )
        warnings = [*run.warnings, *(known.warnings if new else ())]
        return {"id": record.id, **run.model_dump(mode="json", include=_RUN), "warnings": warnings}


def _has_open_bars(market: MarketInfo) -> bool:
    return market.first.timestamp < market.sealed_from


def _named(request: Operation) -> list[str]:
    names = getattr(request, "market", None) or request.named_markets()
    return [names] if isinstance(names, str) else list(names)


def _markets(call: ToolCall, request: ListMarkets, page: MarketPage) -> dict[str, Any]:
    shown = {"name", "instrument", "timeframe", "generated", "sealed_from", "member_of"}
    markets = [
        each.model_dump(mode="json", include=shown) | {"first_time": iso(each.first.timestamp)}
        for each in page.markets
        if _has_open_bars(each)
    ]
    return {"markets": markets, "next_offset": _next(request, page.total)}


def _series(call: ToolCall, request: ListSeries, page: SeriesPage) -> dict[str, Any]:
    series = [each.model_dump(include={"name", "kind"}) for each in page.series]
    return {"series": series, "next_offset": _next(request, page.total)}


def _strategies(call: ToolCall, request: ListStrategies, page: StrategyPage) -> dict[str, Any]:
    strategies = [call.strategy(each.id) for each in page.strategies]
    return {"strategies": strategies, "next_offset": _next(request, page.total)}


def _next(request: ListMarkets | ListSeries | ListStrategies, total: int) -> int | None:
    return end if (end := request.offset + request.limit) < total else None


def _strategy(call: ToolCall, request: GetStrategy, detail: StrategyDetail) -> dict[str, Any]:
    return call.strategy(detail.id, checks=True)


def _backtest(call: ToolCall, request: RunBacktest, run: BacktestRun) -> dict[str, Any]:
    written = call.written(RunSummary.of("", run), request.strategy, _named(request))
    return written | {"buy_and_hold_return": run.result.buy_and_hold_return, "generated": run.generated}


def _sweep(call: ToolCall, request: Sweep, result: SweepResult) -> dict[str, Any]:
    shown = {"generated", "neighbours_skill_sharpe", "effective_trials", "deflated_sharpe", "pbo"}
    return result.model_dump(include=shown) | {
        "best": call.written(result.best, request.strategy, request.markets),
        "best_settings": [each.model_dump() for each in result.settings[:ROWS_SHOWN]],
    }


def _comparison(call: ToolCall, request: Compare, result: CompareResult) -> dict[str, Any]:
    runs = zip(result.strategies, request.strategies, strict=True)
    strategies = [call.written(run, strategy, request.markets) for run, strategy in runs]
    return result.model_dump(include={"generated", "correlations"}) | {"strategies": strategies}


def _search(call: ToolCall, request: Operation, result: SearchResult) -> dict[str, Any]:
    def shown(members: Sequence[Member], checks: bool) -> list[dict[str, Any]]:
        return [
            each.model_dump(include=_MEMBER) | call.strategy(each.id, checks)
            for each in members[:ROWS_SHOWN]
            if call.may_read(call.store.strategies.get(each.id))
        ]

    answer = result.model_dump(mode="json", include={"markets", "generated", "generations", "evaluated"})
    if not isinstance(result, ResearchResult):
        return answer | {"front": shown(result.front, checks=False)}
    # By id, since the campaign's own order follows the count of checks, sealed ones included.
    candidates = sorted(result.candidates, key=lambda each: (each.id != result.finalist, each.id))
    return answer | {"finalist": result.finalist, "candidates": shown(candidates, checks=True)}


@dataclass(frozen=True)
class OfferedTool:
    """`fields` are those that the model may give, and `fixed` those that it always gets."""

    operation: type[Operation]
    description: str
    fields: str
    answer: Callable[[ToolCall, Any, Any], dict[str, Any]]
    fixed: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def arguments(self) -> type[BaseModel]:
        hidden = self.operation.model_fields.keys() - self.fields.split()
        model: type[BaseModel] = fields_model(self.operation, without=hidden)
        return model

    def run(self, given: Mapping[str, Any], config: HiveConfig, progress: Reporter) -> dict[str, Any]:
        """Under `config`, and the workspace's last and saved settings for whatever that leaves unset.

        A search goes to the hosted hive if there is one, and else holds the workspace only while it runs.
        """
        fields = dict(validated(self.arguments, given, "In the arguments"))
        with LocalHive(config) as local:
            local.config = with_saved(local.store, overlaid(recalled(local.store), config))
            call = ToolCall(local.store, local.config.research.hindsight_until)
            request = self.operation(**fields, **self.fixed)
            call.check_markets(_named(request))
            request = vetted(request, local.store).with_strategies(call.readable)
            if not request.is_job():
                return self.answer(call, request, local.run(request))
            with closing(open_hive(config, progress, lambda: LocalHive(local.config, progress))) as hive:
                return self.answer(call, request, hive.run(request))


_PAGE, _SEARCH = "limit offset", "markets seed generations scope"
_OFFERED = (
    OfferedTool(
        ListMarkets, "The markets and universes, and the date from which each is sealed.", _PAGE, _markets
    ),
    OfferedTool(ListSeries, "The outside series and calendars that a rule may read.", _PAGE, _series),
    OfferedTool(
        ListStrategies, "The stored strategies and their verdicts, newest first.", _PAGE, _strategies
    ),
    OfferedTool(
        GetStrategy,
        "A stored strategy's rule, its verdict, and its checks on open bars.",
        "strategy_id",
        _strategy,
    ),
    OfferedTool(
        RunBacktest,
        "Runs one strategy on open bars, and stores it under an id. Read `language` before writing one.",
        "strategy market start end parameters",
        _backtest,
    ),
    OfferedTool(
        Sweep,
        "Backtests a grid of a rule's parameters on open bars, and stores the best. It beats luck only if "
        "deflated_sharpe is over 0.95. pbo is the probability of overfitting.",
        "strategy grid markets start end",
        _sweep,
    ),
    OfferedTool(
        Compare,
        "Backtests several strategies on open bars, and gives the correlations of their daily returns.",
        "strategies markets start end",
        _comparison,
    ),
    OfferedTool(
        Evolve, "Breeds strategies on open bars, carrying on from the stored population.", _SEARCH, _search
    ),
    OfferedTool(
        Research,
        "Breeds strategies and checks the best on open bars. A finalist passed them all, and waits for a person to "
        "run `forven gauntlet ID`.",
        _SEARCH,
        _search,
        {"look": False, "report": False},
    ),
)
TOOLS = {each.operation.operation_name(): each for each in _OFFERED}
