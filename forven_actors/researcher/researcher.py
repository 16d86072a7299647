"""The research loop of one hive."""

from collections.abc import Callable

from daemon.models.configured import configured_model
from daemon.research.loop import ResearchLoop
from daemon.research.results import DaemonRun, JobRun
from daemon.research.schedule import Schedule
from forven_actors.operations.operation import Hive
from forven_actors.researcher.lab import HiveLab
from forven_actors.researcher.swarm_link import SwarmLink


class Researcher:
    """Uses the model that the environment names, if any. Ray starts when a search or the model first needs it.

    `desk` has the operator's actions. `heard` is told of each scheduled run that ends unlike the last.
    """

    def __init__(self, hive: Hive, heard: Callable[[JobRun], None] = lambda run: None) -> None:
        hive = hive.local
        model = configured_model(hive.store, hive.config.models)
        self._loop = ResearchLoop(hive.store, hive.config, HiveLab(hive), SwarmLink(hive), model)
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
