"""What each kind of job is asked with."""

from typing import Annotated, Any, Literal

from pydantic import Field

from forven_actors.operations.measurements import CalibrationPlan
from forven_actors.swarming.replay_result import ReplayPlan
from forven_core.config import Costs, GauntletConfig, Scope
from forven_core.config.settings import Preset
from forven_core.config.swarm import Weights
from serve_app.api.inputs import Body, CostsBody, Names, StrategyText

_Seed = Annotated[int, Field(ge=0, lt=2**32)]
_Generations = Annotated[int, Field(ge=1, le=1_000_000)]
_SETTINGS = {"costs": set(Costs.model_fields), "gauntlet": set(GauntletConfig.model_fields)}
_TOP_SETTINGS = {"pheromones", "weights"}


class JobBody(CostsBody):
    """Fields that are settings replace the hive's for this job alone. The rest are the job's arguments."""

    def settings(self) -> dict[str, Any]:
        sections = {
            name: self.model_dump(include=keys, exclude_none=True) for name, keys in _SETTINGS.items()
        }
        top = self.model_dump(include=_TOP_SETTINGS, exclude_none=True)
        return top | {name: values for name, values in sections.items() if values}

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude=_TOP_SETTINGS.union(*_SETTINGS.values()))


class Judged(JobBody):
    preset: Preset | None = None
    capital: float | None = Field(None, gt=0, le=1e12, description="What a strategy must have room to trade.")


class Search(JobBody):
    markets: Names = Field(default_factory=list, description="By default the agents', else all.")
    seed: _Seed = 0
    scope: Scope = Field(default_factory=Scope)


class EvolveBody(Search):
    generations: _Generations = 100


class DreamBody(Search):
    generations: _Generations = 10_000


class ResearchBody(Search, Judged):
    generations: _Generations | None = None
    look: bool = Field(True, description="False stops before the sealed bars.")


class GauntletBody(Judged):
    strategy: StrategyText
    markets: Names = Field(default_factory=list, description="By default, a stored strategy's own.")
    tune: bool = Field(False, description="Apply the best parameters first, as a new version.")


class AuditBody(JobBody):
    market: str
    shuffles: int = Field(19, ge=1, le=10_000)
    generations: _Generations | None = None
    seed: _Seed = 0


class CalibrateBody(Judged):
    plan: CalibrationPlan = CalibrationPlan(nulls=20, edges=5)


class ReplayBody(ReplayPlan, JobBody):
    """A founder's strategy is an archetype, a stored id or text. Never a file."""

    pheromones: bool | None = None
    weights: Weights | None = None


class CyclesBody(Body):
    cycles: int = Field(1, ge=1, le=100_000)


class FetchBody(Body):
    """The exchange's address cannot be chosen here. The server's FORVEN_EXCHANGE_URL holds, if it is set."""

    exchange: str = Field(description="A ccxt id such as binance, or kalshi or polymarket.")
    symbol: str
    timeframe: str = "1h"
    since: str | None = None
    until: str | None = None
    name: str | None = Field(None, description="The market to create or extend.")
    jumps: Literal["keep", "splice"] | None = Field(None, description="For a jump in price that is in doubt.")
