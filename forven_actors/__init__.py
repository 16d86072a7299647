"""The public API. Names load on first use, so that the command and the actors start quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from forven_core import display as _display

if TYPE_CHECKING:
    from forven_actors.controller import HiveController as HiveController
    from forven_actors.operations.assessing import assess as assess
    from forven_actors.operations.backtesting import backtest as backtest
    from forven_actors.operations.measurements import CalibrationPlan as CalibrationPlan
    from forven_core.config import AutonomyMode as AutonomyMode
    from forven_core.config import Costs as Costs
    from forven_core.config import HiveConfig as HiveConfig
    from forven_core.config import Scope as Scope
    from forven_core.errors import ForvenError as ForvenError
    from pheromone.channels import PheromoneChannel as PheromoneChannel

_MODULES = {
    "AutonomyMode": "forven_core.config",
    "CalibrationPlan": "forven_actors.operations.measurements",
    "Costs": "forven_core.config",
    "ForvenError": "forven_core.errors",
    "HiveConfig": "forven_core.config",
    "HiveController": "forven_actors.controller",
    "PheromoneChannel": "pheromone.channels",
    "Scope": "forven_core.config",
    "assess": "forven_actors.operations.assessing",
    "backtest": "forven_actors.operations.backtesting",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'forven_actors' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__


def _view(result: object) -> _display.Rendering:
    from forven_actors.report.notebook import view_of

    return view_of(result)


_display.set_viewer(_view)
