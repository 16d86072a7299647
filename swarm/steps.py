"""What passes between the coordinator and an agent. Light to import."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from forven_core.config import Costs
from forven_core.errors import ForvenError
from swarm.feed import Feed


class Command(NamedTuple):
    """Obeyed after the new bars: `act`, `touch`, `trim` or an Engine's order method, with arguments by market."""

    name: str
    arguments: Mapping[str, Mapping[str, Any]]


class Trim(NamedTuple):
    """A venue holds only `kept` of what an agent wanted. It is void once the agent holds something else."""

    agent_id: str
    market: str
    wanted: float
    kept: float
    price: float
    reason: str


class Assignment(NamedTuple):
    agent_id: str
    chapter: str  # its record starts afresh when this changes
    capital: float
    entry_scales: Mapping[str, float]  # for each of its markets
    half_life_days: float  # of its trades' weight in its fitness
    paused: bool = False
    flatten: bool = False
    command: Command | None = None
    at_quotes: bool = False  # it enters only at a quote, never on a bar that has gone by
    max_value: float | None = None  # of all its entries together


class Origin(NamedTuple):
    """What a process needs to take an agent up. One that has never stepped has no state."""

    source: str
    costs: Costs
    born: int
    state: bytes | None


class Job(NamedTuple):
    """With an origin, `feed` is all of the history. Without, it is what is new since the step that made `revision`."""

    assignment: Assignment
    revision: int
    origin: Origin | None
    feed: Feed


class Entry(NamedTuple):
    """An agent's UTC day. `growth`, of 1, and `profit` are since its birth."""

    day: int
    net_return: float
    skill_return: float
    growth: float
    profit: float


class Trace(NamedTuple):
    """What an agent did over the new bars of one market, from which its scents are made."""

    market: str
    until: int
    bars: int
    exposure: float
    trade_returns: list[float]


class Step(NamedTuple):
    """What came of a job. It counts only once it is stored."""

    agent_id: str
    revision: int  # of the state that it started from
    state: bytes
    summary: str  # a Summary, as JSON
    outcomes: str  # the faded Outcomes of its chapter's trades, as JSON
    reputation: float
    entries: list[Entry]
    closed: list[dict[str, Any]]
    notes: list[tuple[str, str, int]]  # an event's kind, message and time
    traces: list[Trace]
    gains: list[tuple[int, float]]  # of each bar that made or lost money: when it closed, and how much
    answer: Any = None


Outcome = Step | ForvenError | None  # None asks for the job again, with an origin
