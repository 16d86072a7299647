"""`forven agents`, `spawn`, `retire`, `tick`, `reset` and `replay`."""

from functools import partial
from typing import Annotated

import typer

from forven_actors.cli.options import CostOptions, Seed
from forven_actors.cli.output import console, emit
from forven_actors.cli.workspace import Call, GoLive, confirmed, hive_for, run

Markets = Annotated[list[str] | None, typer.Option("--market", metavar="NAME", help="May be repeated.")]


def register(app: typer.Typer) -> None:
    for command in (replay, agents, spawn, tick, retire, reset):
        app.command()(command)


def agents(
    call: Call,
    agent_id: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help="Show this one's tear sheet.")
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="The retired too.")] = False,
) -> None:
    """List the hive's agents, with their capital and forward records."""
    from forven_actors.cli.swarm_listing import show_agents
    from forven_actors.operations.agents import GetTearSheet, ListAgents

    if agent_id is not None:
        from forven_actors.cli.views import show_tear_sheet

        call.show(GetTearSheet(agent_id=agent_id), show_tear_sheet)
        return
    page = run(ListAgents(retired=everyone), call.config)
    document = {"agents": page.agents, "total_capital": page.total_capital, "trips": page.trips}
    emit(document, call.as_json, lambda: show_agents(page.agents, page.total_capital, page.trips))


def spawn(
    call: Call,
    strategy: Annotated[
        str,
        typer.Argument(metavar="STRATEGY", help="An archetype, a file, a stored id, or an agent to clone."),
    ],
    markets: Markets = None,
    capital: Annotated[float | None, typer.Option(metavar="AMOUNT", help="Default: an equal share.")] = None,
    confirm: GoLive = None,
) -> None:
    """Start an agent, which trades the bars that arrive from now on."""
    from forven_actors.cli.swarm_views import show_spawned
    from forven_actors.operations.agents import SpawnAgent

    request = partial(SpawnAgent, strategy=strategy, markets=markets, capital=capital)
    with hive_for(SpawnAgent, call.config) as hive:
        agent = confirmed(lambda words: hive.run(request(confirmation=words)), confirm)
    emit(agent, call.as_json, lambda: show_spawned(agent))


def tick(call: Call) -> None:
    """Trade the bars imported since the last tick, then score, cull, promote and rebalance."""
    from forven_actors.cli.swarm_listing import show_tick
    from forven_actors.operations.agents import Tick

    call.show(Tick(), show_tick)


def retire(
    call: Call,
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="Its id, from `forven agents`.")],
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="For its post-mortem.")
    ] = "The operator retired it.",
) -> None:
    """Close an agent's positions, write its post-mortem and free its capital."""
    from forven_actors.operations.agents import RetireAgent

    ended = run(RetireAgent(agent_id=agent, reason=reason), call.config)
    line = f"{ended.id} has retired, with a profit of {ended.summary.profit:+,.2f}."
    emit(ended, call.as_json, lambda: console.print(line))


def reset(
    call: Call,
    confirm: Annotated[bool, typer.Option("--confirm", help="Needed, since trading starts again.")] = False,
) -> None:
    """Clear the kill chain's trips."""
    from forven_actors.operations.agents import ResetTrips
    from swarm.risk.kill_chain import Trip

    result = run(ResetTrips(confirm=confirm), call.config)
    lines = [f"Cleared: {Trip(**trip).reason}" for trip in result.cleared] or ["Nothing has tripped."]
    emit(result, call.as_json, lambda: console.print("\n".join(lines)))


def replay(
    call: Call,
    costs: CostOptions,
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
) -> None:
    """Run a whole swarm over history, on a simulated clock."""
    from forven_actors.cli.swarm_views import show_replay
    from forven_actors.operations.replays import RunReplay

    with hive_for(RunReplay, call.config) as hive:
        agents = []
        for each in founders or ():
            what, _, own = each.rpartition("@") if "@" in each else (each, "", "")
            names = markets or hive.call(lambda there: there.store.markets.names())
            groups = [own.split(",")] if own else [[name] for name in names]
            agents += [{"strategy": what, "markets": group} for group in groups]
        request = RunReplay(
            markets=markets,
            founders=agents,
            start=start,
            end=end,
            unseal=unseal,
            interval_hours=interval_hours,
            replace=not no_replacements,
            generations=generations,
            seed=seed,
            actors=actors,
            pheromones=False if no_pheromones else None,
            weights="equal" if equal_weights else None,
            age_cull_days=age_cull_days,
            **vars(costs),
        )
        result = hive.run(request)
    emit(result, call.as_json, lambda: show_replay(result))
