"""A strategy's stages, and the legal moves between them."""

from enum import StrEnum

from forven_core.errors import ForvenError, did_you_mean
from forven_core.model import Model
from forven_core.store.market_info import Time


class Stage(StrEnum):
    QUICK_SCREEN = "quick_screen"
    GAUNTLET = "gauntlet"
    PAPER = "paper"
    SHADOW = "shadow"
    LIVE_GRADUATED = "live_graduated"
    ARCHIVED = "archived"


# The first move of each stage is its promotion, except from live, where it follows a revoked grant.
LEGAL_MOVES: dict[Stage, tuple[Stage, ...]] = {
    Stage.QUICK_SCREEN: (Stage.GAUNTLET, Stage.ARCHIVED),
    Stage.GAUNTLET: (Stage.PAPER, Stage.ARCHIVED),
    Stage.PAPER: (Stage.SHADOW, Stage.ARCHIVED),
    Stage.SHADOW: (Stage.LIVE_GRADUATED, Stage.ARCHIVED),
    Stage.LIVE_GRADUATED: (Stage.SHADOW, Stage.ARCHIVED),
    Stage.ARCHIVED: (),
}
TRADING_STAGES = (Stage.PAPER, Stage.SHADOW, Stage.LIVE_GRADUATED)


class Move(Model):
    from_stage: Stage
    to_stage: Stage
    reason: str
    moved_at: Time


def parse_stage(name: str) -> Stage:
    try:
        return Stage(name)
    except ValueError:
        hint = did_you_mean(name, Stage) or f" The stages are {', '.join(Stage)}."
        raise ForvenError(f"There is no stage {name!r}.{hint}") from None


def check_move(strategy_id: str, current: Stage, stage: Stage) -> None:
    legal = LEGAL_MOVES[current]
    if stage not in legal:
        advice = f"It can move to {' or '.join(legal)}." if legal else "Edit it to make a new version."
        raise ForvenError(f"Strategy {strategy_id} cannot move from {current} to {stage}. {advice}")
