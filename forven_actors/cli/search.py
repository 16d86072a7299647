"""`forven evolve`, `dream` and `research`."""

from collections.abc import Callable
from typing import Annotated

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
)
from forven_actors.cli.output import Json, emit
from forven_actors.cli.workspace import run


def _breeding(name: str, usual_generations: int, summary: str) -> Callable[..., None]:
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
        from forven_actors.operations.searches import Dream, Evolve

        within, breed = scope(inputs, hedge, quotes, indicators, regime), Dream if name == "dream" else Evolve
        request = breed(
            markets=markets,
            generations=generations,
            seed=seed,
            scope=within,
            fee_bps=fee_bps,
            slippage_bps=slippage_bps,
        )
        result = run(request, config)
        emit(result, as_json, lambda: show_search(result))

    command.__name__, command.__doc__ = name, summary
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
    from forven_actors.operations.searches import Research

    request = Research(
        markets=markets,
        generations=generations,
        seed=seed,
        scope=scope(inputs, hedge, quotes, indicators, regime),
        look=not no_look,
        preset=preset,
        capital=capital,
        fee_bps=fee_bps,
        slippage_bps=slippage_bps,
    )
    result = run(request, config)
    emit(result, as_json, lambda: show_research(result))
