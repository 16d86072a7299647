"""A model's reply, put in a form that is safe to store, to act on and to send back."""

import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import ToolCall, ToolCallChunk

from forven_core.store.spend import Charge

_IDENTIFIER = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what both providers accept as a name or an id
# Reasons for stopping, as langchain names them or else as compatible servers do. Any other is a failure.
WHOLE = ("stop", "tool_call", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use")
TRUNCATED = ("length", "context_exceeded", "max_tokens", "model_length")


@dataclass(frozen=True)
class ToolCallRequest:
    """`fault` says why the call cannot be run as written; its arguments are then empty."""

    id: str
    name: str
    arguments: dict[str, Any]
    fault: str = ""

    def as_tool_call(self) -> ToolCall:
        return ToolCall(type="tool_call", id=self.id, name=self.name, args=self.arguments)


@dataclass(frozen=True)
class Reply:
    """`message` is for the next request. `truncated` means that it ran out of tokens or of context."""

    text: str
    calls: list[ToolCallRequest]
    charge: Charge
    truncated: bool
    message: AIMessage


def encodable(text: str) -> str:
    """JSON can carry half a surrogate pair, which neither SQLite nor a terminal takes."""
    return text.encode(errors="replace").decode()


def finish_reason(chunks: Sequence[AIMessageChunk]) -> str | None:
    """None if the stream ended before the server said why. The clients raise nothing for that."""
    for chunk in reversed(chunks):
        if reason := chunk.response_metadata.get("normalized_finish_reason"):
            return str(chunk.response_metadata["finish_reason"] if reason == "other" else reason)
    return None


def read_reply(whole: AIMessageChunk, charge: Charge, truncated: bool) -> Reply:
    text = encodable(whole.text)
    calls: list[ToolCallRequest] = []
    for chunk in whole.tool_call_chunks:
        calls.append(_call(chunk, {call.id for call in calls}))
    # Providers want their reasoning blocks back unchanged, but refuse a history that holds a broken call.
    content = whole.content
    ids_kept = [call.id for call in calls] == [chunk["id"] for chunk in whole.tool_call_chunks]
    if text != whole.text or not ids_kept or any(call.fault for call in calls):
        blocks = [each for each in content if isinstance(each, dict) and "thinking" in each.get("type", "")]
        content = [*blocks, *([text] if text.strip() else [])] if blocks else text
    message = AIMessage(content, tool_calls=[call.as_tool_call() for call in calls])
    return Reply(text, calls, charge, truncated, message)


def _call(chunk: ToolCallChunk, taken: set[str]) -> ToolCallRequest:
    call_id, name, written = chunk["id"] or "", chunk["name"] or "", chunk["args"] or "{}"
    if call_id in taken or not _IDENTIFIER.fullmatch(call_id):
        call_id = f"call_{uuid.uuid4().hex[:24]}"
    if not _IDENTIFIER.fullmatch(name):
        return ToolCallRequest(call_id, "unnamed", {}, f"{name[:64]!a} is not the name of a tool.")
    # Not langchain's own reading, which completes broken JSON: half a strategy would pass for a whole one.
    try:
        arguments = json.loads(written)
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict) or _nests_deeply(arguments):
        return ToolCallRequest(
            call_id, name, {}, f"The arguments {written[:200]!a} are not a JSON object. Send them again."
        )
    return ToolCallRequest(call_id, name, arguments)


def _nests_deeply(value: object, levels: int = 20) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(not levels or _nests_deeply(each, levels - 1) for each in inner)
