"""How results and progress reach a person. What draws a result is handed in from above, by `set_viewer`."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeVar, get_args, overload

from forven_core.clock import utc

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotly.graph_objects import Figure
    from pydantic import GetCoreSchemaHandler
    from pydantic_core import CoreSchema

T = TypeVar("T")

Reporter = Callable[[str, int, int, str], None]
"""Hears of progress: a task's name, how much of it is done, the total, and a short note."""


def silent(task: str, done: int, total: int, note: str) -> None:
    """The reporter for work whose progress nobody watches."""


class Rendering(Protocol):
    def text(self) -> str: ...
    def html(self) -> str: ...
    def plot(self, chart: str | None) -> "Figure": ...
    def show(self) -> None: ...


_viewer: Callable[[object], Rendering] | None = None


def set_viewer(viewer: Callable[[object], Rendering]) -> None:
    global _viewer
    _viewer = viewer


class Displayed:
    """A few lines at a prompt; tables and charts in a notebook."""

    def plot(self, chart: str | None = None) -> "Figure":
        """One of its charts by name, and by default the first."""
        from forven_core.arguments import checked  # not at the top, since `forven --help` loads this module

        assert _viewer, "Import forven_actors, which draws results."
        return checked(_viewer(self).plot)(chart)

    def __repr__(self) -> str:
        return _viewer(self).text() if _viewer else super().__repr__()

    __str__ = __repr__

    def _repr_html_(self) -> str | None:
        return _viewer(self).html() if _viewer else None

    def _ipython_display_(self) -> None:
        _viewer(self).show() if _viewer else print(self)


class Listing(list[T]):
    """A list of models or mappings that shows itself as a table."""

    @property
    def frame(self) -> "DataFrame":
        """Every field, with times as UTC datetimes."""
        from pandas import DataFrame

        return DataFrame([dict(fields(row)) for row in self])

    @overload
    def __getitem__(self, index: SupportsIndex) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "Listing[T]": ...
    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Listing(found) if isinstance(index, slice) else found

    def __repr__(self) -> str:
        return _viewer(self).text() if self and _viewer else super().__repr__()

    def _repr_html_(self) -> str | None:
        return _viewer(self).html() if self and _viewer else None

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        from pydantic_core import core_schema

        rows = core_schema.list_schema(handler.generate_schema(get_args(source)[0]))
        return core_schema.no_info_after_validator_function(cls, rows)


def fields(row: Any) -> Iterator[tuple[str, Any]]:
    """Those of a model within it are named as `summary.sharpe` is."""
    from pydantic import BaseModel  # not at the top, since `forven --help` loads this module

    written = row.model_dump(mode="json") if isinstance(row, BaseModel) else {}
    for name, value in dict(row).items():
        if isinstance(value, BaseModel):
            yield from ((f"{name}.{inner}", each) for inner, each in fields(value))
        elif isinstance(value, int) and (name.endswith("_time") or isinstance(written.get(name), str)):
            yield name, utc(value)  # a whole number that JSON writes as text is a time
        else:
            yield name, str(value) if isinstance(value, str) else value
