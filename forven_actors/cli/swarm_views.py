"""Spawns and replays as text for a terminal."""

import shlex
from typing import TYPE_CHECKING

from forven_actors.cli.output import console
from forven_actors.cli.views import heading, new_table, paragraph
from forven_actors.report.wording import GENERATED, RETURN_AND_PROFIT, count, date, percent, ratio

if TYPE_CHECKING:
    from forven_core.store.agents import AgentInfo
    from swarm.replay.records import Replay

LIVES_SHOWN = 12


def show_spawned(agent: "AgentInfo") -> None:
    paragraph(
        f"{agent.id} has {agent.capital:,.2f} on {', '.join(agent.markets)} ({agent.label}).",
        "bold",
        gap=False,
    )
    for warning in filter(None, [agent.notice, agent.needs, GENERATED if agent.generated else None]):
        paragraph(warning, "yellow", gap=False)
    if not agent.needs:
        since = date(agent.born, "%Y-%m-%d %H:%M")
        markets = " ".join(f"--market {shlex.quote(name)}" for name in agent.markets)
        more = (
            f"Generated prices get none. To see it trade, run `forven replay {markets} --agent {agent.strategy_id}`."
            if agent.generated
            else "`forven serve` feeds a fetched market. For any other, import newer bars and run `forven tick`."
        )
        paragraph(f"It trades new bars, from {since} UTC on. {more}", "dim", gap=False)


def show_replay(replay: "Replay") -> None:
    from forven_core.promotion.retirement import TOO_FEW_TRADES

    heading(
        f"Replay of {', '.join(replay.markets)}, {date(replay.start)} to {date(replay.end)}", replay.generated
    )
    paragraph(
        f"Pheromones {'on' if replay.pheromones else 'off'}, {replay.weights} weights.", "dim", gap=False
    )
    figures = new_table("", "Swarm", "Buy and hold")
    figures.add_row("Total return", percent(replay.total_return), percent(replay.buy_and_hold_return))
    figures.add_row("Sharpe (annual)", ratio(replay.sharpe))
    figures.add_row("Max drawdown", percent(replay.max_drawdown, signed=False))
    figures.add_row("Capital at work", percent(replay.capital_at_work, signed=False))
    figures.add_row("Founders", f"{len(replay.agents) - replay.births:,}")
    figures.add_row("Births", f"{replay.births:,}")
    figures.add_row("Deaths", f"{replay.deaths:,}")
    capital = new_table("Capital in", "At first", "Halfway", "At the end")
    for market, amounts in replay.capital.items():
        capital.add_row(market, *(f"{amounts[at]:,.0f}" for at in (0, len(amounts) // 2, -1)))
    lives = new_table("Agent", "Markets", "Born", "Died", "Trades", "Return", "Profit", left=4)
    shown = sorted(replay.agents, key=lambda each: -abs(each.profit))[:LIVES_SHOWN]
    for life in shown:
        words = (life.id, " ".join(life.markets), date(life.born), date(life.died) if life.died else "")
        lives.add_row(*words, f"{life.trades:,}", percent(life.total_return), f"{life.profit:+,.0f}")
    for table in (figures, capital, lives):
        console.print()
        console.print(table)
    if (more := len(replay.agents) - LIVES_SHOWN) > 0:
        paragraph(f"And {count(more, 'agent')} that won or lost less.", "dim", gap=False)
    if any(life.total_return * life.profit < 0 for life in shown):
        paragraph(RETURN_AND_PROFIT, "dim", gap=False)
    if (
        slow := sum((life.reason or "").startswith(TOO_FEW_TRADES) for life in replay.agents)
    ) > replay.deaths / 2:
        paragraph(
            f"{count(slow, 'agent')} died for trading too seldom. Slow rules need a longer --age-cull-days.",
            "yellow",
        )
    if replay.skipped:
        paragraph("What it skipped", "bold")
    for each in replay.skipped[:LIVES_SHOWN]:
        span = f"{count(each.ticks, 'tick')} from {date(each.since)} to {date(each.until)}"
        paragraph(f"{each.agent}, in {span}: {each.cause}", "yellow", gap=False)
    if (more := len(replay.skipped) - LIVES_SHOWN) > 0:
        paragraph(f"And {more:,} more, which the report lists.", "dim", gap=False)
    for event in replay.events:
        if event.kind in ("trip", "agent_fault"):
            paragraph(f"{date(event.time)}: {event.message}", "red", gap=False)
    if seen := [life.id for life in replay.agents if life.hindsight]:
        paragraph(
            f"Hindsight: the rules of {', '.join(seen)} were fitted on bars that they traded.", "yellow"
        )
    if replay.look is not None:
        paragraph(
            f"This replay read the sealed bars, and is recorded as look {replay.look} at them.", "yellow"
        )
    paragraph(f"No agent of a replay is certified. Report: {replay.report}", "dim")
