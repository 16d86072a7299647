"""The refusal of a number that is out of range."""

import math
from numbers import Real

from forven_core.errors import ForvenError


def within(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    """`value` as a float, if it is a finite number from `least` to `most`."""
    if isinstance(value, (float, Real)) and math.isfinite(value) and least <= float(value) <= most:
        return float(value)
    bounds = [
        f"{word} {bound:g}" for word, bound in (("least", least), ("most", most)) if math.isfinite(bound)
    ]
    wanted = f"a number of at {' and at '.join(bounds)}" if bounds else "a finite number"
    raise ForvenError(f"{name} is {value!r}. Give {wanted}.")
