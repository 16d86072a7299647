"""What a control must know of the route that it calls: the key that it takes, and what it cannot take back."""

import re

from forven_actors.operations.operation import Level
from serve_app.access import needed

_FIXES = "fixes the seal of {markets}: later imports no longer move it"
_LOOK = "Each look at the sealed bars raises the bar for every later strategy on them"
_LOOP = "The research loop fixes the seals of the markets that it searches, and spends looks on its finalists"

# By route, said before the call is made. {names} are fields of the request.
_CONSEQUENCES = {
    "POST /api/jobs/research": f"Research {_FIXES}. It may spend one look on its finalist. {_LOOK}.",
    "POST /api/jobs/(evolve|dream|audit)": f"This search {_FIXES}. It spends no look.",
    "POST /api/jobs/gauntlet": f"If the rule passes on open bars, this spends a look and fixes the seal. {_LOOK}.",
    "POST /api/jobs/replay": f"A replay past the seal spends a look and fixes the seal. {_LOOK}.",
    "POST /api/jobs/fetch": (
        "If this history moves with a stored market's and is older, their shared seal moves back, unless it is fixed. "
        "The result says so, and removing the new market undoes it."
    ),
    "POST /api/trials": "A trial cannot be taken back, and each raises the bar for all others on its markets.",
    "POST /api/(jobs/cycles|crucibles|hypotheses/.+/research|scheduler/.+/run)": f"{_LOOP}.",
    "PUT /api/mode": f"Semi and Auto let research run by itself. {_LOOP}.",
}


def allows(level: Level, call: str) -> bool:
    """`call` is as "POST /api/halt"."""
    return level >= needed(*call.split())


def consequence(call: str) -> str:
    """The look that it may spend, or the seal that it fixes. Empty if neither."""
    return next((said for route, said in _CONSEQUENCES.items() if re.fullmatch(route, call)), "")
