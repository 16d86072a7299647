"""How agents are weighed, steered and stopped."""

from enum import StrEnum

from pydantic import Field

from forven_core.model import Model


class Weights(StrEnum):
    FITNESS = "fitness"
    EQUAL = "equal"
    FIXED = "fixed"


class SwarmConfig(Model):
    max_capital_per_agent_pct: float = Field(
        0.15,
        gt=0,
        le=1,
        description="A fraction of total_capital. A portfolio may be given it for each member.",
    )
    agents_per_actor: int = Field(
        25, ge=1, le=10_000, description="More saves memory and calls; they then share a process."
    )
    weights: Weights = Weights.FITNESS
    age_cull_days: float = Field(30, ge=1, le=36_500)
    diversity_tax_threshold: float = Field(0.7, ge=0, le=1)
    fitness_half_life_days: float = Field(60, ge=1, le=3650)
    pheromones: bool = True
    directives: bool | None = Field(None, description="Whether they are issued; by default, as `pheromones`.")
    steer_certified: bool = Field(
        False, description="Let pheromones and directives resize certified strategies' entries too."
    )
    paper_trials: bool = Field(False, description="Let auto mode replace the culled with uncertified rules.")
    max_portfolio_drawdown: float = Field(0.25, gt=0, le=1)
    max_portfolio_correlation: float = Field(0.8, ge=0, le=1)
    max_portfolio_concentration: float = Field(0.75, gt=0, le=100)
