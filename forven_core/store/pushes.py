"""The weights that outside models push. Triggers keep them append-only, and in the order of their stamps."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from forven_core.clock import DAY_SECONDS, Clock
from forven_core.errors import DataError, NotFoundError, did_you_mean
from forven_core.store.database import Database
from forven_core.store.rows import storable

if TYPE_CHECKING:
    from forven_core.markets.bars import Series

_ROUNDING = 1 + 1e-9
_EVERY_WEEKDAY, _EVERY_DAY = 256, 330  # days a year, at the least


class OutsideModel(NamedTuple):
    """All of it is fixed at registration."""

    name: str
    strategy_id: str  # of the rule that holds its weights
    members: list[str]
    max_leverage: float


class Push(NamedTuple):
    stamp: int
    weights: dict[str, float]  # those that are not 0


class Pushes:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    def register(self, model: OutsideModel) -> None:
        """Asking again on the same terms does nothing."""
        with self._database.transaction():
            if model.name not in self.names():
                self._database.insert(
                    "outside_models", **model._asdict() | {"members": json.dumps(model.members)}
                )
            elif self.model(model.name).strategy_id != model.strategy_id:
                raise DataError(
                    f"{model.name} is registered on other terms, which never change. Use another name."
                )

    def names(self) -> list[str]:
        return [name for (name,) in self._database.rows("SELECT name FROM outside_models ORDER BY name")]

    def model(self, name: str) -> OutsideModel:
        sql = "SELECT strategy_id, members, max_leverage FROM outside_models WHERE name = ?"
        if (row := self._database.row(sql, storable(name))) is None:
            hint = did_you_mean(name[:100], self.names()) or " See `forven weights register`."
            raise NotFoundError(f"No model {name[:100]!r} is registered to push weights.{hint}")
        return OutsideModel(name, row[0], json.loads(row[1]), row[2])

    def add(self, name: str, weights: Mapping[str, float]) -> Push:
        """The whole portfolio: a member that is left out is at 0.

        Its stamp is after the clock, and after all that the workspace has seen, so setting a clock back gains nothing.
        """
        import numpy as np

        model = self.model(name)
        given = dict(zip(members_named(list(weights), model.members), weights.values(), strict=True))
        row = np.array([given.get(member, 0.0) for member in model.members], "<f8")
        if not (gross := float(np.abs(row).sum())) <= model.max_leverage * _ROUNDING:
            raise DataError(
                f"These weights add up to {gross:.6g} times equity, longs and shorts together, and {name} is "
                f"registered with a cap of {model.max_leverage:g}. Nothing was recorded. Push smaller ones."
            )
        with self._database.transaction():
            seen = self._database.rows(
                """SELECT (SELECT max(stamp) FROM pushes WHERE model = ?1), (SELECT max(at) FROM events),
                    max(last_time), max((SELECT max(timestamp) FROM recent_bars WHERE market = name))
                FROM markets WHERE name IN (SELECT value FROM json_each(?2))""",
                *(name, json.dumps(model.members)),
            )[0]
            stamp = math.floor(max([self._clock.now(), *filter(None, seen)])) + 1
            if (to_midnight := -stamp % DAY_SECONDS) < self._early_open_seconds(model):
                stamp += to_midnight + 1
            self._database.insert("pushes", model=name, stamp=stamp, weights=row.tobytes())
        return Push(stamp, {member: weight for member, weight in given.items() if weight})

    def _early_open_seconds(self, model: OutsideModel) -> int:
        """How long before 00:00 UTC on its date a daily bar may open. A push from then on could know its start.

        Currencies open from 21:00, and futures and Sydney from 22:00. A market that never shuts has UTC days.
        """
        hours = self._database.value(
            """SELECT max(2 + (days_per_year >= ?)) FROM markets WHERE name IN (SELECT value FROM json_each(?))
                AND bar_seconds >= ? AND days_per_year < ? AND NOT closes_only""",
            *(_EVERY_WEEKDAY, json.dumps(model.members), DAY_SECONDS, _EVERY_DAY),
        )
        return 3600 * int(hours or 0)

    def series(self, name: str) -> Series:
        import numpy as np

        from forven_core.markets.pushes import as_series

        members = self.model(name).members
        rows = self._database.rows("SELECT stamp, weights FROM pushes WHERE model = ? ORDER BY stamp", name)
        weights = np.frombuffer(b"".join(row[1] for row in rows), "<f8")
        return as_series(members, np.array([row[0] for row in rows], np.int64), weights)

    def last_stamp(self, name: str) -> int | None:
        stamp: int | None = self._database.value("SELECT max(stamp) FROM pushes WHERE model = ?", name)
        return stamp


def members_named(symbols: Sequence[str], members: Sequence[str]) -> list[str]:
    """The member that each symbol means: by its whole name, or by what follows its universe's, in any case."""
    meanings: dict[str, list[str]] = {}
    for member in members:
        short = member.partition("/")[2] or member
        for spelling in {short, short.casefold(), member.casefold()}:
            meanings.setdefault(spelling, []).append(member)
    meanings |= {member: [member] for member in members}
    found: dict[str, str] = {}
    for symbol in symbols:
        if not (meant := meanings.get(symbol) or meanings.get(symbol.casefold())):
            hint = did_you_mean(symbol[:100], members) or f" Name them as in {members[0]!r}."
            raise DataError(f"There is a weight for {symbol[:100]!r}, which is none of the markets.{hint}")
        if len(meant) > 1:
            raise DataError(f"{symbol!r} could be {' or '.join(meant[:3])}. Give its whole name.")
        if meant[0] in found:
            raise DataError(
                f"{found[meant[0]]!r} and {symbol!r} both give the weight of {meant[0]}. Keep one."
            )
        found[meant[0]] = symbol
    return list(found)
