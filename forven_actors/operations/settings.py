"""The settings that a request runs under: its caller's, the hive's, and those that the agents last ran under."""

from collections.abc import Iterator, Mapping
from typing import Any

from forven_core.config import Costs, HiveConfig
from forven_core.config.promotion import PromotionConfig
from forven_core.config.swarm import SwarmConfig
from forven_core.config_file import validated
from forven_core.errors import ConfigError
from forven_core.store import Store

Given = HiveConfig | Mapping[str, Any] | None

_KEY = "swarm.settings"
_KEPT = {
    *SwarmConfig.model_fields,
    *PromotionConfig.model_fields,
    "total_capital",
    "max_agents",
    "initial_mode",
    "costs",
    "floor",
}


def remember(store: Store, config: HiveConfig) -> None:
    store.control.set(_KEY, config.model_dump(mode="json", include=_KEPT, exclude_defaults=True))


def recalled(store: Store) -> HiveConfig:
    return validated(
        HiveConfig, store.control.get(_KEY, {}) | {"home": store.home}, "In the hive's last settings"
    )


def chosen_costs(config: HiveConfig) -> Costs | None:
    """None unless they were set, so that a stored strategy keeps its own."""
    return config.costs if "costs" in config.model_fields_set else None


def chosen(given: Given) -> dict[str, Any]:
    return given.model_dump(exclude_unset=True) if isinstance(given, HiveConfig) else dict(given or {})


def overlaid(config: HiveConfig, given: Given) -> HiveConfig:
    """What the caller set wins, and the rest is the hive's. The workspace is always the hive's."""
    both = merged(chosen(config), chosen(given)) | {"home": config.home}
    return validated(HiveConfig, both, "In the settings given")


def require_same(config: HiveConfig, wanted: HiveConfig, advice: str, ignoring: set[str]) -> None:
    ours, theirs = (each.model_dump(mode="json", exclude={"home", *ignoring}) for each in (config, wanted))
    for name, held, asked in _differences(ours, theirs):
        raise ConfigError(f"{name} is given as {asked}, but the running hive has {held}. {advice}")


def merged(base: Any, changes: Any) -> Any:
    if not isinstance(base, Mapping) or not isinstance(changes, Mapping):
        return changes
    return {**base, **{name: merged(base.get(name), value) for name, value in changes.items()}}


def _differences(ours: Any, theirs: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in ours | theirs:
            yield from _differences(ours.get(name), theirs.get(name), f"{path}.{name}".lstrip("."))
    elif ours != theirs:
        yield path, ours, theirs
