"""`forven agents`, `spawn`, `retire`, `tick`, `reset` and `replay`."""

import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forven_actors.cli.confirming import GoLive, confirmed
from forven_actors.cli.options import ConfigFile, FeeBps, Seed, SlippageBps, settings
from forven_actors.cli.output import Json, console, emit
from forven_actors.cli.search import open_hive
from forven_actors.cli.workspace import workspace

if TYPE_CHECKING:
    from forven_actors.hosting.attached import AttachedHive

Markets = Annotated[list[str] | None, typer.Option("--market", metavar="NAME", help="May be repeated.")]


def register(app: typer.Typer) -> None:
    for command in (replay, agents, spawn, tick, retire, reset):
        app.command()(command)


def agents(
    everyone: Annotated[bool, typer.Option("--all", help="The retired too.")] = False,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """List the hive's agents, with their capital and forward records."""
    from forven_actors.cli.swarm_listing import show_agents
    from forven_core.store.roster import Roster, trips

    with workspace(config) as (store, chosen):
        listed, tripped = Roster(store).agents(everyone), trips(store)
    document = {"agents": listed, "total_capital": chosen.total_capital, "trips": tripped}
    emit(document, as_json, lambda: show_agents(listed, chosen.total_capital, tripped))


def spawn(
    strategy: Annotated[
        str,
        typer.Argument(metavar="STRATEGY", help="An archetype, a file, a stored id, or an agent to clone."),
    ],
    markets: Markets = None,
    capital: Annotated[float | None, typer.Option(metavar="AMOUNT", help="Default: an equal share.")] = None,
    confirm: GoLive = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Start an agent, which trades the bars that arrive from now on."""
    from forven_actors.cli.swarm_views import show_spawned
    from forven_actors.operations import remembered, spawning

    if hive := _hosted(config):
        with hive, warnings.catch_warnings(action="ignore"):  # the notice is shown below
            agent = confirmed(
                lambda words: hive.spawn_agent(strategy, markets, capital, confirmation=words), confirm
            )
    else:
        with workspace(config) as (store, chosen):
            agent = confirmed(partial(spawning.spawn, store, chosen, strategy, markets, capital), confirm)
            remembered.remember(store, chosen)
    emit(agent, as_json, lambda: show_spawned(agent))


def tick(config: ConfigFile = None, as_json: Json = False) -> None:
    """Trade the bars imported since the last tick, then score, cull, promote and rebalance."""
    from forven_actors.cli.swarm_listing import show_tick

    if hosted := _hosted(config):
        with hosted:
            result = hosted.coordinator.tick()
    else:
        from forven_actors.cluster.ownership import owning
        from forven_actors.operations.remembered import remember
        from swarm.coordinator import SwarmCoordinator

        with workspace(config) as (store, chosen), owning(store.home):
            remember(store, chosen)
            result = SwarmCoordinator(store, chosen).tick()
    emit(result, as_json, lambda: show_tick(result))


def retire(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="Its id, from `forven agents`.")],
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="For its post-mortem.")
    ] = "The operator retired it.",
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Close an agent's positions, write its post-mortem and free its capital."""
    from swarm.coordinator import SwarmCoordinator

    if hive := _hosted(config):
        with hive:
            ended = hive.retire(agent, reason)
    else:
        with workspace(config) as (store, chosen):
            ended = SwarmCoordinator(store, chosen).retire(agent, reason)
    line = f"{ended.id} has retired, with a profit of {ended.summary.profit:+,.2f}."
    emit(ended, as_json, lambda: console.print(line))


def reset(
    confirm: Annotated[bool, typer.Option("--confirm", help="Needed, since trading starts again.")] = False,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Clear the kill chain's trips."""
    from forven_core.errors import ForvenError
    from swarm import memory

    with workspace(config) as (store, chosen):
        if (trips := memory.kill_chain(store, chosen).trips) and not confirm:
            raise ForvenError(f"{trips[-1].reason} To clear that and trade again, pass --confirm.")
        cleared = memory.reset_trips(store, chosen) if confirm else []
    lines = [f"Cleared: {trip.reason}" for trip in cleared] or ["Nothing has tripped."]
    emit({"cleared": [trip._asdict() for trip in cleared]}, as_json, lambda: console.print("\n".join(lines)))


def replay(
    markets: Markets = None,
    founders: Annotated[
        list[str] | None,
        typer.Option(
            "--agent",
            metavar="STRATEGY[@MARKETS]",
            help="A founder, by default on each market. May be repeated.",
        ),
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Default: after a warm-up.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Default: the seal.")] = None,
    unseal: Annotated[bool, typer.Option("--unseal", help="Go past the seal. It counts as a look.")] = False,
    interval_hours: Annotated[float, typer.Option(metavar="H", help="Between ticks.")] = 24,
    no_pheromones: Annotated[bool, typer.Option("--no-pheromones", help="Steer nothing.")] = False,
    equal_weights: Annotated[
        bool, typer.Option("--equal-weights", help="Ignore fitness in sharing capital.")
    ] = False,
    no_replacements: Annotated[
        bool, typer.Option("--no-replacements", help="Breed none for the culled.")
    ] = False,
    age_cull_days: Annotated[
        float | None, typer.Option(metavar="DAYS", help="When culling starts. Default 30.")
    ] = None,
    generations: Annotated[int, typer.Option(metavar="N", help="Of each search for replacements.")] = 10,
    seed: Seed = 0,
    actors: Annotated[bool, typer.Option("--actors", help="Run each agent in a Ray actor. Slower.")] = False,
    fee_bps: FeeBps = None,
    slippage_bps: SlippageBps = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run a whole swarm over history, on a simulated clock."""
    from forven_actors.cli.swarm_views import show_replay
    from forven_core.config.swarm import SwarmConfig, Weights
    from forven_core.config_file import validated

    changes: dict[str, Any] = {"pheromones": False} if no_pheromones else {}
    changes |= {"weights": Weights.EQUAL} if equal_weights else {}
    changes |= {} if age_cull_days is None else {"age_cull_days": age_cull_days}
    validated(SwarmConfig, changes, "In the replay")
    with open_hive(settings(config, fee_bps, slippage_bps).model_copy(update=changes)) as hive:
        cast = []
        for each in founders or ():
            what, _, own = each.rpartition("@") if "@" in each else (each, "", "")
            groups = [own.split(",")] if own else [[name] for name in markets or hive.store.markets.names()]
            cast += [{"strategy": what, "markets": group} for group in groups]
        result = hive.replay(
            markets,
            founders=cast,
            start=start,
            end=end,
            unseal=unseal,
            interval_hours=interval_hours,
            replace=not no_replacements,
            generations=generations,
            seed=seed,
            actors=actors,
        )
    emit(result, as_json, lambda: show_replay(result))


def _hosted(file: Path | None) -> "AttachedHive | None":
    from forven_actors.hosting.finding import attached_hive

    return attached_hive(settings(file))
