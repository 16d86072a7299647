"""How results show themselves in Python. What draws them is imported only when one is shown."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, get_args, overload

from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from forven_core.clock import utc
from forven_core.errors import NotFoundError

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotly.graph_objects import Figure

    from forven_actors.report.notebook import View

T = TypeVar("T")


class Displayed:
    """A few lines at a prompt; tables and charts in a notebook."""

    def plot(self, chart: str | None = None) -> "Figure":
        """One of its charts by name, and by default the first."""
        from plotly.graph_objects import Figure

        charts = self._view().charts()
        if not charts:
            raise NotFoundError(f"This {type(self).__name__} holds nothing to draw.")
        if (name := chart or next(iter(charts))) not in charts:
            raise NotFoundError(f"There is no chart {name!r}. Choose from {', '.join(map(repr, charts))}.")
        # Without plotly's theme, and on white, it looks as it does in a report.
        look = {"template": "none", "paper_bgcolor": "white"}
        return Figure(charts[name]["data"], charts[name]["layout"] | look)

    def __repr__(self) -> str:
        return self._view().text()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return self._view().html()

    def _ipython_display_(self) -> None:
        from IPython.display import display

        from forven_actors.report.progress import kernel_shell

        display({"text/plain": repr(self), "text/html": self._repr_html_()}, raw=True)
        for chart in self._view().shown() if kernel_shell() else ():
            fallback = {"text/plain": f"The chart {chart!r} needs plotly's viewer. See docs/python.md."}
            display(fallback | self.plot(chart)._repr_mimebundle_(), raw=True)

    def _view(self) -> "View":
        from forven_actors.report.notebook import view_of

        return view_of(self)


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
        from forven_actors.report.listing import listing_text

        return listing_text(self) if self else "[]"

    def _repr_html_(self) -> str | None:
        from forven_actors.report.listing import listing_html

        return listing_html(self) if self else None

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        rows = core_schema.list_schema(handler.generate_schema(get_args(source)[0]))
        return core_schema.no_info_after_validator_function(cls, rows)


def fields(row: Any) -> Iterator[tuple[str, Any]]:
    """Those of a model within it are named as `summary.sharpe` is."""
    written = row.model_dump(mode="json") if isinstance(row, BaseModel) else {}
    for name, value in dict(row).items():
        if isinstance(value, BaseModel):
            yield from ((f"{name}.{inner}", each) for inner, each in fields(value))
        elif isinstance(value, int) and (name.endswith("_time") or isinstance(written.get(name), str)):
            yield name, utc(value)  # a whole number that JSON writes as text is a time
        else:
            yield name, str(value) if isinstance(value, str) else value
