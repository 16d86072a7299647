"""All that the research loop keeps in the store."""

from contextlib import AbstractContextManager

from daemon.research.crucibles import Crucibles, digest
from daemon.research.decisions import Decisions
from daemon.research.entrants import Entrants
from daemon.research.skills import Lesson, Skills, skills_of
from daemon.research.tasks import Tasks
from forven_core.clock import DAY_SECONDS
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

    def hold_stamp(self) -> str:
        """A hold is tried again when this changes: with an import, and each day, but not with each bar of a feed."""
        markets = [
            (
                each.name,
                each.first.timestamp,
                each.last_time // DAY_SECONDS,
                each.sealed_from // DAY_SECONDS,
                round(each.funding_coverage or 0, 2),
            )
            for each in self.store.markets.list()
        ]
        series = [
            (each.name, each.first_time, each.last_time // DAY_SECONDS) for each in self.store.series.list()
        ]
        return digest(markets, series, self.store.clock.now() // DAY_SECONDS)
