"""`forven evolve`, `dream` and `research`."""

from collections.abc import Callable
from typing import Annotated

import typer

from forven_actors.cli.options import (
    Capital,
    CostOptions,
    Generations,
    Markets,
    PresetName,
    ResearchGenerations,
    ScopeOptions,
    Seed,
)
from forven_actors.cli.workspace import Call


def _breeding(name: str, usual_generations: int, summary: str) -> Callable[..., None]:
    """The command for one of the hive's two ways of breeding, which take the same options."""

    def command(
        call: Call,
        costs: CostOptions,
        within: ScopeOptions,
        markets: Markets = None,
        generations: Generations = usual_generations,
        seed: Seed = 0,
    ) -> None:
        from forven_actors.cli.views import show_search
        from forven_actors.operations.searches import Dream, Evolve

        breed = Dream if name == "dream" else Evolve
        request = breed(
            markets=markets, generations=generations, seed=seed, scope=within.scope(), **vars(costs)
        )
        call.show(request, show_search)

    command.__name__, command.__doc__ = name, summary
    return command


evolve = _breeding("evolve", 100, "Breed strategies, carrying on from the stored population.")
dream = _breeding("dream", 10_000, "Search at length for new strategies, evicting the fragile.")


def research(
    call: Call,
    costs: CostOptions,
    within: ScopeOptions,
    markets: Markets = None,
    generations: ResearchGenerations = None,
    preset: PresetName = None,
    capital: Capital = None,
    no_look: Annotated[bool, typer.Option("--no-look", help="Stop before the sealed bars.")] = False,
    seed: Seed = 0,
) -> None:
    """Breed strategies, then judge one finalist on sealed bars."""
    from forven_actors.cli.views import show_research
    from forven_actors.operations.searches import Research

    request = Research(
        markets=markets,
        generations=generations,
        seed=seed,
        scope=within.scope(),
        look=not no_look,
        preset=preset,
        capital=capital,
        **vars(costs),
    )
    call.show(request, show_research)
