"""What the checks are handed. All of it is worked out from a strategy and bars, never supplied by a caller."""

from dataclasses import dataclass
from functools import cached_property

from forven_core.config import GauntletConfig
from forven_core.evidence import Check
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import Backtest
from gauntlet.fills import Fills
from gauntlet.presets import PRESETS, Thresholds
from gauntlet.regimes import Regimes
from gauntlet.shifts import Shifts
from gauntlet.stress import stress
from gauntlet.tuning import ParameterSpace


@dataclass(frozen=True, eq=False)
class Subject:
    """A strategy on its open bars."""

    strategy: Strategy
    history: History
    config: GauntletConfig

    @property
    def thresholds(self) -> Thresholds:
        return PRESETS[self.config.preset]

    @cached_property
    def backtest(self) -> Backtest:
        return self.history.run(self.strategy)

    @cached_property
    def fills(self) -> Fills:
        return Fills(self.history, self.backtest)

    @cached_property
    def parameters(self) -> ParameterSpace:
        return ParameterSpace(self.strategy, self.history)

    @cached_property
    def regimes(self) -> Regimes:
        return Regimes(self.history)

    @cached_property
    def stress(self) -> list[Check]:
        return stress(self.strategy, self.history, self.backtest, self.thresholds)


@dataclass(frozen=True, eq=False)
class Holdout:
    """One look: a frozen subject, every bar with trading from the seal on, and the looks taken there so far."""

    subject: Subject
    history: History
    looks: int

    @property
    def thresholds(self) -> Thresholds:
        return self.subject.thresholds

    @cached_property
    def backtest(self) -> Backtest:
        return self.history.run(self.subject.strategy)

    @cached_property
    def shifts(self) -> Shifts:
        return Shifts(self.history, self.subject.strategy)
