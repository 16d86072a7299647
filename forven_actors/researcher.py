"""The research loop of one hive."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from daemon.models.configured import configured_model
from daemon.research.lab import BusyError, Lab
from daemon.research.loop import ResearchLoop
from daemon.research.results import DaemonRun, JobRun
from daemon.research.schedule import Schedule
from daemon.research.swarm_link import SwarmLink
from forven_actors.campaigns.judging import run_gauntlet
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Hive
from forven_actors.operations.searches import Research
from forven_core.config import Scope
from forven_core.errors import ForvenError


class Researcher:
    """Uses the model that is configured, if any. Ray starts when a search or the model first needs it.

    `desk` has the operator's actions. `heard` is told of each scheduled run that ends unlike the last.
    """

    def __init__(self, hive: Hive, heard: Callable[[JobRun], None] = lambda run: None) -> None:
        self._hive, self._heard, self._turn = hive.local, heard, threading.RLock()
        self._build()

    def renew(self) -> None:
        """Takes up the settings and the model that are now saved, once the tasks in hand have ended."""
        with self._turn:
            was_running = self.running
            self.stop()
            self._build()
            if was_running:
                self.start()

    def _build(self) -> None:
        local = self._hive.under(None)
        store, config = local.store, local.config
        # Not the RunGauntlet operation, which would judge it at today's costs, and so as another strategy.
        judge = partial(run_gauntlet, config=config.gauntlet, store=store)
        lab = Lab(store, config, partial(_search, local), judge)
        swarm = SwarmLink(store, lambda: local.coordinator)
        self._loop = ResearchLoop(store, config, lab, swarm, configured_model(store, config.models))
        self._schedule = Schedule(self._loop, self._heard)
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
        with self._turn:
            self._schedule.stop()


def _search(hive: LocalHive, markets: Sequence[str], scope: Scope, seed: int) -> str | None:
    try:
        hive.connect()
    except ForvenError as error:
        raise BusyError(str(error)) from error
    return hive.run(Research(markets=markets, seed=seed, scope=scope, look=False, report=False)).finalist
