"""The strategies that crucibles have put forward. Of sealed bars, these records hold only the verdict."""

from enum import StrEnum

from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.market_info import Time
from forven_core.store.rows import storable

_COLUMNS = "SELECT strategy_id, crucible_id, state, note, created_at FROM entrants"


class State(StrEnum):
    NEW = "new"  # for the checks on open bars
    HELD = "held"  # for data
    WAITING = "waiting"  # for a look
    FELL = "fell"
    TUNED = "tuned"  # a version with better parameters took its place
    PASSED_OVER = "passed_over"
    CERTIFIED = "certified"
    REJECTED = "rejected"
    INCONCLUSIVE = "inconclusive"


class Entrant(Model):
    strategy_id: str
    crucible_id: str
    state: State
    note: str
    created_at: Time


class Entrants:
    def __init__(self, store: Store) -> None:
        self._database, self._clock = store.database, store.clock

    def add(self, strategy_id: str, crucible_id: str, state: State) -> bool:
        """Whether it is new. A strategy stays with the crucible that first put it forward."""
        sql = "INSERT INTO entrants VALUES (?, ?, ?, '', '', ?) ON CONFLICT DO NOTHING RETURNING 1"
        with self._database.transaction():
            return bool(self._database.value(sql, strategy_id, crucible_id, state, int(self._clock.now())))

    def move(self, strategy_id: str, state: State, note: str = "", stamp: str = "") -> None:
        """`stamp` is the state of the data that a hold was made on."""
        sql = "UPDATE entrants SET state = ?, note = ?, stamp = ? WHERE strategy_id = ?"
        self._database.write(sql, state, storable(note), stamp, strategy_id)

    def get(self, strategy_id: str) -> Entrant | None:
        return next(iter(self._where("strategy_id = ?", strategy_id)), None)

    def having(self, state: State) -> list[Entrant]:
        return self._where("state = ?", state)

    def held_before(self, stamp: str) -> list[Entrant]:
        return self._where("state = ? AND stamp != ?", State.HELD, stamp)

    def of(self, crucible_id: str) -> list[Entrant]:
        return self._where("crucible_id = ?", crucible_id)

    def _where(self, condition: str, *parameters: str) -> list[Entrant]:
        rows = self._database.rows(f"{_COLUMNS} WHERE {condition} ORDER BY rowid", *parameters)
        return [Entrant(**dict(row)) for row in rows]
