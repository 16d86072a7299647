"""The research loop of one hive."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from daemon.models.endpoint import configured_endpoint
from daemon.research.loop import ResearchLoop
from daemon.research.results import DaemonRun, JobRun
from daemon.research.schedule import Schedule
from forven_actors.controller import HiveController
from forven_actors.researcher.lab import HiveLab
from forven_actors.researcher.swarm_link import SwarmLink

if TYPE_CHECKING:
    from daemon.models.language_model import LanguageModel


class Researcher:
    """Uses the model that the environment names, if any. Ray starts when a search or the model first needs it.

    `desk` has the operator's actions. `heard` is told of each scheduled run that ends unlike the last.
    """

    def __init__(self, hive: HiveController, heard: Callable[[JobRun], None] = lambda run: None) -> None:
        self._loop = ResearchLoop(hive.store, hive.config, HiveLab(hive), SwarmLink(hive), _model(hive))
        self._schedule = Schedule(self._loop, heard)
        self.desk = self._loop.desk

    def run(self, cycles: int = 1, progress: Callable[[int], None] = lambda done: None) -> DaemonRun:
        """A cycle runs every job once, without waiting."""
        return self._loop.run(cycles, progress)

    def run_job(self, job: str) -> JobRun:
        return self._loop.run_job(job)

    @property
    def running(self) -> bool:
        return self._schedule.running

    def start(self) -> None:
        """Runs the jobs on their schedule, in background threads. Call `stop` before closing the hive."""
        self._schedule.start()

    def stop(self) -> None:
        """Waits for the tasks in hand. The rest stay queued."""
        self._schedule.stop()


def _model(hive: HiveController) -> "LanguageModel | None":
    if (endpoint := configured_endpoint()) is None:
        return None
    from daemon.models.language_model import LanguageModel

    return LanguageModel(endpoint, hive.store, hive.config.models)
