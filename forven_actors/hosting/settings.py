"""A caller's settings against those of the hive that serves it."""

from collections.abc import Iterator, Mapping
from typing import Any

from forven_core.config import HiveConfig
from forven_core.config_file import validated
from forven_core.errors import ConfigError

Given = HiveConfig | Mapping[str, Any] | None


def chosen(given: Given) -> dict[str, Any]:
    return given.model_dump(exclude_unset=True) if isinstance(given, HiveConfig) else dict(given or {})


def overlaid(config: HiveConfig, given: Given) -> HiveConfig:
    """What the caller set wins, and the rest is the hive's. The workspace is always the hive's."""
    merged = _merged(chosen(config), chosen(given)) | {"home": config.home}
    return validated(HiveConfig, merged, "In the settings given")


def require_same(config: HiveConfig, wanted: HiveConfig, advice: str, ignoring: set[str]) -> None:
    ours, theirs = (each.model_dump(mode="json", exclude={"home", *ignoring}) for each in (config, wanted))
    for name, held, asked in _differences(ours, theirs):
        raise ConfigError(f"{name} is given as {asked}, but the running hive has {held}. {advice}")


def _merged(base: Any, changes: Any) -> Any:
    if not isinstance(base, Mapping) or not isinstance(changes, Mapping):
        return changes
    return {**base, **{name: _merged(base.get(name), value) for name, value in changes.items()}}


def _differences(ours: Any, theirs: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in ours | theirs:
            yield from _differences(ours.get(name), theirs.get(name), f"{path}.{name}".lstrip("."))
    elif ours != theirs:
        yield path, ours, theirs
