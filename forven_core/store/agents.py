"""What is known of an agent without running it, and the legal moves between its ten phases."""

from enum import StrEnum

from pydantic import Field

from forven_core.errors import ForvenError, did_you_mean
from forven_core.model import Model
from forven_core.store import Stage
from forven_core.store.market_info import Time


class Phase(StrEnum):
    IDLE = "idle"
    RESEARCHING = "researching"
    ANALYZING = "analyzing"
    BACKTESTING = "backtesting"
    ROBUSTNESS = "robustness"
    PROPOSING = "proposing"
    EXECUTING = "executing"
    MONITORING = "monitoring"
    EVOLVING = "evolving"
    RETIRING = "retiring"


# Besides these, any phase may lead to retiring, which is final.
NEXT_PHASES: dict[Phase, tuple[Phase, ...]] = {
    Phase.IDLE: (Phase.RESEARCHING,),
    Phase.RESEARCHING: (Phase.ANALYZING, Phase.IDLE),
    Phase.ANALYZING: (Phase.BACKTESTING, Phase.RESEARCHING),
    Phase.BACKTESTING: (Phase.ROBUSTNESS, Phase.ANALYZING),
    Phase.ROBUSTNESS: (Phase.PROPOSING, Phase.BACKTESTING),
    Phase.PROPOSING: (Phase.EXECUTING, Phase.RESEARCHING),
    Phase.EXECUTING: (Phase.MONITORING,),
    Phase.MONITORING: (Phase.EXECUTING, Phase.EVOLVING),
    Phase.EVOLVING: (Phase.MONITORING,),
    Phase.RETIRING: (),
}


def parse_phase(name: str) -> Phase:
    try:
        return Phase(name)
    except ValueError:
        hint = did_you_mean(name[:100], Phase) or f" The phases are {', '.join(Phase)}."
        raise ForvenError(f"There is no phase {name[:100]!r}.{hint}") from None


def check_transition(agent_id: str, current: Phase, phase: Phase) -> None:
    if current is Phase.RETIRING:
        raise ForvenError(f"Agent {agent_id} has retired, so it cannot move to {phase}. Spawn another.")
    legal = (*NEXT_PHASES[current], Phase.RETIRING)
    if phase not in legal:
        raise ForvenError(
            f"Agent {agent_id} cannot move from {current} to {phase}. It can move to {' or '.join(legal)}."
        )


class AgentSource(StrEnum):
    TEMPLATE = "template"
    EVOLUTION = "evolution"
    CLONE = "clone"
    USER = "user"
    IMPRINT = "imprint"
    OPPORTUNISTIC = "opportunistic"


class AgentPosition(Model):
    """What an agent holds in one market, and so what it wants held at a venue. Prices are the market's."""

    market: str
    quantity: float = Field(description="Negative for a short.")
    value: float = Field(description="In money, at the last price; negative for a short.")
    entry_price: float
    stop: float | None = None
    target: float | None = None


class AgentOrder(Model):
    market: str
    id: int
    side: str
    quantity: float
    price: float | None


class Summary(Model):
    """What an agent reports with each step. The figures are of its present stage, net of changes of capital."""

    chapter: str = Field("", description="The agent's chapter when it made these figures.")
    until: Time | None = Field(None, description="When the last bar that it has traded closed.")
    seen: dict[str, Time] = Field(default_factory=dict, description="The same, by market.")
    warmed_from: dict[str, Time] = Field(
        default_factory=dict, description="The first bar that it read of each."
    )
    equity: float = 0.0
    committed: float = Field(0.0, description="The capital that its open trade began with, and keeps.")
    profit: float = Field(0.0, description="Over its whole life, in money.")
    days: float = 0.0
    trades: int = 0
    days_held: int | None = Field(None, description="For a weight rule, the days that it gained or lost on.")
    members: int = Field(0, description="How many markets share its one account. 0 if it is no portfolio.")
    paid: dict[str, float] = Field(
        default_factory=dict,
        description="A weight rule's fees, slippage and funding over its life, as sums of shares of equity.",
    )
    traded: float = Field(0.0, description="The same, of the value that it bought and sold.")
    exposure: float | None = Field(
        None, description="The mean held over its life, over equity. None with a hedge."
    )
    return_since_close: float = Field(0.0, description="A portfolio's, from trading at quotes since `until`.")
    before_stage: dict[str, float] = Field(
        default_factory=dict, description="What `paid` and `profit` were when its present stage began."
    )
    total_return: float = 0.0
    max_drawdown: float = 0.0
    sharpe: float = 0.0
    profit_factor: float = 0.0
    reputation: float = 0.5
    finished: bool = Field(
        False, description="In each of its markets it is ruined, or the market has resolved."
    )
    positions: list[AgentPosition] = Field(default_factory=list)
    orders: list[AgentOrder] = Field(
        default_factory=list, description="Those placed by hand that are still open."
    )

    @property
    def results(self) -> int:
        """How much its record rests on. A weight rule may never close a trade, so its days count instead."""
        return self.trades if self.days_held is None else self.days_held


class SwarmEvent(Model):
    time: Time
    kind: str
    agent: str
    message: str


class AgentInfo(Model):
    id: str
    family: str = Field(description="Its archetype, or else where its rule came from.")
    source: AgentSource
    markets: list[str]
    strategy_id: str | None = Field(description="None while it waits for data.")
    needs: str | None = Field(None, description="The data that it waits for.")
    generated: bool = Field(False, description="Its prices are generated, so it can never go live.")
    capital: float
    stake: float = Field(description="Its capital at birth, from which rebalancing starts.")
    part_funded: bool = Field(False, description="Open trades have so far kept some of its stake from it.")
    notice: str | None = Field(None, description="Why it was given less than was asked for.")
    stage: Stage = Stage.PAPER
    certified: bool = Field(False, description="An uncertified agent cannot pass paper.")
    by_operator: bool = Field(description="A person spawned it, so it may trade on paper uncertified.")
    by_hand: bool = Field(False, description="It has placed orders that its rule did not.")
    kept_on_paper: bool = Field(
        False, description="Its strategy's live agent retired, and it does not take over."
    )
    phase: Phase = Phase.IDLE
    admitted: bool = Field(False, description="Its proposal has been answered, and it may trade.")
    born: Time = Field(description="It trades the bars that close after this.")
    parent_id: str | None = None
    cell: int | None = Field(None, description="Its behaviour's cell in the archive.")
    fitness: float = 1.0
    tuned: Time | None = None
    retired: Time | None = None
    reason: str | None = Field(None, description="Why it retired.")
    summary: Summary = Field(default_factory=Summary)

    @property
    def is_live(self) -> bool:
        return self.stage is Stage.LIVE_GRADUATED

    @property
    def chapter(self) -> str:
        """Its forward record starts afresh whenever this changes."""
        return self.stage if self.certified else "uncertified"

    @property
    def marks(self) -> list[str]:
        """All that qualifies its stage."""
        marks = {
            "uncertified": not self.certified,
            "generated prices": self.generated,
            "by hand": self.by_hand,
        }
        return [mark for mark, holds in marks.items() if holds]

    @property
    def label(self) -> str:
        return ", ".join([self.stage, *self.marks])
