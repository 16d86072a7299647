"""The table of agents. It loads no NumPy, so that the listing is quick."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.table import Column, Table

from forven_actors.cli.output import console
from forven_actors.wording import percent, ratio
from swarm.records import AgentInfo


def show_agents(agents: Sequence[AgentInfo], total_capital: float, trips: Sequence[dict[str, Any]]) -> None:
    if not agents:
        console.print("The hive has no agents. Try `forven spawn momentum --market NAME`.")
        return
    columns = [Column("Agent", no_wrap=True)]  # so that an id can be copied whole
    columns += [Column(name, overflow="fold") for name in ("Markets", "Stage", "Phase")]
    columns += [Column(name, justify="right") for name in ("Capital", "Fitness", "Return")]
    table = Table(
        *columns,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        header_style="dim",
        collapse_padding=True,
        pad_edge=False,
    )
    for agent in agents:
        record = agent.summary
        words = (agent.id, " ".join(agent.markets), agent.label, "retired" if agent.retired else agent.phase)
        figures = (
            f"{agent.capital:,.0f}",
            ratio(agent.fitness),
            percent(record.total_return),
        )
        table.add_row(*words, *figures)
    console.print(table)
    console.print(
        f"\n{sum(each.capital for each in agents):,.0f} of {total_capital:,.0f} is allocated.", style="dim"
    )
    for agent in agents:
        if agent.needs and not agent.retired:
            console.print(f"{agent.id} is waiting. {agent.needs}", style="yellow")
    for trip in trips:
        step = f"pause {trip['agent']}" if trip["agent"] else trip["step"].replace("_", " ")
        console.print(
            f"The kill chain has tripped on {trip['cause']}: {step}. See `forven reset`.", style="red"
        )
