"""What passes between the coordinator and an agent. Light to import."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from forven_core.config import Costs
from swarm.records import Summary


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
    """It carries the stored state, so that an agent whose process died, or ran ahead of the store, resumes."""

    agent_id: str
    source: str
    markets: list[str]
    costs: Costs
    born: int
    chapter: str  # its record starts afresh when this changes
    capital: float
    revision: int
    state: bytes | None
    entry_scales: Mapping[str, float]
    paused: bool = False
    flatten: bool = False
    command: Command | None = None
    at_quotes: bool = False  # it enters only at a quote, never on a bar that has gone by
    max_value: float | None = None  # of all its entries together


class Step(NamedTuple):
    """What came of an assignment. It counts only once it is stored."""

    agent_id: str
    revision: int  # of the state that it started from
    state: bytes
    summary: Summary
    days: bytes  # float rows of a day's stamp, return and skill return
    trades: bytes  # float rows of an exit's time and net return
    marks: list[tuple[int, float, float]]  # each day touched: its stamp, the growth of 1, and profit so far
    closed: list[dict[str, Any]]
    notes: list[tuple[str, str, int]]  # an event's kind, message and time
    scents: list[tuple[str, str, float]]  # market, channel and amount
    answer: Any = None
