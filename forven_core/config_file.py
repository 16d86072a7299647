"""Settings from a YAML file, or from any mapping, with each mistake explained in one line."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from forven_core.arguments import refusal
from forven_core.config import HiveConfig
from forven_core.errors import ConfigError

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 100_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Refuse a repeated key, of which PyYAML would silently keep the last."""
        seen: set[str] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"'{key.value}' is set twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# Kept as text, `no` still reads as false for a switch, but is refused as a fee instead of meaning zero.
_Loader.add_constructor("tag:yaml.org,2002:bool", lambda loader, node: node.value)


def load_config(path: str | Path) -> HiveConfig:
    """A relative `home` counts from the file's folder, so the file means the same from anywhere."""
    path = Path(path)
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES:,} bytes. Give a YAML file of settings.")
    try:
        settings = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: {error.problem}. Fix the YAML.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"{path}: {cause}. Give a YAML file of settings, in UTF-8.") from error
    config = validated(HiveConfig, {} if settings is None else settings, str(path))
    if config.home is None:
        return config
    return config.model_copy(update={"home": path.absolute().parent / config.home.expanduser()})


def validated(model: type[M], settings: object, origin: str) -> M:
    """`origin` says where the settings came from, and leads any error's message."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        raise refusal(model, error, origin) from None
