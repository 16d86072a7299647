"""`forven gauntlet`, `show`, `audit` and `calibrate`."""

from typing import Annotated

import typer

from forven_actors.cli.options import (
    Capital,
    CostOptions,
    PresetName,
    ResearchGenerations,
    Seed,
    StrategyId,
    StrategyText,
)
from forven_actors.cli.output import emit
from forven_actors.cli.workspace import Call, hive_for


def gauntlet(
    call: Call,
    costs: CostOptions,
    strategy: StrategyText,
    markets: Annotated[
        list[str] | None,
        typer.Option("--market", metavar="NAME", help="Repeat for several, with equal weights."),
    ] = None,
    tune: Annotated[
        bool,
        typer.Option("--tune", help="Apply the best parameters and a bearable size first, as a new version."),
    ] = False,
    preset: PresetName = None,
    capital: Capital = None,
) -> None:
    """Judge one strategy. If it passes on open bars, this takes a look."""
    from forven_actors.cli.views import show_candidate
    from forven_actors.operations.searches import RunGauntlet

    request = RunGauntlet(
        strategy=strategy, markets=markets, tune=tune, preset=preset, capital=capital, **vars(costs)
    )
    with hive_for(RunGauntlet, call.config, quiet=True) as hive:
        judged = hive.run(request)
        looks = hive.call(lambda there: there.store.looks.count(judged.markets))
    emit(dict(judged) | {"looks": looks}, call.as_json, lambda: show_candidate(judged))


def show(call: Call, strategy_id: StrategyId) -> None:
    """Show a stored strategy, and each check of its verdict."""
    from forven_actors.cli.views import show_strategy
    from forven_actors.operations.strategy_detail import GetStrategy

    call.show(GetStrategy(strategy_id=strategy_id), show_strategy)


def audit(
    call: Call,
    costs: CostOptions,
    market: Annotated[str, typer.Option(metavar="NAME", help="The market to search.")],
    shuffles: Annotated[int, typer.Option(metavar="N", help="Shuffled histories to search.")] = 19,
    generations: ResearchGenerations = None,
    seed: Seed = 0,
) -> None:
    """Rank a search among reruns of it on shuffled bars. It takes no look."""
    from forven_actors.cli.views import show_audit
    from forven_actors.operations.searches import RunAudit

    request = RunAudit(market=market, shuffles=shuffles, seed=seed, generations=generations, **vars(costs))
    call.show(request, show_audit)


def calibrate(
    call: Call,
    costs: CostOptions,
    nulls: Annotated[int, typer.Option(metavar="N", help="Markets of each edgeless kind.")] = 20,
    edges: Annotated[int, typer.Option(metavar="N", help="Markets of each edge family, at each Sharpe.")] = 5,
    universes: Annotated[
        bool,
        typer.Option("--universes", help="Generate universes of 40 members, in place of single markets."),
    ] = False,
    sharpes: Annotated[
        list[float] | None,
        typer.Option(
            "--sharpe", metavar="S", help="Of planted edges. Default: 2 and 3, or 1 and 1.5 in universes."
        ),
    ] = None,
    campaigns: Annotated[int, typer.Option(metavar="N", help="Campaigns in a row on each market.")] = 1,
    years: Annotated[
        float | None,
        typer.Option(metavar="N", help="Of each history. Default: 8 of hours, or 20 of days in universes."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="The number of the first market.")] = 0,
    market: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Also use this market's bars, randomly signed, as a null."),
    ] = None,
    preset: PresetName = None,
) -> None:
    """Measure how often research certifies noise, and real edges."""
    from forven_actors.cli.views import show_calibration
    from forven_actors.operations.searches import Calibrate

    plan = {
        "nulls": nulls,
        "edges": edges,
        "campaigns": campaigns,
        "universes": universes,
        "first_seed": seed,
    }
    given = {"sharpes": sharpes or None, "years": years, "real_market": market}
    asked = plan | {name: value for name, value in given.items() if value is not None}
    call.show(Calibrate(plan=asked, preset=preset, **vars(costs)), show_calibration)
