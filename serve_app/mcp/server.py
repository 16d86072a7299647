"""Serves the tools over stdio. The SDK sends whatever else is written to stdout, by any process, to stderr."""

import inspect
from contextlib import nullcontext
from importlib import metadata
from itertools import count
from typing import Any

import anyio
from anyio import from_thread, to_thread
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from pydantic_core import to_json

from forven_actors.operations.operation import Lane
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from serve_app.mcp.tools import LANGUAGE, TOOLS

INSTRUCTIONS = """
    Backtests and breeds trading strategies in the user's workspace. Ratios are fractions, and Sharpe ratios annual.
    You work on each market's open bars. Its latest bars are sealed, and of those you learn only a verdict's word.
    Figures on open bars flatter a rule that was chosen on them, so never present one as proven: give the user its id.
    Only they can judge it on the sealed bars, with `forven gauntlet ID`, or trade it.
"""


def build_server(config: HiveConfig) -> Server[Any]:
    searching = anyio.Lock()

    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        reads = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
        adds = types.ToolAnnotations(destructive_hint=False, open_world_hint=False)
        language = types.Tool(
            name="language",
            description="How to write a strategy, with every function.",
            input_schema={"type": "object", "properties": {}},
            annotations=reads,
        )
        operations = [
            types.Tool(
                name=name,
                description=tool.description,
                input_schema=tool.arguments.model_json_schema(),
                annotations=reads if tool.operation.lane is Lane.READ else adds,
            )
            for name, tool in TOOLS.items()
        ]
        return types.ListToolsResult(tools=[language, *operations])

    async def answer(context: ServerRequestContext[Any], name: str, arguments: dict[str, Any]) -> str:
        if name == "language":
            return LANGUAGE
        if name not in TOOLS:
            raise NotFoundError(f"There is no tool {name[:100]!r}.{did_you_mean(name[:100], TOOLS)}")
        reports = count(1)  # The protocol's progress must rise, and a search has several tasks.

        def progress(task: str, done: int, total: int, note: str) -> None:
            from_thread.check_cancelled()  # which unwinds a search as Ctrl-C does, so that it can resume
            from_thread.run(context.session.report_progress, next(reports), None, f"{task} {done}/{total}")

        async with searching if TOOLS[name].operation.is_job() else nullcontext():
            result = await to_thread.run_sync(TOOLS[name].run, arguments, config, progress)
        return to_json(result, inf_nan_mode="null").decode()

    async def call_tool(
        context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Of any error but a ForvenError, the SDK tells the client nothing."""
        try:
            text, failed = await answer(context, call.name, call.arguments or {}), False
        except ForvenError as error:
            text, failed = str(error), True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    return Server(
        "forven",
        version=metadata.version("forven-actors"),
        instructions=inspect.cleandoc(INSTRUCTIONS),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(config: HiveConfig) -> None:
    """Until the client closes stdin."""

    async def run() -> None:
        server = build_server(config)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(run)
