"""`forven export`."""

from pathlib import Path
from typing import Annotated

import typer

from forven_actors.cli.options import StrategyId, Unseal
from forven_actors.cli.output import emit
from forven_actors.cli.workspace import Call, local_hive


def export(
    call: Call,
    strategy_id: StrategyId,
    folder: Annotated[
        Path | None, typer.Option("--to", metavar="FOLDER", help="Default: forven-ID, in this folder.")
    ] = None,
    market: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one of its markets.")] = None,
    unseal: Unseal = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that are already there.")] = False,
) -> None:
    """Write a strategy's rule, trades and equity to files."""
    from forven_actors.cli.views import show_export
    from forven_actors.operations.exporting import ExportStrategy, check_vacant

    with local_hive(call.config) as hive:
        folder = (
            (folder or Path(f"forven-{hive.store.strategies.get(strategy_id).id}")).expanduser().absolute()
        )
        check_vacant(folder, force)  # before a look is spent
        found = hive.run(ExportStrategy(strategy_id=strategy_id, market=market, unseal=unseal))
    paths = found.save(folder, force=force)
    emit(found.lazy_document() | {"files": paths}, call.as_json, lambda: show_export(found, paths))
