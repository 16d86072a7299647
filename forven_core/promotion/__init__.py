"""How a strategy moves from stage to stage, and what it is waiting for."""

from forven_core.promotion.decisions import Decision, RefusedError, approve, deny
from forven_core.promotion.moving import Outcome, advance
from forven_core.promotion.requirements import unmet
from forven_core.promotion.standing import Standing, why

__all__ = ["Decision", "Outcome", "RefusedError", "Standing", "advance", "approve", "deny", "unmet", "why"]
