"""What a sweep and a comparison give."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, PrivateAttr

from forven_actors.operations.backtesting import BacktestRun
from forven_core.config import Costs
from forven_core.display import Displayed, Listing
from forven_core.markets.bars import Floats, Ints
from forven_core.model import Model
from forven_core.store.market_info import Time
from forven_core.strategies.language import number_text

if TYPE_CHECKING:
    from pandas import DataFrame


class SweptSetting(Model):
    """The figures of a backtest with these parameters."""

    parameters: dict[str, float]
    sharpe: float
    skill_sharpe: float
    pessimistic_skill_sharpe: float = Field(description="With the gauntlet's fills. Settings rank by it.")
    total_return: float
    daily_drawdown: float = Field(description="The deepest fall of equity marked at each day's end.")
    trades: int | None = Field(description="None for a weight rule.")


class RunSummary(Model):
    name: str
    source: str
    market: str
    costs: Costs
    first_time: Time
    last_time: Time
    sealed_from: Time
    look: int | None = Field(description="None unless it went past the seal.")
    total_return: float
    cagr: float
    volatility: float
    sharpe: float
    skill_sharpe: float
    max_drawdown: float
    turnover: float
    trades: int
    warnings: list[str]

    @classmethod
    def of(cls, name: str, run: BacktestRun) -> Self:
        result = run.result
        own: dict[str, Any] = {"name": name, "trades": len(result.trades)}
        own |= {"first_time": int(result.timestamp[0]), "last_time": int(result.timestamp[-1])}
        own |= {each: getattr(run, each) for each in ("source", "sealed_from", "look", "warnings")}
        return cls(**own, **{each: getattr(result, each) for each in cls.model_fields.keys() - own.keys()})


class SweepResult(Displayed, Model):
    """All but `sealed` is of open bars. It is never a certificate."""

    generated: bool
    grid: dict[str, list[float]]
    best: RunSummary
    neighbours_skill_sharpe: float | None = Field(description="The mean of those one step from the best.")
    effective_trials: int = Field(description="How many independent trials the settings amount to.")
    deflated_sharpe: float = Field(description="The chance that the best beats luck. Above 0.95 passes.")
    pbo: float | None = Field(description="How often the best in half of the days trails in the other half.")
    sealed: RunSummary | None = Field(description="The best alone, on the sealed bars, if asked for.")
    settings: Listing[SweptSetting] = Field(description="The best first.")
    report: Path | None = None


class CompareResult(Displayed, Model):
    generated: bool
    strategies: Listing[RunSummary]
    correlations: list[list[float | None]] = Field(
        description="Of daily returns, on the days that both have. None if those are few, or one is flat."
    )
    report: Path | None = None
    _daily: list[tuple[Ints, Floats]] = PrivateAttr(default_factory=list)

    @property
    def daily(self) -> dict[str, tuple[Ints, Floats]]:
        """By name, the days and their returns."""
        return dict(zip((each.name for each in self.strategies), self._daily, strict=True))

    @property
    def returns(self) -> "DataFrame":
        """Of each day, with a column for each strategy."""
        from pandas import DataFrame, Series, to_datetime

        return DataFrame(
            {
                name: Series(returns, to_datetime(days, unit="s", utc=True))
                for name, (days, returns) in self.daily.items()
            }
        )


def setting_text(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {number_text(value)}" for name, value in values.items())
