"""Finds a member whose dates are a bar out from the rest. A `cross_` function would read the future through it."""

import numpy as np

from forven_core.evidence import Check
from forven_core.markets.bars import Floats
from forven_core.strategies.code import compares_members
from gauntlet.checks import undecided
from gauntlet.subject import Subject

_LIMIT = 0.35  # Among 640 shares, 329 coins and hourly perpetuals, none with a year of bars passes 0.16.
_ERRORS_FROM_LIMIT = 3.0
_FEWEST_BARS = 100


def misdated_members(subject: Subject) -> list[Check]:
    """A hold, if one member's return and the others' mean foretell each other's next bar, from its open."""
    markets = subject.history.markets
    if len(markets) < 2 or not (compares_members(subject.strategy.program) or subject.strategy.pushed):
        return []
    panel, bars = subject.history.tables.panel, [market.bars for market in markets]
    seen = panel.on_bars(
        _scaled(np.diff(np.log(each.close), prepend=np.log(each.close[:1]))) for each in bars
    )
    earned = panel.on_bars(_scaled(np.log(each.close / each.open)) for each in bars)
    all_seen, all_earned = seen.sum(axis=1), earned.sum(axis=1)
    found = []
    for member, rows in enumerate(panel.rows):
        rows = rows[(rows > 0) & (rows < len(panel) - 1)]
        if len(rows) < _FEWEST_BARS:
            continue
        pairs = {
            "early": (seen[rows, member], all_earned[rows + 1] - earned[rows + 1, member]),
            "late": (all_seen[rows - 1] - seen[rows - 1, member], earned[rows, member]),
        }
        for side, (x, y) in pairs.items():
            correlation = abs(float(x @ y)) / (float(np.sqrt((x @ x) * (y @ y))) or 1)
            if correlation > np.tanh(np.arctanh(_LIMIT) + _ERRORS_FROM_LIMIT / np.sqrt(len(rows))):
                found.append((correlation, markets[member].name, side))
    if not found:
        return []
    correlation, name, side = max(found)
    reason = (
        f"On hold for look-ahead: {name} moves a bar {'before' if side == 'early' else 'after'} the other members, "
        f"with a correlation of {correlation:.2f}, and the limit for a real lead is {_LIMIT}. Check whether it is "
        f"dated too {side}, as by a wrong time zone or bars stamped at their close. Then import the corrected file "
        "with --replace."
    )
    return [undecided("look_ahead", reason, correlation, _LIMIT)]


def _scaled(moves: Floats) -> Floats:
    """In deviations from their mean, cut at three so that a few wild days decide nothing."""
    return np.clip((moves - moves.mean()) / (moves.std() or 1), -3, 3) if len(moves) else moves
