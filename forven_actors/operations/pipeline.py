"""Operations on strategies' stages, approvals, the mode and the activity log. Each needs only the store."""

from typing import Literal

from pydantic import Field, field_validator

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Operation, Paged, Read
from forven_core import promotion
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.model import Model
from forven_core.store import Approval, Event, Stage, Store, StrategyRecord
from forven_core.store.agents import AgentInfo
from forven_core.store.research import Entrants, State
from forven_core.store.roster import Roster
from forven_core.store.rows import MAX_INTEGER
from forven_core.store.stages import parse_stage
from forven_core.store.strategies import TRIAL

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


class GetMode(Read):
    """How much the hive does unasked."""

    def run(self, hive: LocalHive) -> ModeResult:
        return ModeResult(mode=hive.store.control.mode(hive.config.initial_mode))


class SetMode(Operation):
    """Sets how much the hive does unasked."""

    mode: str = Field(description="observe (or manual), semi or auto.", examples=["semi"])

    def run(self, hive: LocalHive) -> ModeResult:
        hive.store.control.set_mode(self.mode)
        return GetMode().run(hive)


class ListStrategies(Paged):
    """Newest first."""

    stage: Stage | None = None

    @field_validator("stage", mode="before")
    @classmethod
    def _with_hint(cls, stage: str | None) -> Stage | None:
        return None if stage is None else parse_stage(stage)

    def run(self, hive: LocalHive) -> StrategyPage:
        strategies = hive.store.strategies
        with hive.store.database.snapshot():
            found = strategies.list(self.stage, self.limit, self.offset)
            return StrategyPage(strategies=found, total=strategies.count(self.stage), offset=self.offset)


class Why(Read):
    """What a strategy is waiting for."""

    strategy_id: str

    def run(self, hive: LocalHive) -> promotion.Standing:
        return standing(hive.store, self.strategy_id, hive.config)


class PromoteStrategy(Operation):
    """Moves a strategy, or queues the move for approval. It is refused if it lacks a requirement."""

    strategy_id: str

    def run(self, hive: LocalHive) -> promotion.Outcome:
        id = self.strategy_id
        outcome = promotion.advance(hive.store, id, hive.config, asked=True)
        if not outcome.moved and outcome.approval is None:
            message = f"Strategy {id} cannot move on. {' '.join(outcome.waiting_for)} See `forven why {id}`."
            raise promotion.RefusedError(message, outcome.waiting_for)
        return outcome


class ListApprovals(Paged):
    """By default, the requests that wait for a person."""

    status: Literal["pending", "approved", "denied", "withdrawn", "revoked", "all"] = "pending"

    def run(self, hive: LocalHive) -> ApprovalPage:
        approvals, wanted = hive.store.approvals, None if self.status == "all" else self.status
        with hive.store.database.snapshot():
            found = approvals.list(wanted, limit=self.limit, offset=self.offset)
            return ApprovalPage(approvals=found, total=approvals.count(wanted), offset=self.offset)


class GetApproval(Read):
    """One request, with its answer if it has had one."""

    approval_id: str

    def run(self, hive: LocalHive) -> Approval:
        return hive.store.approvals.get(self.approval_id)


class Approve(Operation):
    """Checks every requirement afresh, and a refusal leaves the request pending. Going live takes all three terms."""

    approval_id: str
    confirmation: str | None = Field(None, description="The words GO LIVE, typed by a person.")
    ceiling: float | None = Field(None, strict=True, description="The most capital that it may trade.")
    venue: str | None = Field(None, description="The account on which it may trade.")

    def run(self, hive: LocalHive) -> promotion.Decision:
        terms = self.model_dump(exclude={"approval_id"})
        return promotion.approve(hive.store, self.approval_id, hive.config, **terms)


class Deny(Operation):
    """A denied request is not queued again unless a person asks."""

    approval_id: str
    reason: str = ""

    def run(self, hive: LocalHive) -> promotion.Decision:
        return promotion.deny(hive.store, self.approval_id, self.reason)


class ListEvents(Paged):
    """The newest first; or with `after`, the oldest that follow it first, so that a reader misses none."""

    after: int | None = Field(None, ge=0, le=MAX_INTEGER, description="An event's id.")
    kind: str | None = None
    subject: str | None = None
    limit: int = 50

    def run(self, hive: LocalHive) -> EventPage:
        after, rest = self.after or 0, self.model_dump(exclude={"after"})
        found = hive.store.events.list(after=after, newest_first=self.after is None, **rest)
        return EventPage(events=found, last_id=max((event.id for event in found), default=after))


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
    elif trial := _trial_advice(store, found):
        wait, command = trial
    else:
        return found
    return found.model_copy(update={"waiting_for": [*found.waiting_for, wait], "next_command": command})


def _trial_advice(store: Store, found: promotion.Standing) -> tuple[str, str] | None:
    """For a strategy that holds no certificate, and that the sealed bars cannot give one."""
    from forven_core.store.trials import TrialLog

    id = found.id
    if not store.evidence.certificate_fault(id):
        return None
    if store.strategies.get(id).origin == TRIAL:
        wait = "It is a forward trial, and is judged on the days since it was registered."
        return None if found.stage is Stage.ARCHIVED else (wait, f"forven trials {id}")
    if found.stage is not Stage.LIVE_GRADUATED and (trial := TrialLog(store).of(id)):
        return f"Its forward trial is strategy {trial}.", f"forven trials {trial}"
    if found.next_command == f"forven show {id}" and store.evidence.latest(id):
        wait = "A forward trial can still certify this rule, as a new strategy. It often takes years."
        return wait, f"forven trial {id}"
    return None


def _agents(store: Store, strategy_id: str) -> list[AgentInfo]:
    return [each for each in Roster(store).agents(retired=True) if each.strategy_id == strategy_id]
