"""What a person sets and every process obeys: the autonomy mode, the halt, and small settings."""

import json
import math
import sys
from typing import Any

from pydantic import Field

from forven_core.clock import Clock, iso
from forven_core.config import AutonomyMode
from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.store.database import Database
from forven_core.store.events import Events
from forven_core.store.market_info import Time
from forven_core.store.rows import document, storable

# Callers' keys are kept apart, so that `set` can neither lift the halt nor change the mode.
_SETTING = "setting:"
_MOST_LATER_CAUSES = 20  # the activity log keeps all of them


class HaltCause(Model):
    reason: str
    source: str
    at: Time


class Halt(HaltCause):
    """Its own fields are those of its first cause."""

    id: int = Field(0, description="Changes whenever trading is halted again. Resuming takes it.")
    later: list[HaltCause] = Field(default_factory=list, description="Halts that came while it was in force.")

    @property
    def causes(self) -> list[HaltCause]:
        return [self, *self.later]

    @property
    def summary(self) -> str:
        return " ".join(f"Halted by {each.source} at {iso(each.at)}: {each.reason}" for each in self.causes)

    @property
    def resume_command(self) -> str:
        return f"forven resume --confirm --halt {self.id}"


def parse_mode(name: str) -> AutonomyMode:
    try:
        return AutonomyMode(name)
    except ValueError:
        raise ForvenError(
            f"There is no mode {name[:100]!r}. Choose observe (or manual), semi or auto."
        ) from None


class Control:
    def __init__(self, database: Database, events: Events, clock: Clock) -> None:
        self._database = database
        self._events = events
        self._clock = clock

    def mode(self, default: AutonomyMode = AutonomyMode.Observe) -> AutonomyMode:
        """`default` holds until a mode has been set."""
        return AutonomyMode(self._read("mode", default))

    def set_mode(self, mode: str) -> AutonomyMode:
        chosen = parse_mode(mode)
        with self._database.transaction():
            if self._read("mode") != chosen:
                self._write("mode", chosen)
                self._events.add("mode", f"The mode is now {chosen}.", data={"mode": chosen})
        return chosen

    def halt(self, reason: str, source: str) -> Halt:
        """Latches until `resume`. A halt in force takes a new id, and lists this cause unless it does already."""
        cause = HaltCause(reason=storable(reason), source=storable(source), at=int(self._clock.now()))
        with self._database.transaction():
            self._events.add("halt", f"Halted by {source}: {reason}", data={"source": cause.source})
            halt = self.halted() or Halt(**dict(cause))
            known = any((each.source, each.reason) == (cause.source, cause.reason) for each in halt.causes)
            later = halt.later if known else [*halt.later, cause][-_MOST_LATER_CAUSES:]
            halt = halt.model_copy(update={"id": self._events.last_id(), "later": later})
            self._write("halt", halt.model_dump())
            return halt

    def halted(self) -> Halt | None:
        fields = self._read("halt")
        return None if fields is None else Halt(**fields)

    def resume(self) -> Halt | None:
        """The writing half of `halting.resume`, which first checks what the person saw. Gives the halt it lifted."""
        with self._database.transaction():
            if halt := self.halted():
                self._write("halt", None)
                self._events.add("resume", f"Trading resumed. {halt.summary}")
            return halt

    def get(self, key: str, default: Any = None) -> Any:
        return self._read(_SETTING + key, default)

    def set(self, key: str, value: object) -> None:
        self._write(_SETTING + key, value)

    def take(self, prefix: str) -> list[Any]:
        """Removes the settings whose keys start with `prefix`, and gives their values in the order of the keys."""
        first = _SETTING + prefix
        with self._database.transaction():
            sql = "DELETE FROM control WHERE key >= ? AND key < ? RETURNING key, value"
            rows = self._database.rows(sql, first, first + chr(sys.maxunicode))
        return [json.loads(value) for _, value in sorted(map(tuple, rows))]

    def _read(self, key: str, default: Any = None) -> Any:
        stored = self._database.value("SELECT value FROM control WHERE key = ?", key)
        return default if stored is None else json.loads(stored)

    def _write(self, key: str, value: object) -> None:
        """Of any size: it is the hive's own state, and refusing it would stop a tick."""
        encoded = document(repr(key), value, most_bytes=math.inf)
        self._database.write("INSERT OR REPLACE INTO control VALUES (?, ?)", key, encoded)
