"""Options that several commands share, and the settings that they add up to."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

import typer

from forven_actors.operations.limits import MAX_GENERATIONS, MAX_SEED
from forven_core.markets.instrument import Instrument

if TYPE_CHECKING:
    from forven_core.config import HiveConfig

Command = Callable[..., None]

StrategyText = Annotated[str, typer.Argument(metavar="STRATEGY", help="A file, a stored id, or the text.")]
StrategyId = Annotated[str, typer.Argument(metavar="ID", help="A stored strategy.")]
Unseal = Annotated[
    bool, typer.Option("--unseal", help="Go on through the sealed bars. This counts as a look.")
]
Dated = Annotated[
    Literal["start", "end"] | None, typer.Option(help="Which day of its week or month a bar's date is.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="ROLE=NAME,...", help="Which column is which, as in close=PX_LAST,volume=Qty."),
]
InstrumentKind = Annotated[Instrument | None, typer.Option(help="By default, told from the data.")]
Timeframe = Annotated[str | None, typer.Option(metavar="SPAN", help="The length of a bar, such as 1h.")]
Select = Annotated[
    str | None, typer.Option(metavar="TEXT", help="One market of several, or a series' column.")
]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Of times that name none, such as Europe/Athens. Default UTC."),
]
DayFirst = Annotated[bool | None, typer.Option("--day-first/--month-first", help="How to read 03/04/2024.")]
DecimalMark = Annotated[
    Literal["point", "comma"] | None, typer.Option(help="The decimal mark, if 1,234 leaves doubt.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Of a text file that is not UTF-8.")]
DropBadRows = Annotated[
    bool, typer.Option("--drop-bad-rows", help="Leave out impossible rows instead of stopping.")
]
Jumps = Annotated[
    Literal["keep", "splice"] | None,
    typer.Option(help="Keep a jump in doubt as a real move, or splice it as a change of units."),
]
Markets = Annotated[
    list[str] | None,
    typer.Option("--market", metavar="NAME", help="May be repeated. Default: the agents' markets, else all."),
]
Seed = Annotated[int, typer.Option(min=0, max=MAX_SEED, metavar="S", help="A seed gives one result.")]
Generations = Annotated[
    int, typer.Option(min=1, max=MAX_GENERATIONS, metavar="N", help="Generations to breed.")
]
ResearchGenerations = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MAX_GENERATIONS,
        metavar="N",
        help="Default: the setting evolution.research_generations, or universe_generations.",
    ),
]
FeeBps = Annotated[float | None, typer.Option(metavar="BPS", help="Fee a side, in basis points.")]
SlippageBps = Annotated[float | None, typer.Option(metavar="BPS", help="Slippage a side, in basis points.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")]
PresetName = Annotated[
    str | None, typer.Option("--preset", metavar="NAME", help="relaxed, default or strict.")
]
Capital = Annotated[
    float | None, typer.Option(metavar="AMOUNT", help="What a strategy must have room to trade.")
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--with", metavar="NAME", help="A market, series or calendar that rules may read. May be repeated."
    ),
]
Hedge = Annotated[str | None, typer.Option(metavar="NAME", help="Take the opposite side in this market.")]
Quotes = Annotated[bool, typer.Option("--quotes", help="Breed resting two-sided quotes.")]
Indicators = Annotated[
    list[str] | None,
    typer.Option("--indicator", metavar="NAME", help="Breed only from these. May be repeated."),
]
RegimeName = Annotated[
    str | None,
    typer.Option(
        "--regime",
        metavar="NAME",
        help="Enter only in it: trending, ranging, volatile, calm, rising or falling.",
    ),
]


def settings(file: Path | None) -> "HiveConfig":
    from forven_core.config import HiveConfig
    from forven_core.config_file import load_config

    return load_config(file) if file else HiveConfig()


class OptionGroup:
    """Options that commands take together. `Commands` puts its fields in place of a parameter of its type."""

    def __init__(self, given: dict[str, Any]) -> None:
        vars(self).update(given)


class CostOptions(OptionGroup):
    fee_bps: FeeBps = None
    slippage_bps: SlippageBps = None


class ReadingOptions(OptionGroup):
    columns: Columns = None
    timezone: Timezone = None
    day_first: DayFirst = None
    decimal: DecimalMark = None
    encoding: Encoding = None
    drop_bad_rows: DropBadRows = False


class BarReadingOptions(ReadingOptions):
    jumps: Jumps = None
    dated: Dated = None
    select: Select = None
    instrument: InstrumentKind = None
    timeframe: Timeframe = None


class ScopeOptions(OptionGroup):
    inputs: Inputs = None
    hedge: Hedge = None
    quotes: Quotes = False
    indicators: Indicators = None
    regime: RegimeName = None

    def scope(self, timeframe: str | None = None) -> dict[str, Any]:
        thesis = {"indicators": self.indicators or [], "regime": self.regime, "timeframe": timeframe}
        return {"inputs": self.inputs or [], "hedge": self.hedge, "quotes": self.quotes, "thesis": thesis}


class Commands(typer.Typer):
    def command(self, name: str | None = None) -> Callable[[Command], Command]:  # type: ignore[override]
        add = super().command(name)

        def register(function: Command) -> Command:
            add(_ungrouped(function))
            return function

        return register


def _ungrouped(function: Command) -> Command:
    own = dict(inspect.signature(function).parameters)
    kinds = {name: each.annotation for name, each in reversed(own.items())}
    groups = {
        name: kind for name, kind in kinds.items() if inspect.isclass(kind) and issubclass(kind, OptionGroup)
    }
    fields = {name: get_type_hints(group, include_extras=True) for name, group in groups.items()}

    @wraps(function)
    def command(**given: Any) -> None:
        made = {name: group({key: given.pop(key) for key in fields[name]}) for name, group in groups.items()}
        function(**given, **made)

    parameters = [each for name, each in own.items() if name not in groups] + [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=getattr(group, key), annotation=hint)
        for name, group in groups.items()
        for key, hint in fields[name].items()
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command
