"""All that the research loop keeps in the store."""

from contextlib import AbstractContextManager

from daemon.research.crucibles import Crucibles, digest
from daemon.research.decisions import Decisions
from daemon.research.entrants import Entrants
from daemon.research.skills import Lesson, Skills, skills_of
from daemon.research.tasks import DAY_SECONDS, Tasks
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.store import Store


class Notebook:
    def __init__(self, store: Store, config: HiveConfig) -> None:
        self.store, self.config, self.settings = store, config, config.research
        self.crucibles = Crucibles(store)
        self.tasks = Tasks(store)
        self.entrants = Entrants(store)
        self.decisions = Decisions(store)
        self.skills = Skills(store)

    def transaction(self) -> AbstractContextManager[None]:
        return self.store.database.transaction()

    def mode(self) -> AutonomyMode:
        return self.store.control.mode(self.config.initial_mode)

    def budget_left(self) -> int:
        return max(0, self.settings.pace.daily_budget - self.tasks.spent_today())

    def learn(self, crucible_id: str, lesson: Lesson, subject: str) -> None:
        self.skills.learn(skills_of(self.crucibles.get(crucible_id).scope), lesson, subject)

    def data_stamp(self) -> str:
        """Changes when any market or series does, or a seal moves."""
        markets = [
            (each.name, each.rows, each.funding_events, each.sealed_from)
            for each in self.store.markets.list()
        ]
        return digest(markets, [each.model_dump_json() for each in self.store.series.list()])

    def hold_stamp(self) -> str:
        """A hold is tried again when this changes: with the data, and each day."""
        return f"{self.data_stamp()} {self.store.clock.now() // DAY_SECONDS:.0f}"
