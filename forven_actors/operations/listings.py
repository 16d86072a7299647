"""The mode, a person's promotion, and pages of strategies, approvals and events. Each needs only a store."""

from pydantic import Field

from forven_core import promotion
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.model import Model
from forven_core.store import Approval, Event, Stage, Store, StrategyRecord
from forven_core.store.agents import AgentInfo
from forven_core.store.research import Entrants, State
from forven_core.store.roster import Roster

_IN_HAND = {
    State.NEW: "has yet to check it on open bars",
    State.HELD: "holds it for more data",
    State.WAITING: "will spend a look on it once it is the strongest finalist",
    State.PASSED_OVER: "passed it over, to save a look",
}


class ModeResult(Model):
    mode: AutonomyMode


class StrategyPage(Model):
    strategies: list[StrategyRecord]
    total: int
    offset: int


class ApprovalPage(Model):
    approvals: list[Approval]
    total: int
    offset: int


class EventPage(Model):
    events: list[Event]
    last_id: int = Field(description="The highest id here. Pass it as `after` to read on.")


def autonomy(store: Store, config: HiveConfig, mode: str | None = None) -> ModeResult:
    """The mode in force, after setting it if one is given."""
    if mode is not None:
        store.control.set_mode(mode)
    return ModeResult(mode=store.control.mode(config.initial_mode))


def promote(store: Store, strategy_id: str, config: HiveConfig) -> promotion.Outcome:
    """Refuses a strategy that can neither move nor be queued."""
    outcome = promotion.advance(store, strategy_id, config, asked=True)
    if not outcome.moved and outcome.approval is None:
        lacking = " ".join(outcome.waiting_for)
        message = f"Strategy {strategy_id} cannot move on. {lacking} See `forven why {strategy_id}`."
        raise promotion.RefusedError(message, outcome.waiting_for)
    return outcome


def strategy_page(store: Store, stage: str | None = None, limit: int = 100, offset: int = 0) -> StrategyPage:
    with store.database.snapshot():
        found = store.strategies.list(stage, limit, offset)
        return StrategyPage(strategies=found, total=store.strategies.count(stage), offset=offset)


def approval_page(store: Store, status: str = "pending", limit: int = 100, offset: int = 0) -> ApprovalPage:
    """`status` may be "all"."""
    wanted = None if status == "all" else status
    with store.database.snapshot():
        found = store.approvals.list(wanted, limit=limit, offset=offset)
        return ApprovalPage(approvals=found, total=store.approvals.count(wanted), offset=offset)


def event_page(
    store: Store,
    *,
    after: int | None = None,
    kind: str | None = None,
    subject: str | None = None,
    limit: int = 100,
    offset: int = 0,
) -> EventPage:
    """The newest first; or with `after`, the oldest that follow it first, so that a reader misses none."""
    found = store.events.list(
        after=after or 0, kind=kind, subject=subject, limit=limit, offset=offset, newest_first=after is None
    )
    return EventPage(events=found, last_id=max((event.id for event in found), default=after or 0))


def standing(store: Store, strategy_id: str, config: HiveConfig) -> promotion.Standing:
    """What a strategy waits for. One that the research loop has in hand is left to it, since it rations looks."""
    found, entrant = promotion.why(store, strategy_id, config), Entrants(store).get(strategy_id)
    agents = _agents(store, found.id) if found.next_command in ("forven agents", "forven status") else None
    if agents == [] and found.stage is not Stage.LIVE_GRADUATED:
        wait = "The hive starts one agent for it at the next tick that has room and no halt. You need not spawn one."
        command = "forven tick"
    elif agents is not None and all(each.retired is not None or each.kept_on_paper for each in agents):
        wait, command = "No agent trades it now.", f"forven spawn {found.id}"
    elif entrant and entrant.state in _IN_HAND and found.next_command.startswith("forven gauntlet"):
        wait = f"The research daemon {_IN_HAND[entrant.state]}. {entrant.note}".rstrip()
        command = f"forven crucibles show {entrant.crucible_id}"
    else:
        return found
    return found.model_copy(update={"waiting_for": [*found.waiting_for, wait], "next_command": command})


def _agents(store: Store, strategy_id: str) -> list[AgentInfo]:
    return [each for each in Roster(store).agents(retired=True) if each.strategy_id == strategy_id]
