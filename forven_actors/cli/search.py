"""`forven evolve`, `dream` and `research`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.options import (
    Capital,
    ConfigFile,
    FeeBps,
    Generations,
    Hedge,
    Indicators,
    Inputs,
    Markets,
    PresetName,
    Quotes,
    RegimeName,
    ResearchGenerations,
    Seed,
    SlippageBps,
    scope,
    settings,
)
from forven_actors.cli.output import Json, emit, progress

if TYPE_CHECKING:
    from forven_actors import HiveController
    from forven_core.config import HiveConfig


@contextmanager
def open_hive(config: "HiveConfig") -> Iterator["HiveController"]:
    """A hive that shows its progress on stderr."""
    with progress() as report:
        from forven_actors import HiveController

        with HiveController(config, progress=report) as hive:
            yield hive


def _breeding(method: str, usual_generations: int, summary: str) -> Callable[..., None]:
    """The command for one of the hive's two ways of breeding, which take the same options."""

    def command(
        markets: Markets = None,
        generations: Generations = usual_generations,
        seed: Seed = 0,
        inputs: Inputs = None,
        hedge: Hedge = None,
        quotes: Quotes = False,
        indicators: Indicators = None,
        regime: RegimeName = None,
        fee_bps: FeeBps = None,
        slippage_bps: SlippageBps = None,
        config: ConfigFile = None,
        as_json: Json = False,
    ) -> None:
        from forven_actors.cli.views import show_search

        within = scope(inputs, hedge, quotes, indicators, regime)
        with open_hive(settings(config, fee_bps, slippage_bps)) as hive:
            result = getattr(hive, method)(generations, markets=markets, seed=seed, scope=within)
        emit(result, as_json, lambda: show_search(result))

    command.__name__, command.__doc__ = method, summary
    return command


evolve = _breeding("evolve", 100, "Breed strategies, carrying on from the stored population.")
dream = _breeding("dream", 10_000, "Search at length for new strategies, evicting the fragile.")


def research(
    markets: Markets = None,
    generations: ResearchGenerations = None,
    preset: PresetName = None,
    capital: Capital = None,
    no_look: Annotated[bool, typer.Option("--no-look", help="Stop before the sealed bars.")] = False,
    seed: Seed = 0,
    inputs: Inputs = None,
    hedge: Hedge = None,
    quotes: Quotes = False,
    indicators: Indicators = None,
    regime: RegimeName = None,
    fee_bps: FeeBps = None,
    slippage_bps: SlippageBps = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Breed strategies, then judge one finalist on sealed bars."""
    from forven_actors.cli.views import show_research

    within = scope(inputs, hedge, quotes, indicators, regime)
    with open_hive(settings(config, fee_bps, slippage_bps, preset, capital)) as hive:
        result = hive.research(
            markets=markets, seed=seed, scope=within, generations=generations, look=not no_look
        )
    emit(result, as_json, lambda: show_research(result))
