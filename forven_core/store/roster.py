"""The stored agents. The limits on their number and capital hold inside transactions, so across processes."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from forven_core.clock import DAY_SECONDS
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.ranges import within
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentInfo, Phase, check_transition, parse_phase
from forven_core.store.events import NewEvent
from forven_core.store.rows import check_page
from forven_core.store.sqlite import sqlite3

LEAST_CAPITAL = 0.01
KILL_CHAIN = "swarm.kill_chain"
CAPITAL_EVENT = "capital"
_AGENTS = "SELECT document, summary FROM agents LEFT JOIN agent_books ON agent_id = id"
_NEVER_RUN = "NOT EXISTS (SELECT 1 FROM agents WHERE document ->> 'strategy_id' = +strategies.id)"
_APPROVED = f"""
    SELECT id FROM strategies WHERE stage IN ('paper', 'shadow') AND {_NEVER_RUN}
    AND id NOT IN (SELECT strategy_id FROM uncertified) ORDER BY rowid
"""
# Rules bred within the same quarter compete on skill; older ones come after.
_BRED = f"""
    SELECT id FROM strategies JOIN versions USING (version)
    WHERE origin IN ('evolution', 'tuning') AND stage IN ('quick_screen', 'gauntlet') AND {_NEVER_RUN}
    AND id NOT IN (SELECT subject_id FROM approvals WHERE status = 'denied')
    AND ? IN (SELECT value FROM json_each(markets)) AND json_valid(metrics) AND metrics ->> 'skill_sharpe' > 0
    ORDER BY seen_until / {90 * DAY_SECONDS} DESC, metrics ->> 'skill_sharpe' DESC, id LIMIT 50
"""
_SLACK = 1 - 1e-12  # so that rounding never carries a sum past the total


class Roster:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._parsed: dict[tuple[str, str | None], AgentInfo] = {}  # a tick reads the same rows many times
        self._past: tuple[int, set[str]] = (0, set())  # how many have retired, and their markets

    def agents(self, retired: bool = False) -> list[AgentInfo]:
        """The living, eldest first; with `retired`, the dead among them."""
        where = "" if retired else "WHERE active = 1"
        rows, known = self._database.rows(f"{_AGENTS} {where} ORDER BY number"), self._parsed
        self._parsed = parsed = {(row[0], row[1]): known.get((row[0], row[1])) or _agent(row) for row in rows}
        return list(parsed.values())

    def page(
        self, retired: bool, limit: int, offset: int, newest_first: bool = False
    ) -> tuple[list[AgentInfo], int]:
        """A part of `agents`, and how many there are in all."""
        check_page("agents", limit, offset)
        where, order = "" if retired else "WHERE active = 1", "DESC" if newest_first else "ASC"
        with self._database.snapshot():
            rows = self._database.rows(
                f"{_AGENTS} {where} ORDER BY number {order} LIMIT ? OFFSET ?", limit, offset
            )
            return list(map(_agent, rows)), self.count(retired)

    def __contains__(self, agent_id: str) -> bool:
        """Living or not."""
        return agent_id.isprintable() and bool(
            self._database.row("SELECT 1 FROM agents WHERE id = ?", agent_id)
        )

    def markets(self) -> list[str]:
        """The stored markets that any agent, living or not, was given."""
        sql = "SELECT DISTINCT value FROM agents, json_each(document, '$.markets') WHERE active = ?"
        with self._database.snapshot():
            retired = self._database.value("SELECT count(*) FROM agents WHERE active = 0") or 0
            if retired != self._past[0]:
                self._past = (retired, {row[0] for row in self._database.rows(sql, False)})
            names = self._past[1] | {row[0] for row in self._database.rows(sql, True)}
            return sorted(names.intersection(self._store.markets.names()))

    def count(self, retired: bool = False) -> int:
        """Of `agents`."""
        return (
            self._database.value(f"SELECT count(*) FROM agents {'' if retired else 'WHERE active = 1'}") or 0
        )

    def unstaffed(self) -> list[str]:
        """The certified strategies on paper or in shadow that have never had an agent, oldest first."""
        return [row[0] for row in self._database.rows(_APPROVED)]

    def untried(self, market: str) -> list[str]:
        """The best bred strategies of this market that have never had an agent, and are not yet on paper."""
        return [row[0] for row in self._database.rows(_BRED, market)]

    def get(self, agent_id: str) -> AgentInfo:
        row = self._database.row(f"{_AGENTS} WHERE id = ?", agent_id) if agent_id.isprintable() else None
        if row is None:
            hint = did_you_mean(agent_id[:100], (each.id for each in self.agents()))
            raise NotFoundError(f"There is no agent {agent_id[:100]!r}.{hint or ' See `forven agents`.'}")
        return _agent(row)

    def living(self, agent_id: str) -> AgentInfo:
        agent = self.get(agent_id)
        if agent.retired is not None:
            raise ForvenError(f"Agent {agent_id} has retired. See `forven agents` for those that have not.")
        return agent

    def admit(self, config: HiveConfig, capital: float, members: int = 1, **fields: Any) -> AgentInfo:
        """Clamps the stake to the cap and to what is not staked. Those above their stakes make room.

        The cap is for each of the `members` that it trades.
        """
        asked = within("capital", capital, LEAST_CAPITAL)
        with self._database.transaction():
            others, total = self.agents(), config.total_capital
            if len(others) >= config.max_agents:
                raise ForvenError(
                    f"The hive has {len(others)} agents, and max_agents is {config.max_agents}. "
                    "Retire one, or raise max_agents."
                )
            free = total - math.fsum(each.stake for each in others)
            if free < LEAST_CAPITAL:
                raise ForvenError(
                    f"All of total_capital, {total:,.0f}, is staked. Retire an agent, or raise total_capital."
                )
            cap = total * min(config.max_capital_per_agent_pct * members, 1)
            stake = min(asked, cap, free)
            self._make_room(others, total - stake)
            funded = self._unspent(total, stake)
            number = 1 + (self._database.value("SELECT max(number) FROM agents") or 0)
            agent = AgentInfo(
                id=f"{fields['family']}-{number}",
                capital=funded,
                stake=stake,
                part_funded=funded < stake,
                notice=_notice(total, cap, asked, stake, funded),
                **fields,
            )
            self._database.insert(
                "agents", number=number, id=agent.id, active=True, document=_document(agent)
            )
            self._store.events.add(
                "agent_spawned",
                f"{agent.id} was spawned on {', '.join(agent.markets)} with {funded:,.2f} ({agent.label}).",
                subject=agent.id,
                data={"source": agent.source, "strategy_id": agent.strategy_id, "notice": agent.notice},
            )
            return agent

    def update(self, agent_id: str, **changes: Any) -> None:
        """Changes only these fields, so that writers of other fields are not undone."""
        paths = ", ".join(f"'$.{name}', json(?)" for name in changes)
        self._database.write(
            f"UPDATE agents SET document = json_set(document, {paths}), active = active AND ? WHERE id = ?",
            *map(json.dumps, changes.values()),
            changes.get("retired") is None,
            agent_id,
        )

    def set_each(self, field: Literal["capital", "fitness"], values: Mapping[str, float]) -> None:
        if values:
            # As text, which keeps every digit.
            changes = json.dumps({name: repr(float(value)) for name, value in values.items()})
            self._database.write(
                "UPDATE agents SET document = json_set(document, ?, json(change.value)) "
                "FROM json_each(?) AS change WHERE agents.id = change.key",
                f"$.{field}",
                changes,
            )

    def move_capital(self, changes: Sequence[tuple[AgentInfo, float, str]]) -> None:
        """Gives each agent its new capital, and logs the reason given."""
        self.set_each("capital", {agent.id: capital for agent, capital, _ in changes})
        self._store.events.add_many(
            NewEvent(
                CAPITAL_EVENT,
                f"The capital of {agent.id} went from {agent.capital:,.2f} to {capital:,.2f}. {reason}",
                agent.id,
                {"from": agent.capital, "to": capital, "reason": reason},
            )
            for agent, capital, reason in changes
            if abs(capital - agent.capital) >= LEAST_CAPITAL
        )

    def transition_phase(self, agent_id: str, new_phase: str, reason: str) -> Phase:
        """The only way that a phase changes. Moving to the present phase does nothing."""
        phase = parse_phase(new_phase)
        with self._database.transaction():
            agent = self.get(agent_id)
            if phase is agent.phase:
                return phase
            check_transition(agent_id, agent.phase, phase)
            if phase is Phase.EXECUTING and not agent.admitted:
                raise ForvenError(f"Agent {agent_id} has not been admitted to trade. Call submit_proposal.")
            self.update(agent_id, phase=phase)
            self._store.events.add(
                "phase",
                f"{agent_id} moved from {agent.phase} to {phase}: {reason}",
                subject=agent_id,
                data={"from": agent.phase, "to": phase, "reason": reason},
            )
            return phase

    def _make_room(self, agents: list[AgentInfo], budget: float) -> None:
        excess = math.fsum(each.capital for each in agents) - budget * _SLACK
        grown = [each for each in agents if each.capital > each.stake]
        if excess > 0 and grown:
            kept = max(0.0, 1 - excess / math.fsum(each.capital - each.stake for each in grown))
            reason = "It gave back some of what it held above its stake, to make room for a new agent."
            self.move_capital(
                [(each, each.stake + kept * (each.capital - each.stake), reason) for each in grown]
            )

    def _unspent(self, total: float, stake: float) -> float:
        """As much of the stake as open trades leave. An Engine needs some capital, however little."""
        agents = self.agents()
        if all(each.summary.committed <= each.capital for each in agents):
            return stake
        tied = math.fsum(max(each.capital, each.summary.committed) for each in agents)
        return min(stake, max(total - tied, LEAST_CAPITAL))


def trips(store: Store) -> list[dict[str, Any]]:
    """The kill chain's, as stored, for listings that cannot wait for NumPy to load."""
    return list(store.control.get(KILL_CHAIN, {}).get("trips", ()))


def activity(agent: AgentInfo, tripped: Sequence[Mapping[str, Any]], halted: bool = False) -> str:
    """Its phase, unless something keeps it from opening trades. `tripped` are the `trips`."""
    if agent.retired:
        return "retired"
    if halted and agent.stage is Stage.LIVE_GRADUATED:
        return "halted"
    own = (each for each in tripped if each.get("live") in (None, agent.is_live))
    if any(each["agent"] == agent.id or each["step"] in ("pause_all", "flatten_all") for each in own):
        return "paused"
    return "waiting" if agent.needs else agent.phase


def _notice(total: float, cap: float, asked: float, stake: float, funded: float) -> str | None:
    lines = []
    if stake < asked:
        why = f"one agent may hold {cap / total:.0%}" if stake == cap else "that is all that is left"
        lines.append(f"Capital was clamped from {asked:,.2f} to {stake:,.2f}: {why} of {total:,.0f}.")
    if funded < stake:
        lines.append(f"It gets the rest of its {stake:,.2f} as other agents' open trades end.")
    return " ".join(lines) or None


def _document(agent: AgentInfo) -> str:
    return json.dumps(agent.model_dump(exclude={"summary"}))


def _agent(row: sqlite3.Row) -> AgentInfo:
    return AgentInfo.model_validate_json(f'{row["document"][:-1]}, "summary": {row["summary"] or "{}"}}}')
