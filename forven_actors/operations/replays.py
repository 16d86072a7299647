"""A replay of the swarm, as an operation."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Self, cast

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Names, Priced
from forven_core.config import HiveConfig
from forven_core.config.swarm import Weights
from forven_core.errors import ForvenError
from forven_core.store import Store
from forven_core.strategies.archetypes import NAMES
from swarm.replay.records import Replay, ReplayPlan

if TYPE_CHECKING:
    from swarm.coordinator import SwarmCoordinator


class RunReplay(Priced, ReplayPlan):
    """Runs a whole swarm over history, on a simulated clock, apart from the hive's own agents."""

    lane = Lane.JOB
    setting_fields = Priced.setting_fields | {"pheromones": "", "weights": "", "age_cull_days": ""}

    markets: Names = Field(default_factory=list, description="By default the founders', else all.")
    pheromones: bool | None = None
    weights: Weights | None = None
    age_cull_days: float | None = Field(None, description="When culling starts.")
    report: bool = Field(True, exclude=True)

    def reserved_names(self, store: Store) -> Collection[str]:
        return NAMES

    def with_strategies(self, change: Callable[[str], str]) -> Self:
        founders = [each.model_copy(update={"strategy": change(each.strategy)}) for each in self.founders]
        return self.model_copy(update={"founders": founders})

    def run(self, hive: LocalHive) -> Replay:
        from swarm.replay.run import replay

        hive.own()
        plan = ReplayPlan(**self.model_dump(include=set(ReplayPlan.model_fields)))
        result = replay(
            hive.store, hive.config, plan, partial(_on_actors, hive) if self.actors else None, hive.progress
        )
        if not self.report:
            return result
        from forven_actors.report.replay_page import with_page

        return with_page(hive.store, result)


@contextmanager
def _on_actors(hive: LocalHive, scratch: Store, config: HiveConfig) -> Iterator["SwarmCoordinator"]:
    hive.connect()  # only now, so that bad input is refused without a cluster
    from ray.exceptions import RayActorError, RayError

    from forven_actors.actors.swarm import Swarm

    swarm = Swarm(scratch.home, config, int(scratch.clock.now()))
    try:
        yield cast("SwarmCoordinator", swarm.coordinator)
    except RayError as error:
        cause: BaseException = error
        while inner := getattr(cause, "cause", None):
            cause = inner
        if not isinstance(cause, RayActorError):
            raise
        raise ForvenError("A process of the replay died. Run it again, which takes no second look.") from None
    finally:
        swarm.stop()
