"""`forven backtest`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from forven_actors.cli.options import ConfigFile, FeeBps, SlippageBps, settings
from forven_actors.cli.output import Json, emit


def backtest(
    strategy: Annotated[str, typer.Argument(metavar="STRATEGY", help="A file, a stored id, or the text.")],
    market: Annotated[
        str | None, typer.Option(metavar="NAME", help="An imported market; stops at its seal.")
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of bars, with no seal.")] = None,
    unseal: Annotated[
        bool, typer.Option("--unseal", help="Go on through the sealed bars. This counts as a look.")
    ] = False,
    fee_bps: FeeBps = None,
    slippage_bps: SlippageBps = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run one strategy over a market's history."""
    from forven_actors import backtesting
    from forven_actors.cli.views import show_backtest
    from forven_core.store import Store

    chosen = settings(config, fee_bps, slippage_bps)
    costs = chosen.costs if "costs" in chosen.model_fields_set else None
    with Store(chosen.home) if chosen.home else nullcontext() as store:
        run = backtesting.backtest(
            strategy, market=market, data=data, costs=costs, unseal=unseal, store=store
        )
    emit(run.document(), as_json, lambda: show_backtest(run))
