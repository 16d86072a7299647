"""How much of a market's past a language model may remember. It holds for the chat, the research loop and MCP."""

from collections.abc import Sequence
from typing import NamedTuple

from forven_core.store import Store

_NO_DATE = (
    "No training date is set, so a model's rule counts as having seen every bar until today. Only later bars can "
    "certify it: see `forven trial`. For later rules, set research.model_trained_until, in the settings file or "
    "the console, or give `forven mcp` --trained-until."
)


class Hindsight(NamedTuple):
    """`until` is the last second that the model may know of. `warnings` are for whoever asked for the rule."""

    until: int
    warnings: tuple[str, ...] = ()


def hindsight(store: Store, markets: Sequence[str], trained_until: int) -> Hindsight:
    """For a rule that trades these markets. With `trained_until` 0, a model knows all of a real market's past."""
    if trained_until or all(each.generated for each in store.markets.list(markets)):
        return Hindsight(trained_until)
    return Hindsight(int(store.clock.now()), (_NO_DATE,))
