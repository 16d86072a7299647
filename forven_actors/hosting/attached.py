"""What `HiveController()` gives when a hosted hive is already running: the same calls, done there."""

import inspect
import re
import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from forven_actors.cluster.ownership import published
from forven_actors.controller import HiveController, read_market
from forven_actors.hosting.records import JobState
from forven_actors.hosting.remote import RemoteHost
from forven_actors.hosting.settings import overlaid, require_same
from forven_actors.operations.backtesting import read_bars, resolve
from forven_core.config import HiveConfig
from forven_core.display import Reporter, silent
from forven_core.errors import ForvenError
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.strategies.archetypes import NAMES

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

POLL_SECONDS = 0.1
_JOBS = ("evolve", "dream", "research", "gauntlet", "audit", "calibrate", "replay")
_PARTS = ("coordinator", "pheromone", "knowledge", "researcher")
_WHATEVER_THE_SETTINGS = (
    "add_market", "markets", "strategies", "backtest", "export", "agents", "trades", "pheromone", "knowledge", "store",
    "archive", "revoke", "set_ceiling",
)  # fmt: skip
_NOT_THE_SWARMS = {"evolution", "gauntlet", "models", "deepdive", "research"}


class _Part:
    """Turns `hive.coordinator.tick()` into a call of "coordinator.tick"."""

    def __init__(self, call: Callable[..., Any], name: str) -> None:
        self._call, self._name = call, name

    def __getattr__(self, name: str) -> "_Part":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Part(self._call, f"{self._name}.{name}")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(self._name, *arguments, **options)


class AttachedHive:
    """Searches and replays run under the caller's settings, and the hive's for whatever it left unset.

    Agents and the research loop are shared, so a call on them is refused if the caller's settings differ.
    Files are read here, never by the hive.
    """

    def __init__(self, host: RemoteHost, config: HiveConfig | None, progress: Reporter | None) -> None:
        self._host, self._given, self._progress = host, config, progress or silent
        self._finalizer = weakref.finalize(self, host.close)
        self._finalizer.atexit = False
        self.config = overlaid(host.config, config)

    def close(self) -> None:
        """The hive keeps running."""
        if isinstance(store := vars(self).get("store"), Store):
            store.close()
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name in _JOBS:
            return partial(self._method_as_job, name)
        if name in _PARTS or (
            not name.startswith("_") and inspect.isfunction(getattr(HiveController, name, None))
        ):
            return _Part(self._call, name)
        if name in ("swarm", "_runtime"):
            raise ForvenError(
                f"A hosted hive already runs the agents and both daemons of {self.config.home}. "
                "Stop it to run them here."
            )
        raise AttributeError(f"A hive that is attached to another has no {name!r}.")

    @property
    def host(self) -> RemoteHost:
        """For its health and its jobs."""
        if not self._finalizer.alive:
            raise ForvenError("This hive is closed. Make a new HiveController.")
        return self._host

    @cached_property
    def store(self) -> Any:
        """Away from the workspace, it offers only a few reads."""
        return Store(self.config.home) if self._beside_workspace() else _Part(self._call, "store")

    def add_market(self, name: str, source: Any, *, replace: bool = False, **reading: Any) -> Any:
        return self._call(
            "add_market",
            name,
            read_market(name, source, **reading),
            jumps=reading.get("jumps"),
            replace=replace,
        )

    def backtest(
        self, strategy: str | Path, market: str | None = None, *, data: Any = None, **options: Any
    ) -> Any:
        if "costs" in self.config.model_fields_set:
            options["costs"] = options.get("costs") or self.config.costs
        reading = {
            name: options.pop(name) for name in options.keys() - {"costs", "unseal"} if data is not None
        }
        bars = None if data is None else read_bars(data, **reading)
        return self._call("backtest", _portable(strategy), market, data=bars, **options)

    def spawn_agent(
        self,
        strategy: str | Path,
        markets: Sequence[str] | None = None,
        capital: float | None = None,
        *,
        confirmation: str | None = None,
    ) -> AgentInfo:
        agent: AgentInfo = self._call(
            "spawn_agent", _portable(strategy), markets, capital, confirmation=confirmation
        )
        if agent.notice:
            warnings.warn(agent.notice, stacklevel=2)
        return agent

    def tools(self, agent_id: str) -> list["BaseTool"]:
        from swarm.tools import langchain_tools

        self._call("trades", agent_id)  # refuses an unknown agent
        return langchain_tools(lambda name, arguments: self._call("use_tool", agent_id, name, **arguments))

    def imprint(self, fills: Any, market: str, **options: Any) -> Any:
        if isinstance(fills, str | Path):
            if not self._beside_workspace():
                raise ForvenError(
                    f"The hive cannot read {fills} from where it runs. Give the fills as a frame."
                )
            fills = Path(fills).absolute()
        return self._call("imprint", fills, market, **options)

    def research_loop(self, kind: Literal["cycles", "scheduled"], **arguments: Any) -> Any:
        """Runs some `cycles` of the hive's research loop, or one scheduled `job`, so that Ctrl-C stops it."""
        self._require_its_settings()
        return self._job(kind, **arguments)

    def _require_its_settings(self, ignoring: set[str] | None = None) -> None:
        advice = "Leave that setting out, or restart the hive with it."
        require_same(self.host.config, self.config, advice, ignoring or set())

    def _beside_workspace(self) -> bool:
        home = self.config.home
        try:
            return home is not None and published(home) is not None
        except ForvenError:
            return False

    def _call(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        part = name.partition(".")[0]
        if part not in _WHATEVER_THE_SETTINGS:
            self._require_its_settings(None if part == "researcher" else _NOT_THE_SWARMS)
        return self.host.call(name, *arguments, **options)

    def _method_as_job(self, kind: str, /, *arguments: Any, **options: Any) -> Any:
        signature = inspect.signature(getattr(HiveController, kind))
        signature.bind(self, *arguments, **options)
        named = dict(zip(list(signature.parameters)[1:], arguments, strict=False)) | options
        if "strategy" in named:
            named["strategy"] = _portable(named["strategy"])
        if "founders" in named:
            founders = map(dict, named["founders"])
            named["founders"] = [
                each | {"strategy": _portable(each.get("strategy", ""))} for each in founders
            ]
        return self._job(kind, settings=self._given, **named)

    def _job(self, kind: str, **arguments: Any) -> Any:
        job, heard = self.host.start_job(kind, **arguments), None
        try:
            while not job.ended:
                time.sleep(POLL_SECONDS)
                job = self.host.job(job.id)
                news = (job.task, job.done, job.total, job.note)
                if job.state is JobState.QUEUED:
                    news = ("Waiting", 0, 1, "for the hive's other jobs")
                if news[0] and news != heard:
                    self._progress(*(heard := news))
        except ForvenError:
            raise
        except BaseException:
            job = self.host.cancel_job(job.id)
            while not job.ended:  # so that its progress is saved by the time the caller goes on
                time.sleep(POLL_SECONDS)
                job = self.host.job(job.id)
            raise
        return self.host.outcome(job.id)


def _portable(strategy: str | Path) -> str:
    """A file becomes its text. An archetype's name or an id stays as it is."""
    is_word = isinstance(strategy, str) and re.fullmatch(r"[\w-]{0,200}", strategy)
    if strategy in NAMES or (is_word and not Path(strategy).is_file()):
        return str(strategy)
    return resolve(strategy)[0].source
