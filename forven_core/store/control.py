"""What a person sets and every process obeys: the autonomy mode, the halt, and small settings."""

import json
import sys
from typing import Any

from forven_core.clock import Clock
from forven_core.config import AutonomyMode
from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.store.database import Database
from forven_core.store.events import Events
from forven_core.store.market_info import Time
from forven_core.store.rows import document, storable

# Callers' keys are kept apart, so that `set` can neither lift the halt nor change the mode.
_SETTING = "setting:"


class Halt(Model):
    reason: str
    source: str
    at: Time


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
        """Latches until `resume`. A halt in force keeps its first cause."""
        with self._database.transaction():
            if standing := self.halted():
                return standing
            halt = Halt(reason=storable(reason), source=storable(source), at=int(self._clock.now()))
            self._write("halt", halt.model_dump())
            self._events.add("halt", f"Halted by {source}: {reason}", data={"source": halt.source})
            return halt

    def halted(self) -> Halt | None:
        fields = self._read("halt")
        return None if fields is None else Halt(**fields)

    def resume(self) -> Halt | None:
        """Returns the halt that it lifted, if there was one."""
        with self._database.transaction():
            if halt := self.halted():
                self._write("halt", None)
                self._events.add("resume", f"Resumed after the halt by {halt.source}: {halt.reason}")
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
        self._database.write("INSERT OR REPLACE INTO control VALUES (?, ?)", key, document(repr(key), value))
