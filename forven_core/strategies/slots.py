"""What a strategy may set each of the simulator's names to, and which of them go together."""

import ast
from collections.abc import Mapping, Set

from cpp_ext import _kernel
from forven_core.errors import StrategyError
from forven_core.strategies.code import Code
from forven_core.strategies.functions import CROSS_FUNCTIONS
from forven_core.strategies.syntax import refusal

CONDITION_SLOTS = ("long_entry", "long_exit", "short_entry", "short_exit", "eligible")
WEIGHT_SLOTS = ("weight", "rebalance_bars", "buffer", "target_volatility", "max_leverage")

_ENTRIES = {"long_entry", "short_entry"}
_QUOTES = {"bid", "ask"}
_NOT_WITH_QUOTES = {*_ENTRIES, "stop_loss", "take_profit", "trailing_stop", "max_bars", "hedge"}
_NEEDS = {"hedge_ratio": {"hedge"}, "lots": _QUOTES, "skew": _QUOTES} | {
    slot: {"weight"} for slot in WEIGHT_SLOTS
}
_HIGHEST = {
    "rebalance_bars": (1e6, ""),
    "buffer": (0.99, "It is a share of the target weight. "),
    "target_volatility": (5, "It is a yearly fraction, such as 0.1 for 10%. "),
    "max_leverage": (_kernel.MAX_SIZE, ""),
}


def slots_in(assigned: Set[str], read: Set[str]) -> set[str]:
    """Which of the simulator's names have their meaning in a strategy that sets and reads these.

    Where a strategy has entries or quotes, a name such as `buffer` is its own to use.
    """
    own = read & {*WEIGHT_SLOTS, "eligible"} if assigned & (_ENTRIES | _QUOTES) else set()
    compares = not CROSS_FUNCTIONS.keys().isdisjoint(read - assigned)
    return set(_kernel.SLOTS) - (own - {"eligible"} if compares else own)


def check_slot(statement: ast.stmt, slot: str, code: Code) -> None:
    if slot in CONDITION_SLOTS:
        return
    value = code.constant
    if slot == "weight":
        return
    if code.is_condition:
        raise refusal(statement, f"{slot} needs a number, not a condition.")
    if slot in _HIGHEST:
        most, meaning = _HIGHEST[slot]
        if value is None:
            raise refusal(statement, f"{slot} needs a fixed number, not one that changes from bar to bar.")
        if value > most:
            raise refusal(statement, f"{slot} is {value:g}. {meaning}Make it at most {most:g}.")
    if value is None or slot in ("hedge_ratio", "skew") or (slot, value) == ("buffer", 0):
        return
    if value <= 0:
        raise refusal(statement, f"{slot} is {value:g}. Make it positive, or leave the line out.")
    if slot in ("max_bars", "lots", "rebalance_bars") and not value.is_integer():
        raise refusal(statement, f"{slot} is {value:g}. Make it a whole number.")
    if slot == "lots" and value > _kernel.MAX_LOTS:
        raise refusal(statement, f"lots is {value:g}. Make it at most {_kernel.MAX_LOTS:,.0f}.")
    if slot == "size" and value > _kernel.MAX_SIZE:
        raise refusal(
            statement, f"size is {value:g}. It is a fraction of equity, at most {_kernel.MAX_SIZE:g}."
        )


def check_together(lines: Mapping[str, ast.stmt]) -> None:
    """`lines` holds the statement that sets each slot. A slot that the simulator would ignore is refused."""
    if not lines.keys() & {*_ENTRIES, *_QUOTES, "weight"}:
        raise StrategyError(
            "The strategy never enters. Set long_entry or short_entry to a condition, weight to a share of "
            "equity, or bid or ask to a price."
        )
    for slot, statement in lines.items():
        if "weight" in lines and slot not in (*WEIGHT_SLOTS, "eligible"):
            raise refusal(
                statement,
                f"{slot} does not go with weight, which takes the place of entries and exits. Remove one.",
            )
        if slot in _NOT_WITH_QUOTES and lines.keys() & _QUOTES:
            raise refusal(
                statement,
                f"{slot} does not go with resting quotes. Remove it, or give bid and ask other names.",
            )
        if slot in _NEEDS and not lines.keys() & _NEEDS[slot]:
            needed = " or ".join(sorted(_NEEDS[slot]))
            raise refusal(statement, f"{slot} does nothing without {needed}. Set that, or use another name.")
