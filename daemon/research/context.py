"""The research loop's settings and stored records, as its jobs share them."""

from contextlib import AbstractContextManager

from daemon.research.skills import SKILLS, skills_of
from forven_core.clock import DAY_SECONDS
from forven_core.config import AutonomyMode, HiveConfig
from forven_core.store import Store
from forven_core.store.crucibles import Crucibles
from forven_core.store.research import Confidence, Decisions, Entrants, Lesson, Lessons, Tasks
from forven_core.text import digest


class ResearchContext:
    def __init__(self, store: Store, config: HiveConfig) -> None:
        self.store, self.config, self.settings = store, config, config.research
        self.crucibles = Crucibles(store)
        self.tasks = Tasks(store)
        self.entrants = Entrants(store)
        self.decisions = Decisions(store)
        self.lessons = Lessons(store)

    def transaction(self) -> AbstractContextManager[None]:
        return self.store.database.transaction()

    def mode(self) -> AutonomyMode:
        return self.store.control.mode(self.config.initial_mode)

    def budget_left(self) -> int:
        return max(0, self.settings.pace.daily_budget - self.tasks.spent_today())

    def learn(self, crucible_id: str, lesson: Lesson, subject: str) -> None:
        self.lessons.learn(skills_of(self.crucibles.get(crucible_id).scope), lesson, subject)

    def confidences(self) -> dict[str, Confidence]:
        return self.lessons.confidences(SKILLS)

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
