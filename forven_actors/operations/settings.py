"""The settings that a request runs under: its caller's, the hive's, the saved ones, and the agents' last."""

import json
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

from pydantic import Field

from forven_core.config import Costs, HiveConfig
from forven_core.config.promotion import PromotionConfig
from forven_core.config.swarm import SwarmConfig
from forven_core.config_file import validated
from forven_core.errors import ConfigError
from forven_core.model import Model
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
_SAVED = "saved.settings"
# None of these bears on capital or risk, which only a file on the server can set.
_CHANGEABLE = (
    "gauntlet.preset",
    "research.throughput",
    "research.auto_approve_promotions",
    "research.model_trained_until",
    "research.autonomous_discovery.enabled",
    "research.autonomous_discovery.mode",
    "models.agent_daily_cost_cap_usd",
)


class Setting(Model):
    value: Any
    from_file: bool = Field(description="The hive was started with it, so it cannot be changed here.")


def with_saved(store: Store, config: HiveConfig) -> HiveConfig:
    """What was saved in the workspace holds wherever `config` sets nothing."""
    saved = store.control.get(_SAVED)
    return validated(HiveConfig, merged(saved, chosen(config)), "In the saved settings") if saved else config


def changeable(store: Store, config: HiveConfig) -> dict[str, Setting]:
    values, given = flattened(with_saved(store, config).model_dump(mode="json")), flattened(chosen(config))
    return {name: Setting(value=values[name], from_file=name in given) for name in _CHANGEABLE}


def save_settings(store: Store, config: HiveConfig, values: Mapping[str, Any]) -> None:
    """In place of all that were saved. Their names are dotted."""
    before, nested = changeable(store, config), dict[str, Any]()
    for name, value in values.items():
        if name not in before or before[name].from_file:
            open_ones = ", ".join(each for each, setting in before.items() if not setting.from_file)
            raise ConfigError(
                f"{name[:100]!r} can be set only in the settings file. Choose from {open_ones}."
            )
        nested = merged(nested, reduce(lambda inner, key: {key: inner}, reversed(name.split(".")), value))
    saved = validated(HiveConfig, nested, "In the settings").model_dump(mode="json", exclude_unset=True)
    with store.database.transaction():
        store.control.set(_SAVED, saved)
        for name, setting in changeable(store, config).items():
            if setting != before[name]:
                store.events.add("settings", f"{name} is now {json.dumps(setting.value)}.")


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted name."""
    found: dict[str, Any] = {}
    for name, value in settings.items():
        found |= (
            flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
        )
    return found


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
