"""Options that several commands share, and the settings that they add up to."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from forven_core.config import HiveConfig

MAX_GENERATIONS = 1_000_000

Markets = Annotated[
    list[str] | None,
    typer.Option("--market", metavar="NAME", help="A market to search; repeat for several. Default: all."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="S", help="A seed gives one result.")]
Generations = Annotated[
    int, typer.Option(min=1, max=MAX_GENERATIONS, metavar="N", help="Generations to breed.")
]
ResearchGenerations = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_GENERATIONS, metavar="N", help="Default: the setting evolution.research_generations."
    ),
]
FeeBps = Annotated[float | None, typer.Option(metavar="BPS", help="Fee a side, in basis points.")]
SlippageBps = Annotated[float | None, typer.Option(metavar="BPS", help="Slippage a side, in basis points.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")]


def settings(file: Path | None, fee_bps: float | None, slippage_bps: float | None) -> "HiveConfig":
    """Flags win over the file, and the file over the defaults. Only what was asked for counts as set."""
    from forven_core.config_file import load_config, validate_config

    chosen = load_config(file).model_dump(exclude_unset=True) if file else {}
    for name, value in (("fee_bps", fee_bps), ("slippage_bps", slippage_bps)):
        if value is not None:
            chosen.setdefault("costs", {})[name] = value
    return validate_config(chosen, "On the command line")
