"""Settings from a YAML file, or from any mapping, with each mistake explained in one line."""

import reprlib
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from forven_core.config import HiveConfig
from forven_core.errors import ConfigError, did_you_mean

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


def refusal(model: type[BaseModel], error: ValidationError, origin: str) -> ConfigError:
    first = error.errors()[0]
    keys = [str(key) for key in first["loc"]]
    name, value = ".".join(keys), reprlib.repr(first["input"])
    if first["type"] in ("extra_forbidden", "invalid_key"):
        problem = f"there is no setting '{name}'.{_nearest_setting(model, keys)}"
    elif first["type"] == "model_type":
        problem = f"{name or 'the top level'} is {value}. Write it as lines of 'setting: value'."
    else:
        problem = f"{name} is {value}. {first['msg'].replace('Input', 'It', 1)}."
    return ConfigError(f"{origin}: {problem}")


def _nearest_setting(model: type[BaseModel], keys: Sequence[str]) -> str:
    known = _setting_names(model)
    misplaced = [name for name in known if name.rpartition(".")[2] == keys[-1]]
    if misplaced:
        return f" Did you mean '{misplaced[0]}'?"
    section = ".".join(keys[:-1])
    siblings = [name.rpartition(".")[2] for name in known if name.rpartition(".")[0] == section]
    return did_you_mean(keys[-1], siblings) or f" Choose from {', '.join(siblings)}."


def _setting_names(model: type[BaseModel]) -> list[str]:
    names = []
    for name, field in model.model_fields.items():
        names.append(name)
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            names += [f"{name}.{inner}" for inner in _setting_names(field.annotation)]
    return names
