"""All that a model may learn of a strategy. Nothing here depends on a sealed bar, except the verdict.

Left out on purpose, because they can quote sealed figures: the evidence's reason and robustness, the reasons
for stage moves, and stored metrics.

None of its four tools takes an id, a market or a date, so none can reach beyond its thread's strategy.
"""

import json
import math
from typing import Annotated, Any

from langchain_core.tools import BaseTool, tool
from pydantic import StrictFloat

from daemon.models.hindsight import hindsight
from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.store import Store, StrategyRecord
from forven_core.store.edits import Edits, Kind
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.loading import open_markets, traded

IN_SAMPLE_SHARE = 0.7


def description(store: Store, record: StrategyRecord) -> dict[str, Any]:
    return {
        "id": record.id,
        "markets": record.markets,
        "timeframe": record.timeframe,
        **record.costs.model_dump(),
        "parameters": dict(parse(record.source).parameters),
        "source": record.source,
        "evidence": open_evidence(store, record),
    }


def open_evidence(store: Store, record: StrategyRecord) -> dict[str, Any] | None:
    evidence = store.evidence.latest(record.id)
    if evidence is None:
        return None
    # A seal can move back, over bars that were open when the checks read them.
    seal = store.markets.seal(traded(record.markets, parse(record.source).hedge))
    overtaken = (record.seen_until or 0) >= seal
    checks = [
        {"name": check.name, "passed": check.passed if check.decided else None, "reason": check.reason}
        for check in evidence.checks
        if not check.sealed and not overtaken
    ]
    return {"verdict": evidence.verdict, "open_checks": checks}


def open_history(store: Store, record: StrategyRecord, strategy: Strategy) -> History:
    """The record's markets, with what `strategy` reads. Like a search, this fixes their seals."""
    store.markets.fix_seal(traded(record.markets, strategy.hedge))
    return History(open_markets(store, record.markets, strategy), record.costs)


def split_backtest(store: Store, record: StrategyRecord) -> dict[str, Any]:
    strategy = parse(record.source)
    whole = open_history(store, record, strategy)
    listed = [market for market in whole.markets if len(market.bars)]
    first = min(market.close_time(0) for market in listed)
    last = max(int(market.bars.timestamp[-1]) for market in listed)
    if first > last:
        raise DataError(f"{', '.join(record.markets)}: too few open bars to split. Import more history.")
    split = first + int(IN_SAMPLE_SHARE * (last - first))
    parts = {
        "open_bars": whole,
        "in_sample": whole.altered(lambda market: market.before(split)),
        "out_of_sample": History(whole.markets, record.costs, split),
    }
    return {
        "id": record.id,
        **{name: _figures(history, strategy) for name, history in parts.items()},
        "note": "Both parts are open bars. A search or an edit that saw the later part flatters it.",
    }


def _figures(history: History, strategy: Strategy) -> dict[str, Any]:
    run = history.as_backtest().run(strategy)
    ratios = {
        "total_return": run.total_return,
        "buy_and_hold_return": run.buy_and_hold_return,
        "sharpe": run.sharpe,
        "skill_sharpe": run.skill_sharpe,
        "max_drawdown": run.max_drawdown,
        "win_rate": float((run.trades.net_return > 0).sum()) / max(len(run.trades), 1),
    }
    return {
        "from": iso(history.since),
        "until": iso(history.until),
        "trades": len(run.trades),
        **{name: round(value, 4) if math.isfinite(value) else None for name, value in ratios.items()},
    }


def deepdive_tools(store: Store, edits: Edits, thread_id: str, trained_until: int) -> list[BaseTool]:
    def save(kind: Kind, strategy: Strategy) -> str:
        current = edits.current(thread_id)
        history = open_history(store, current, strategy)
        history.activity([strategy])  # A text that parses may still ask for data that the markets lack.
        seen_until = max(int(market.bars.timestamp[-1]) for market in history.markets)
        known = hindsight(store, traded(current.markets, strategy.hedge), trained_until)
        warnings = () if store.strategies.has_version(strategy.version) else known.warnings
        edit = edits.apply(thread_id, kind, strategy, max(seen_until, known.until))
        if edit is None:
            return "Nothing changed. Layout and comments alone make no new version."
        return "\n".join([f"Saved as {edit.to_id}.", *warnings, edit.diff])

    @tool
    def deepdive_read_strategy_code() -> str:
        """Read the strategy as it now stands: its source, parameters, and any verdict with its open checks."""
        return json.dumps(description(store, edits.current(thread_id)))

    @tool
    def deepdive_write_strategy_code(code: Annotated[str, "The whole new text of the strategy."]) -> str:
        """Replace the strategy's text, making a new version. If an error comes back, mend it and write again."""
        return save("code", parse(code))

    @tool
    def deepdive_update_default_params(
        params: Annotated[dict[str, StrictFloat], "New values, by the names of existing parameters."],
    ) -> str:
        """Set some of the strategy's parameters, making a new version."""
        return save("parameters", parse(edits.current(thread_id).source).with_parameters(params))

    @tool
    def deepdive_run_backtest() -> str:
        """Backtest the strategy as it now stands on its open bars, whole and in two parts. Ratios are fractions."""
        return json.dumps(split_backtest(store, edits.current(thread_id)))

    return [
        deepdive_read_strategy_code,
        deepdive_write_strategy_code,
        deepdive_update_default_params,
        deepdive_run_backtest,
    ]
