"""The limits that a workspace's agents last ran under, so that a command with no settings file keeps to them."""

from forven_core.config import HiveConfig
from forven_core.config.promotion import PromotionConfig
from forven_core.config.swarm import SwarmConfig
from forven_core.config_file import validated
from forven_core.store import Store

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
