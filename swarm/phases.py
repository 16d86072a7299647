"""An agent's ten phases, and the legal moves between them."""

from enum import StrEnum

from forven_core.errors import ForvenError, did_you_mean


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
