"""Settings, with their defaults and limits."""

from forven_core.config.settings import (
    AutonomyMode,
    Costs,
    EvolutionConfig,
    GauntletConfig,
    HiveConfig,
    Indicator,
    Preset,
    Regime,
    Scope,
    Thesis,
)

__all__ = [
    "AutonomyMode",
    "Costs",
    "EvolutionConfig",
    "GauntletConfig",
    "HiveConfig",
    "Indicator",
    "Preset",
    "Regime",
    "Scope",
    "Thesis",
]
