"""A long-lived hive: its daemons, its jobs, and the calls that others may make on it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from daemon.floor.loops import one_line
from daemon.floor.status import status
from evolution.archive import AXES, CELLS, labels
from evolution.progress import Found
from forven_actors.hosting.jobs import Jobs
from forven_actors.hosting.records import Health, IslandState, Job, Live, LiveRule
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Operation, Priced
from forven_actors.operations.results import ArchiveCell
from forven_actors.operations.settings import Given, chosen, merged
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import Stage, Store
from forven_core.store.roster import Roster

if TYPE_CHECKING:
    from evolution.search import Search


TICK_SECONDS = 15
LIVE_SECONDS = 2
DAEMONS = ("researcher", "floor", "coordinator")

T = TypeVar("T")

_log = logging.getLogger(__name__)


class Host:
    """Every method may be called from any thread. Without `daemons`, Ray starts only when a call needs it."""

    def __init__(self, config: HiveConfig | None = None, daemons: bool = True) -> None:
        self.hive = LocalHive(
            config or HiveConfig(), lambda *news: self._jobs.report(*news), watch=self._watch
        )
        self.config, self.store = self.hive.config, self.hive.store
        self._glance = Store(self.store.home)  # so that health never waits for a search to save
        self._jobs = Jobs(self.store)
        self._started_at = int(self.store.clock.now())
        self._alive: dict[str, Callable[[], bool]] = {}
        self._closing = threading.Event()
        self._faults: dict[str, str] = {}
        self._latest: tuple[float, Live] | None = None
        with ExitStack() as teardown:
            teardown.callback(self.hive.close)
            teardown.callback(self._glance.close)
            self.hive.own()
            teardown.callback(self._jobs.join)
            if daemons:
                self._start_daemons(teardown)
            self._teardown = teardown.pop_all()

    def close(self) -> None:
        """Searches save their progress, and their jobs are listed as interrupted."""
        self._closing.set()
        self._jobs.interrupt()
        self._teardown.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[[LocalHive], T]) -> T:
        return function(self.hive)

    def start_job(self, request: Operation, settings: Given = None) -> Job:
        """`settings`, such as {"costs": {"fee_bps": 1}}, replace the hive's for this job alone."""
        kind, settings = request.operation_name(), merged(chosen(settings), request.settings())
        if settings and not isinstance(request, Priced):
            raise ForvenError(f"A {kind} job takes no settings. Leave them out.")
        shown = request.model_dump(exclude=set(request.setting_fields))
        shown |= {"settings": settings} if settings else {}
        work = partial(request.run, self.hive.under(settings))
        return self._jobs.start(kind, shown, work, request.lane is Lane.SEARCH)

    def job(self, id: str) -> Job:
        return self._jobs.get(id)

    def jobs(self, limit: int = 100, offset: int = 0) -> list[Job]:
        """Newest first, without their results or live state."""
        return self._jobs.page(limit, offset)

    def job_count(self) -> int:
        return self._jobs.count()

    def cancel_job(self, id: str) -> Job:
        """A search stops and saves its progress; the same request resumes it."""
        return self._jobs.cancel(id)

    def outcome(self, id: str) -> Any:
        """An ended job's result as the hive's own method gives it, or else its error, raised."""
        return self._jobs.outcome(id)

    def live(self) -> Live | None:
        """The search under way, be it a job's or the research daemon's."""
        return self._latest[1] if self._latest and self.hive.searching.locked() else None

    def health(self) -> Health:
        faults, floor = dict(self._faults), status(self._glance, self.config)
        if floor.health in ("degraded", "frozen", "dead"):
            faults["floor"] = floor.problems[0]
        return Health(
            status="degraded" if faults else "ok",
            started_at=self._started_at,
            mode=floor.mode,
            halted=floor.halted,
            daemons={name: name in self._alive and self._alive[name]() for name in DAEMONS},
            faults=faults,
            jobs=self._jobs.open(),
        )

    def _watch(self, search: "Search") -> None:
        run = search.progress.run
        last = run is not None and search.progress.done == run.generations
        if last or not self._latest or time.monotonic() - self._latest[0] > LIVE_SECONDS:
            live = _picture(search)
            self._latest = (time.monotonic(), live)
            self._jobs.show(live)

    def _start_daemons(self, teardown: ExitStack) -> None:
        from forven_actors.hosting.floor import running_floor
        from forven_actors.researcher import Researcher

        self.hive.connect()
        researcher = self.hive.shared(Researcher)
        teardown.enter_context(running_floor(self.hive))
        researcher.start()
        teardown.callback(researcher.stop)
        ticker = threading.Thread(target=self._keep_ticking, name="ticker", daemon=True)
        ticker.start()
        teardown.callback(ticker.join)
        self._alive = {
            "researcher": lambda: researcher.running,
            "floor": lambda: not self._closing.is_set(),
            "coordinator": ticker.is_alive,
        }

    def _keep_ticking(self) -> None:
        while not self._closing.is_set():
            try:
                # It is a tick that gives an approved strategy its agent.
                if Roster(self.store).agents(retired=True) or self.store.strategies.count(Stage.PAPER):
                    self.hive.coordinator.tick()
                self._faults.pop("coordinator", None)
            except Exception as error:
                if self._faults.get("coordinator") != one_line(error):
                    _log.exception("The coordinator's tick failed")
                self._faults["coordinator"] = one_line(error)
            self._closing.wait(TICK_SECONDS)


def _picture(search: "Search") -> Live:
    """It only scores genomes again, so watching a search does not change what it finds."""
    progress = search.progress
    islands = enumerate(zip(progress.populations, search.leaders(), strict=True), start=1)
    return Live(
        markets=search.problem.names,
        generation=progress.done,
        evaluated=progress.evaluated,
        genomes_per_second=progress.evaluated / progress.seconds,
        islands=[
            IslandState(name=f"Island-{number}", population=len(genomes), best=best and _rule(best))
            for number, (genomes, best) in islands
        ],
        front=sorted(map(_rule, search.findings().front), key=lambda each: -each.skill_sharpe),
        archive=[
            ArchiveCell(**labels(each.cell), skill_sharpe=each.skill_sharpe) for each in progress.elites
        ],
        archive_axes={name: list(axis.labels) for name, axis in AXES.items()},
        archive_coverage=len(progress.elites) / CELLS,
    )


def _rule(found: Found) -> LiveRule:
    figures = {
        name: found.score[name].item() for name in LiveRule.model_fields.keys() - {"source", "complexity"}
    }
    return LiveRule(source=found.source, complexity=found.bits, **figures)
