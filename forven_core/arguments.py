"""Checks what a Python caller gives against its annotation, and words each mistake in one line."""

import inspect
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache, wraps
from os import PathLike
from typing import Annotated, Any, TypeVar, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from forven_core.errors import ConfigError, did_you_mean
from forven_core.model import Model

C = TypeVar("C", bound=Callable[..., Any])
T = TypeVar("T")


def _listed(given: Any) -> Any:
    """A set, an array or an index as a list."""
    return list(given) if isinstance(given, Set) or getattr(given, "ndim", 0) == 1 else given


Markets = Annotated[str | Sequence[str] | None, BeforeValidator(_listed)]

_ANY_CLASS = ConfigDict(arbitrary_types_allowed=True)
_OPEN_ENDED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class CheckedModel(Model):
    """A model that users make themselves, so that a mistake in it is a ConfigError."""

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        if unnamed:
            raise ConfigError(f"{self._origin()}: {_shown(unnamed[0])} has no name. Write it as name=value.")
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise refusal(type(self), error, self._origin()) from None

    # Or pydantic would call it for a model within another, whose error would then lose its place.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def _origin(cls) -> str:
        return f"In {cls.__name__}"


def checked(target: C) -> C:
    """The function, or the class with its constructor and public methods, refusing arguments that do not fit.

    Those that fit are converted as a model's fields are. An annotation in quotes is not checked.
    """
    if not isinstance(target, type):
        return cast(C, _checking(target, target))
    for name, method in list(vars(target).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(target, name, _checking(method, method))
    return target


def checked_as(kind: type[T], stand_in: object) -> T:
    """For what has the methods of `kind` and not their annotations, such as an actor in another process."""

    class Checking:
        def __getattr__(self, name: str) -> Any:
            found, declared = getattr(stand_in, name), getattr(kind, name, None)
            if not inspect.isfunction(declared):
                return found
            return _checking(declared, lambda _, *given, **named: found(*given, **named)).__get__(self)

    return cast(T, Checking())


def _checking(declared: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(declared)
    origin = f"In {declared.__qualname__.removesuffix('.__init__').rpartition('.')[2]}()"

    @wraps(declared)
    def call(*given: Any, **named: Any) -> Any:
        try:
            bound = signature.bind(*given, **named)
        except TypeError as error:
            known = [name for name in signature.parameters if name != "self"]
            hint = "".join(did_you_mean(name, known) for name in named if name not in known)
            hint = hint or f" It takes {', '.join(known) or 'no argument'}."
            raise ConfigError(f"{origin}: {error}.{hint}") from None
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.annotation is not parameter.empty and parameter.kind not in _OPEN_ENDED:
                bound.arguments[name] = _converted(parameter.annotation, name, value, origin)
        return function(*bound.args, **bound.kwargs)

    return call


def _converted(annotation: Any, name: str, value: Any, origin: str) -> Any:
    if (adapter := _adapter(annotation)) is None:
        return value
    try:
        return adapter.validate_python({name: value})[name]
    except ValidationError as error:
        raise refusal(None, error, origin) from None


@cache
def _adapter(annotation: Any) -> "TypeAdapter[dict[str, Any]] | None":
    """Of a mapping from the argument's name, which an error's place then begins with."""
    if annotation is Any or isinstance(annotation, str) or "ForwardRef" in repr(annotation):
        return None
    return TypeAdapter(dict[str, annotation], config=_ANY_CLASS)


def refusal(model: type[BaseModel] | None, error: ValidationError, origin: str) -> ConfigError:
    """`origin` says where the values came from, and leads the message."""
    first, *others = error.errors()
    keys = [str(key) for key in first["loc"]]
    # Each member of a union reports its own error, at a place that ends with that member's name.
    in_union = bool(keys) and re.fullmatch(r"str|int|float|bool|[\w-]+\[.*\]", keys[-1])
    alternatives = [each for each in others if in_union and each["loc"][:-1] == first["loc"][:-1]]
    name, value = ".".join(keys[:-1] if alternatives else keys), _shown(first["input"])
    if first["type"] in ("extra_forbidden", "invalid_key"):
        problem = f"there is no setting '{name}'.{_nearest_setting(model, keys) if model else ''}"
    elif first["type"] == "model_type" and model:
        problem = f"{name or 'the top level'} is {value}. Write it as lines of 'setting: value'."
    elif first["type"] == "missing":
        problem = f"{name} is missing."
    else:
        wants = [first["msg"].replace("Input", "It", 1)]
        wants += [each["msg"].removeprefix("Input should be ") for each in alternatives]
        problem = f"{name} is {value}. {', or '.join(dict.fromkeys(wants))}."
    return ConfigError(f"{origin}: {problem}")


def _shown(value: object) -> str:
    """Only a plain value is written out, since a frame would take many lines."""
    plain = value is None or isinstance(value, str | bytes | int | float | Sequence | Mapping | PathLike)
    return " ".join(reprlib.repr(value).splitlines()) if plain else f"of type {type(value).__name__}"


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
