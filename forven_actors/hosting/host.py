"""A long-lived hive: its daemons, its jobs, and the calls that others may make on it."""

import inspect
import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Self

from daemon.floor.loops import one_line
from daemon.floor.status import status
from forven_actors.controller import HiveController
from forven_actors.hosting.jobs import Jobs
from forven_actors.hosting.live import picture
from forven_actors.hosting.records import Health, Job, Live
from forven_actors.hosting.settings import Given, chosen, overlaid
from forven_actors.operations.measurements import CalibrationPlan
from forven_core.config import HiveConfig, Scope
from forven_core.config_file import validated
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.store import Stage, Store

if TYPE_CHECKING:
    from evolution.search import Search
    from forven_actors.researcher import Researcher

TICK_SECONDS = 15
LIVE_SECONDS = 2
SEARCHES = ("evolve", "dream", "research", "audit", "calibrate", "cycles")
KINDS = (*SEARCHES, "gauntlet", "replay", "fetch", "scheduled")
DAEMONS = ("researcher", "floor", "coordinator")
_PARTS = ("coordinator", "pheromone", "knowledge", "researcher", "researcher.desk")
_STORE_READS = (
    "store.markets.names", "store.markets.info", "store.strategies.get", "store.looks.count", "store.events.list",
)  # fmt: skip

_log = logging.getLogger(__name__)


class _OwnHive(HiveController):
    """Unlike its base, it never attaches to another."""

    def take_over(self, watch: Callable[["Search"], None]) -> None:
        """Takes the workspace. `watch` sees every search after each epoch."""
        self._watch = watch
        self._runtime.own()

    @property
    def searching(self) -> bool:
        return self._searching.locked()

    def under(self, config: HiveConfig) -> Self:
        return self._under(config)


class Host:
    """Every method may be called from any thread. Without `daemons`, Ray starts only when a call needs it."""

    def __init__(self, config: HiveConfig | None = None, daemons: bool = True) -> None:
        self.hive = _OwnHive(config, lambda *news: self._jobs.report(*news))
        self.config, self.store = self.hive.config, self.hive.store
        self._glance = Store(self.store.home)  # so that health never waits for a search to save
        self._jobs = Jobs(self.store)
        self._started_at = int(self.store.clock.now())
        self._alive: dict[str, Callable[[], bool]] = {}
        self._researcher: Researcher | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._faults: dict[str, str] = {}
        self._latest: tuple[float, Live] | None = None
        with ExitStack() as teardown:
            teardown.callback(self.hive.close)
            teardown.callback(self._glance.close)
            self.hive.take_over(self._watch)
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

    @property
    def researcher(self) -> "Researcher":
        with self._lock:
            if self._researcher is None:
                from forven_actors.researcher import Researcher

                self._researcher = Researcher(self.hive)
            return self._researcher

    def call(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        """A public method of the hive, or of a part of it, as in "coordinator.tick" or "researcher.desk.add"."""
        part, _, last = name.rpartition(".")
        public = not last.startswith("_") and last not in ("close", "start", "stop")
        known = part in _PARTS if part else inspect.isfunction(getattr(HiveController, name, None))
        method = None
        if (public and known) or name in _STORE_READS:
            root = self if part.startswith("researcher") else self.hive
            method = getattr(reduce(getattr, filter(None, part.split(".")), root), last, None)
        if not callable(method):
            raise NotFoundError(f"A hive has no call {name[:100]!r}. See docs/deployment.md.")
        return method(*arguments, **options)

    def start_job(self, kind: str, /, settings: Given = None, **arguments: Any) -> Job:
        """`arguments` are those of the hive's method of that name, or for a fetch those of `fetch_market`.

        `settings`, such as {"costs": {"fee_bps": 1}}, replace the hive's for this job alone.
        """
        if kind not in KINDS:
            hint = did_you_mean(kind[:100], KINDS) or f" Choose from {', '.join(KINDS)}."
            raise NotFoundError(f"There is no kind of job {kind[:100]!r}.{hint}")
        settings = chosen(settings)
        if settings and kind in ("cycles", "scheduled", "fetch"):
            raise ForvenError(f"A {kind} job takes no settings. Leave them out.")
        for name, model in (("scope", Scope), ("plan", CalibrationPlan)):
            if isinstance(arguments.get(name), dict):
                arguments[name] = validated(model, arguments[name], f"In the {name}")
        work = self._work(kind, overlaid(self.config, settings))
        try:
            inspect.signature(work).bind(**arguments)
        except TypeError as error:
            raise ForvenError(f"A {kind} job cannot start: {error}.") from None
        # A proxy's address may hold a password.
        shown = {name: value for name, value in arguments.items() if name != "base_url"}
        if settings:
            shown["settings"] = settings
        return self._jobs.start(kind, shown, partial(work, **arguments), kind in SEARCHES)

    def job(self, id: str) -> Job:
        return self._jobs.get(id)

    def jobs(self, limit: int = 100, offset: int = 0) -> list[Job]:
        """Newest first, without their results or live state."""
        return self._jobs.page(limit, offset)

    def job_count(self) -> int:
        return self._jobs.count()

    def cancel_job(self, id: str) -> Job:
        """A search stops at the end of its epoch and saves its progress; the same request resumes it."""
        return self._jobs.cancel(id)

    def outcome(self, id: str) -> Any:
        """An ended job's result as the hive's own method gives it, or else its error, raised."""
        return self._jobs.outcome(id)

    def live(self) -> Live | None:
        """The search under way, be it a job's or the research daemon's."""
        return self._latest[1] if self._latest and self.hive.searching else None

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

    def _work(self, kind: str, config: HiveConfig) -> Callable[..., Any]:
        if kind == "fetch":
            from forven_core.exchanges.fetch import fetch_market

            return partial(fetch_market, self.store, progress=self._jobs.report)
        if kind == "scheduled":
            return lambda job: self.researcher.run_job(job)
        if kind == "cycles":
            return lambda cycles=1: self.researcher.run(
                cycles, lambda done: self._jobs.report("Cycles", done, cycles, "")
            )
        work: Callable[..., Any] = getattr(self.hive.under(config), kind)
        return work

    def _watch(self, search: "Search") -> None:
        run = search.progress.run
        last = run is not None and search.progress.done == run.generations
        if last or not self._latest or time.monotonic() - self._latest[0] > LIVE_SECONDS:
            live = picture(search)
            self._latest = (time.monotonic(), live)
            self._jobs.show(live)

    def _start_daemons(self, teardown: ExitStack) -> None:
        from forven_actors.floor import Floor

        self.hive.connect()
        researcher, floor = self.researcher, Floor(self.hive)
        for daemon in (floor, researcher):
            daemon.start()
            teardown.callback(daemon.stop)
        ticker = threading.Thread(target=self._keep_ticking, name="ticker", daemon=True)
        ticker.start()
        teardown.callback(ticker.join)
        self._alive = {
            "researcher": lambda: researcher.running,
            "floor": lambda: floor.running,
            "coordinator": ticker.is_alive,
        }

    def _keep_ticking(self) -> None:
        while not self._closing.is_set():
            try:
                # It is a tick that gives an approved strategy its agent.
                if self.hive.agents(retired=True) or self.store.strategies.count(Stage.PAPER):
                    self.hive.coordinator.tick()
                self._faults.pop("coordinator", None)
            except Exception as error:
                if self._faults.get("coordinator") != one_line(error):
                    _log.exception("The coordinator's tick failed")
                self._faults["coordinator"] = one_line(error)
            self._closing.wait(TICK_SECONDS)
