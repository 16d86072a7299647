"""What an audit and a calibration ask for and return."""

from typing import Any

from pydantic import Field, model_validator

from forven_core.arguments import CheckedModel
from forven_core.display import Displayed, Listing
from forven_core.model import Model


class Audit(Displayed, Model):
    """Merit is a search's best rule's evidence, less its complexity."""

    market: str
    generated: bool
    generations: int
    real_merit: float | None = Field(description="None when no rule traded often enough.")
    shuffled_merits: list[float | None]
    rank: int = Field(description="1 when the real search beat every shuffled one.")
    p_value: float


class CalibrationPlan(CheckedModel):
    """Markets are numbered from `first_seed`, so a longer plan carries on from a shorter one."""

    nulls: int = Field(50, ge=0, le=100_000, description="Markets of each edgeless kind.")
    edges: int = Field(20, ge=0, le=100_000, description="Markets of each family, at each Sharpe.")
    universes: bool = Field(False, description="Universes of 40 members on daily bars, in place of markets.")
    sharpes: list[float] = Field(
        default_factory=lambda: [2.0, 3.0], max_length=20, description="For universes, 1 and 1.5."
    )
    campaigns: int = Field(1, ge=1, le=1000, description="Campaigns in a row on each market.")
    first_seed: int = Field(0, ge=0, le=10**9)
    years: float = Field(8, ge=3, le=50, description="For universes, 20.")
    real_market: str | None = Field(
        None, description="A stored market whose bars, randomly signed, are a null too."
    )

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_universes(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("universes") is True:
            return {"sharpes": [1.0, 1.5], "years": 20} | given
        return given


class Rate(Model):
    """With Wilson's 95% interval."""

    passed: int
    of: int
    rate: float
    low: float
    high: float

    @classmethod
    def count(cls, outcomes: list[bool]) -> "Rate":
        passed, of, z = sum(outcomes), len(outcomes), 1.959964
        centre = (passed + z**2 / 2) / (of + z**2)
        half = z * (passed * (of - passed) / max(of, 1) + z**2 / 4) ** 0.5 / (of + z**2)
        return cls(
            passed=passed,
            of=of,
            rate=passed / max(of, 1),
            low=max(0, centre - half),
            high=min(1, centre + half),
        )


class CalibrationRow(Model):
    """Gates are run on each market's best candidate even when research took no look, so each has a rate of its own."""

    kind: str
    sharpe: float = Field(description="Of the planted edge; 0 for none.")
    certified: Rate
    looked: Rate = Field(description="Markets where some candidate passed on open bars.")
    gates: dict[str, Rate]


class Calibration(Displayed, Model):
    plan: CalibrationPlan
    rows: Listing[CalibrationRow] = Field(
        description="One for each kind of market, and one, 'all', for each Sharpe."
    )
    seconds_per_market: float
