"""The table of agents, and a tick's news. It loads no NumPy, so that the listing is quick."""

from collections.abc import Mapping, Sequence
from typing import Any

from forven_actors.cli.output import columns, console, say
from forven_actors.report.wording import percent, ratio
from forven_core.store.agents import AgentInfo
from forven_core.store.roster import activity
from forven_core.text import printable

_HEADERS = ("Agent", "Markets", "Stage", "Phase", "Holds", "Capital", "Fitness", "Trades", " Return")
_MARKS = {
    "uncertified": ("*", "it stays on paper"),
    "generated prices": ("~", "it can never go live"),
    "by hand": ("!", "its record does not count towards promotion"),
}


def show_tick(result: Mapping[str, Any]) -> None:
    line = (
        "Tick {tick}: {stepped} of {total_agents} agents had new bars. "
        "Culled {culled}, spawned {spawned}, promoted {promoted}, resized {scaled}."
    )
    for text in (line.format(**result), *result["news"]):
        say(text)


def show_agents(agents: Sequence[AgentInfo], total_capital: float, trips: Sequence[dict[str, Any]]) -> None:
    if not agents:
        say("The hive has no agents. Try `forven spawn ID`, or `forven spawn momentum --market NAME`.")
    else:
        columns(_HEADERS, (_row(each, activity(each, trips)) for each in agents))
        _note(f"\n{sum(each.capital for each in agents):,.0f} of {total_capital:,.0f} is allocated.", "dim")
    for name, (mark, meaning) in _MARKS.items():
        if any(name in each.marks for each in agents):
            _note(f"{mark} {name}: {meaning}.", "dim")
    for agent in agents:
        if agent.retired:
            _note(f"{agent.id} retired: {printable(agent.reason or '')}", "dim")
        elif agent.needs:
            _note(f"{agent.id} is waiting. {printable(agent.needs)}", "yellow")
    for trip in trips:
        step = f"pause {trip['agent']}" if trip["agent"] else trip["step"].replace("_", " ")
        _note(f"The kill chain has tripped on {trip['cause']}: {step}. See `forven reset`.", "red")


def _row(agent: AgentInfo, doing: str) -> list[str]:
    record = agent.summary
    return [
        agent.id,
        " ".join(agent.markets),
        agent.stage + "".join(_MARKS[each][0] for each in agent.marks),
        doing,
        " ".join(sorted({"long" if each.quantity > 0 else "short" for each in record.positions})),
        f"{agent.capital:>7,.0f}",
        f"{ratio(agent.fitness):>7}",
        f"{record.trades:>6,}",
        f"{percent(record.total_return):>7}",
    ]


def _note(text: str, style: str) -> None:
    console.print(text, style=style, soft_wrap=True)
