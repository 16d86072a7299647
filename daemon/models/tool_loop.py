"""The bounded loop in which a model reasons, calls tools and reads their results (ReAct, Yao et al. 2022)."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langsmith import tracing_context
from pydantic import ValidationError

from daemon.models.endpoint import ModelError
from daemon.models.language_model import LanguageModel, Reply, ToolCallRequest, encodable
from forven_core.errors import ForvenError, WorkspaceError
from forven_core.store.spend import Payer

MAX_TOOL_ROUNDS = 8
MAX_CALLS_A_ROUND = 8
MAX_RESULT_CHARACTERS = 50_000
_LAST_ROUND = "No tool rounds are left. Give your final answer now, in words."

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    call: ToolCallRequest
    output: str
    ok: bool


Step = str | Reply | ToolCallRequest | Result


def tool_loop(
    model: LanguageModel,
    messages: Sequence[BaseMessage],
    tools: Sequence[BaseTool],
    account: Payer,
    *,
    max_rounds: int = MAX_TOOL_ROUNDS,
    check_budget: Callable[[], object] | None = None,
) -> Iterator[Step]:
    """Each round yields text as it arrives, the Reply, and then each call followed by its Result.

    The last step is a Reply with no calls, after at most `max_rounds` + 1 requests. `check_budget` runs before
    each request and raises to stop; by default it is the daily cap. A failed request raises ModelError, and so
    does a truncated Reply, once it has been yielded without its calls.
    A tool refuses by raising ForvenError, whose text the model is shown.
    """
    history = list(messages)
    for rounds_left in range(max_rounds, -1, -1):
        (check_budget or model.check_daily_cap)()
        if max_rounds and not rounds_left:
            history.append(HumanMessage(_LAST_ROUND))
        for step in model.stream(history, tools, account, may_call=rounds_left > 0):
            if isinstance(step, Reply):
                reply = step
            else:
                yield step
        if not rounds_left or reply.truncated:
            reply = replace(reply, calls=[], message=AIMessage(reply.text))
        yield reply
        if reply.truncated:
            raise ModelError(
                f"The reply of {model.endpoint.label} was cut off by models.max_output_tokens or by the "
                "model's context limit. Raise the setting, or use a model with a longer context."
            )
        if not reply.calls:
            return
        history.append(reply.message)
        for position, call in enumerate(reply.calls):
            yield call
            if position < MAX_CALLS_A_ROUND:
                result = _run(call, tools)
            else:
                result = Result(call, f"Not run: a round takes at most {MAX_CALLS_A_ROUND} calls.", False)
            history.append(tool_message(call.id, result.output, result.ok))
            yield result


def answer(
    model: LanguageModel,
    messages: Sequence[BaseMessage],
    tools: Sequence[BaseTool],
    account: Payer,
    *,
    max_rounds: int = MAX_TOOL_ROUNDS,
) -> str:
    """The loop's final text, which may be empty, for background work that nobody watches."""
    steps = tool_loop(model, messages, tools, account, max_rounds=max_rounds)
    return [step.text for step in steps if isinstance(step, Reply)][-1]


def tool_message(call_id: str, output: str, ok: bool) -> ToolMessage:
    return ToolMessage(output or "(nothing)", tool_call_id=call_id, status="success" if ok else "error")


def _run(call: ToolCallRequest, tools: Sequence[BaseTool]) -> Result:
    try:
        tool = _chosen(call, tools)
        with tracing_context(enabled=False):
            message = tool.invoke(call.as_tool_call())
        output, ok = message.text, message.status == "success"
    except WorkspaceError:
        raise  # The model can do nothing about it, and its text names the server's folders.
    except (ForvenError, ToolException) as error:
        output, ok = f"Error: {error}", False
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors()[:5])
        output, ok = f"Error: {' '.join(faults)}", False
    except Exception:
        # The fault's own text could hold anything, so it goes to the operator and not to the model.
        _log.exception("The tool %s failed", call.name)
        output, ok = "Error: the tool failed, through no fault of its arguments.", False
    return Result(call, encodable(output[:MAX_RESULT_CHARACTERS]), ok)


def _chosen(call: ToolCallRequest, tools: Sequence[BaseTool]) -> BaseTool:
    if call.fault:
        raise ToolException(call.fault)
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        names = ", ".join(tool.name for tool in tools) or "none"
        raise ToolException(f"There is no tool '{call.name}'. The tools are: {names}.")
    for name in sorted(call.arguments.keys() - tool.args.keys()):
        raise ToolException(
            f"{tool.name} has no argument {name[:64]!r}. It takes: {', '.join(tool.args) or 'none'}."
        )
    return tool
