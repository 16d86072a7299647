"""How a strategy moves from stage to stage, and what it is waiting for."""

from forven_core.promotion.decisions import (
    Decision,
    RefusedError,
    UnconfirmedError,
    approve,
    deny,
    revoke,
    set_ceiling,
)
from forven_core.promotion.moving import Outcome, advance
from forven_core.promotion.requirements import unmet
from forven_core.promotion.standing import Standing, why

__all__ = [
    "Decision",
    "Outcome",
    "RefusedError",
    "Standing",
    "UnconfirmedError",
    "advance",
    "approve",
    "deny",
    "revoke",
    "set_ceiling",
    "unmet",
    "why",
]
