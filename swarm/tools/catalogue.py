"""Every tool by name, with its arguments checked, and the same tools for a language model."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, create_model

from forven_core.config_file import validated
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.model import Model
from swarm.tools import hive, research, trading
from swarm.tools.caller import Caller

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

TOOLS: dict[str, Callable[..., Any]] = {
    name: function
    for module in (research, trading, hive)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and not name.startswith("_")
}


def use(caller: Caller, name: str, arguments: Mapping[str, Any]) -> Any:
    if name not in TOOLS:
        raise NotFoundError(f"There is no tool {name[:100]!r}.{did_you_mean(name[:100], TOOLS)}")
    return TOOLS[name](caller, **dict(validated(_arguments(name), dict(arguments), f"In the call of {name}")))


def langchain_tools(call: Callable[[str, Mapping[str, Any]], Any]) -> list["BaseTool"]:
    """`call` runs a tool for one agent. A refusal comes back as the tool's answer, for the model to mend."""
    from langchain_core.tools import StructuredTool, ToolException

    def tool(name: str) -> "BaseTool":
        def run(**arguments: Any) -> Any:
            try:
                return call(name, arguments)
            except ForvenError as error:
                raise ToolException(str(error)) from error

        return StructuredTool.from_function(
            run,
            name=name,
            description=inspect.getdoc(TOOLS[name]),
            args_schema=_arguments(name).model_json_schema(),
            handle_tool_error=True,
        )

    return [tool(name) for name in TOOLS]


@cache
def _arguments(name: str) -> type[BaseModel]:
    _, *parameters = inspect.signature(TOOLS[name]).parameters.values()
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    return create_model(name, __base__=Model, **fields)
