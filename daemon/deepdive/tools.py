"""The four tools. None takes an id, a market or a date, so none can reach beyond its thread's strategy."""

import json
from typing import Annotated

from langchain_core.tools import BaseTool, tool
from pydantic import StrictFloat

from daemon.deepdive.open_view import description, open_history, split_backtest
from forven_core.store import Store
from forven_core.store.edits import Edits, Kind
from forven_core.strategies.language import Strategy, parse


def deepdive_tools(store: Store, edits: Edits, thread_id: str) -> list[BaseTool]:
    def save(kind: Kind, strategy: Strategy) -> str:
        history = open_history(store, edits.current(thread_id), strategy)
        history.activity([strategy])  # A text that parses may still ask for data that the markets lack.
        seen_until = max(int(market.bars.timestamp[-1]) for market in history.markets)
        edit = edits.apply(thread_id, kind, strategy, seen_until)
        if edit is None:
            return "Nothing changed. Layout and comments alone make no new version."
        return f"Saved as {edit.to_id}.\n{edit.diff}"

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
