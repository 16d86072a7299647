"""How an operation is declared, and the interface through which one is run, here or in a hosted hive."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from enum import Enum, IntEnum, auto
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self, TypeVar

from pydantic import BeforeValidator, Field

from forven_actors.operations.local import LocalHive, OperationOf
from forven_core.arguments import CheckedModel
from forven_core.config import HiveConfig, Preset
from forven_core.errors import ForvenError
from forven_core.store import Store

T = TypeVar("T")

Names = Annotated[
    list[str],
    Field(max_length=10_000),
    BeforeValidator(lambda names: [names] if isinstance(names, str) else [] if names is None else names),
]
# A Path is always a file, so it must not come to look like an id.
StrategyText = Annotated[
    str,
    BeforeValidator(lambda given: os.path.join(".", given) if isinstance(given, Path) else given),  # noqa: PTH118
    Field(description="A stored strategy's id, or a strategy's text. Over HTTP, never a file."),
]


class Level(IntEnum):
    """Which keys a caller over the network must hold: none, the API key, or the operator's too."""

    OPEN = 0
    USER = 1
    OPERATOR = 2


class Lane(Enum):
    """A kind of work. A server gives each threads of its own, so that one cannot hold up another."""

    READ = auto()
    QUICK = auto()  # a short transaction
    DATA = auto()  # reads a market's files, and runs no strategy
    HEAVY = auto()  # seconds of CPU, or a file's worth of memory
    WAITING = auto()  # on the hive or the network, for as long as they take
    HALT = auto()  # closes live positions
    CHAT = auto()
    JOB = auto()  # long, so a hosted hive runs it in the background
    SEARCH = auto()  # a job that queues for the islands


class Operation(CheckedModel):
    """A request. Its fields carry their limits, `run` gives its result, and its docstring is shown to callers.

    A field with `exclude=True` is for callers on this machine: it is neither offered over HTTP nor recorded.
    """

    access: ClassVar[Level] = Level.OPERATOR
    lane: ClassVar[Lane] = Lane.QUICK
    # These are shared by all of a hosted hive's callers, so such an operation runs there, under its settings.
    acts_on: ClassVar[Literal["agents", "research loop"] | None] = None
    setting_fields: ClassVar[dict[str, str]] = {}  # those that are settings, each with its section

    @classmethod
    def _origin(cls) -> str:
        return "In the request"

    def run(self, hive: LocalHive) -> Any:
        """A result whose module is slow to import is annotated with its full name, as a string."""
        raise NotImplementedError

    @classmethod
    def operation_name(cls) -> str:
        """ListAgents is "list_agents", and RunAudit is "audit"."""
        return re.sub(r"(?<=.)([A-Z])", r"_\1", cls.__name__.removeprefix("Run")).lower()

    @classmethod
    def result(cls) -> Any:
        annotation = cls.run.__annotations__["return"]
        return resolve_name(annotation) if isinstance(annotation, str) else annotation

    @classmethod
    def is_job(cls) -> bool:
        return cls.lane in (Lane.JOB, Lane.SEARCH)

    def needs(self) -> Level:
        """Going past a seal costs a look, which is the operator's to spend."""
        return Level.OPERATOR if getattr(self, "unseal", False) else self.access

    def settings(self) -> dict[str, Any]:
        """Those that replace the hive's, for this request alone."""
        found: dict[str, Any] = {}
        for name, value in self.model_dump(include=set(self.setting_fields), exclude_none=True).items():
            section = self.setting_fields[name]
            (found.setdefault(section, {}) if section else found)[name] = value
        return found

    def named_markets(self) -> Sequence[str]:
        return getattr(self, "markets", ())

    def reserved_names(self, store: Store) -> Collection[str]:
        """What its strategy may be, besides an id, a text or a file."""
        return ()

    def with_strategies(self, change: Callable[[str], str]) -> Self:
        strategy = getattr(self, "strategy", None)
        return self if strategy is None else self.model_copy(update={"strategy": change(strategy)})

    def portable(self, beside_workspace: bool) -> Self:
        """For a hive in another process. Files are read here, never by the hive."""
        from forven_core.strategies.resolving import without_file

        return self.with_strategies(without_file)


def portable_source(source: Any, beside_workspace: bool) -> Any:
    """A frame as it is, and files by paths that a hive in another process on this machine can read."""
    if not isinstance(source, str | Path | list | tuple):
        return source
    if not beside_workspace:
        raise ForvenError(f"The hive cannot read {source} from where it runs. Give it as a frame.")
    return [
        Path(each).expanduser().absolute()
        for each in ([source] if isinstance(source, str | Path) else source)
    ]


class Read(Operation):
    access = Level.USER
    lane = Lane.READ


class Paged(Read):
    limit: int = 100
    offset: int = 0


class Priced(Operation):
    """It runs under its caller's settings, and the hive's for whatever the caller left unset."""

    setting_fields = {"fee_bps": "costs", "slippage_bps": "costs"}  # noqa: RUF012

    fee_bps: float | None = Field(None, ge=0, le=1000)
    slippage_bps: float | None = Field(None, ge=0, le=1000)


class Judged(Priced):
    setting_fields = Priced.setting_fields | {"preset": "gauntlet", "capital": "gauntlet"}

    preset: Preset | None = None
    capital: float | None = Field(None, gt=0, le=1e12, description="What a strategy must have room to trade.")


class Hive(Protocol):
    """A `LocalHive`, or a `RemoteHive` that hands its work to a hosted one."""

    @property
    def config(self) -> HiveConfig: ...

    @property
    def store(self) -> Store: ...

    @property
    def local(self) -> LocalHive:
        """For running a daemon. A hosted hive runs its own, and refuses."""

    def run(self, request: OperationOf[T]) -> T: ...

    def call(self, function: Callable[[LocalHive], T], *, on_agents: bool = False) -> T:
        """For what only Python offers, and so needs no request."""

    def close(self) -> None: ...
