"""One streamed reply from the configured model, paid for whatever becomes of it.

It is put in a form that is safe to store, to act on and to send back.
"""

import json
import math
import re
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.exceptions import ModelConnectionError, ModelTimeoutError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.messages.tool import ToolCall, ToolCallChunk
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langsmith import tracing_context

from daemon.models.endpoint import Endpoint, ModelError, OverBudgetError, cost_usd, is_priced
from forven_core.config.models import ModelsConfig
from forven_core.store import Store
from forven_core.store.spend import Charge, Payer, Spend

_IDENTIFIER = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what both providers accept as a name or an id
# Reasons for stopping, as langchain names them or else as compatible servers do. Any other is a failure.
WHOLE = ("stop", "tool_call", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use")
TRUNCATED = ("length", "context_exceeded", "max_tokens", "model_length")
_CHARACTERS_A_TOKEN = 3  # English runs to about four, so an estimate errs on the high side
_MOST_CHARACTERS_A_TOKEN = 16
_KEY_WITHHELD = "No key is sent to another machine over plain HTTP: give an https FORVEN_LLM_BASE_URL."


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


class LanguageModel:
    """Safe to share between threads."""

    def __init__(self, endpoint: Endpoint, store: Store, config: ModelsConfig) -> None:
        self.endpoint, self.config = endpoint, config
        self.spend = Spend(store)
        self._clock = store.clock

    def is_priced(self) -> bool:
        """If not, it is charged at `unknown_price`."""
        return is_priced(self.endpoint, self.config, self._clock.now())

    def check_daily_cap(self) -> None:
        """Raises OverBudgetError once background work has used up the day's money."""
        cap_usd = self.config.agent_daily_cost_cap_usd
        if cap_usd and (spent := self.spend.today()) >= cap_usd:
            raise OverBudgetError(
                f"Background work has cost ${spent:,.2f} today, and the cap is ${cap_usd:,.2f}. "
                "It resumes at midnight UTC, or raise models.agent_daily_cost_cap_usd."
            )

    def stream(
        self,
        messages: Sequence[BaseMessage],
        tools: Sequence[BaseTool],
        account: Payer,
        *,
        may_call: bool = True,
    ) -> Iterator[str | Reply]:
        """Text as it arrives and then the Reply, or else ModelError. It checks no budget: `tool_loop` does."""
        schemas = [convert_to_openai_tool(tool) for tool in tools]
        sent = len(str(schemas)) + sum(
            len(f"{each.content}{getattr(each, 'tool_calls', '')}") for each in messages
        )
        # Entered before asking, so that a process killed in mid-reply has still paid for its prompt.
        entry = self.spend.add(
            self.endpoint.label, account, self._charge(AIMessageChunk(content=""), sent, 0)
        )
        chunks: list[AIMessageChunk] = []
        whole, received = AIMessageChunk(content=""), 0
        try:
            with closing(self._chunks(messages, schemas, may_call)) as arriving:
                for chunk in arriving:
                    chunks.append(chunk)
                    received += len(chunk.text) + sum(
                        len(call["args"] or "") for call in chunk.tool_call_chunks
                    )
                    if max(received, len(chunks)) > self.config.max_output_tokens * _MOST_CHARACTERS_A_TOKEN:
                        raise ValueError("the reply ran far past models.max_output_tokens")
                    if chunk.text:
                        yield encodable(chunk.text)
            if (reason := finish_reason(chunks)) is None:
                raise ValueError("the reply was cut off")
            whole = add_ai_message_chunks(*chunks)
            if reason not in (*WHOLE, *TRUNCATED):
                raise ValueError(f"the reply was cut off, with the reason {reason!r}")
        except Exception as error:  # the clients raise anything from KeyError up at a server's bad output
            if not chunks and _never_began(error):
                sent = 0
            raise self._failure(error) from error
        finally:
            charge = self._charge(whole, sent, received)
            self.spend.correct(entry, charge)
        yield read_reply(whole, charge, reason in TRUNCATED)

    @cached_property
    def _client(self) -> BaseChatModel:
        return self.endpoint.client(self.config)

    def _chunks(
        self, messages: Sequence[BaseMessage], schemas: list[dict[str, Any]], may_call: bool
    ) -> Generator[AIMessageChunk, None, None]:
        # The tools stay listed even when they may not be called, since the history refers to them.
        none: Any = {"type": "none"} if self.endpoint.provider == "anthropic" else "none"
        client = self._client
        bound = client.bind_tools(schemas, tool_choice=None if may_call else none) if schemas else client
        chunks = bound.stream(list(messages))
        while True:
            # A step at a time, so that the setting never leaks into the caller's own context.
            with tracing_context(enabled=False):
                chunk = next(chunks, None)
            if chunk is None:
                return
            assert isinstance(chunk, AIMessageChunk)
            yield chunk

    def _charge(self, whole: AIMessageChunk, sent: int, received: int) -> Charge:
        usage: Mapping[str, Any] = whole.usage_metadata or {}
        reported = [max(0, min(usage.get(side, 0), 10**9)) for side in ("input_tokens", "output_tokens")]
        tokens_in = reported[0] or math.ceil(sent / _CHARACTERS_A_TOKEN)
        tokens_out = reported[1] or math.ceil(received / _CHARACTERS_A_TOKEN)
        return Charge(
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cost_usd=cost_usd(self.endpoint, self.config, tokens_in, tokens_out, self._clock.now()),
            estimated=[tokens_in, tokens_out] != reported,
        )

    def _failure(self, error: Exception) -> ModelError:
        cause = " ".join(encodable(str(error)).split()) or type(error).__name__
        if key := self.endpoint.api_key:
            cause = cause.replace(key, "***")
        advice = {
            401: "Check the key." if self.endpoint.may_have_key else _KEY_WITHHELD,
            404: "Check FORVEN_LLM_MODEL and FORVEN_LLM_BASE_URL.",
            **dict.fromkeys(range(301, 309), "Redirects are not followed: check FORVEN_LLM_BASE_URL."),
            429: "Wait, or check the account's limits.",
        }.get(getattr(error, "status_code", 0), "Check the server, and try again.")
        return ModelError(f"{self.endpoint.label} gave no answer: {cause[:300].rstrip('.')}. {advice}")


def _never_began(error: Exception) -> bool:
    """A request that timed out may have been worked on, and billed."""
    unreachable = isinstance(error, ModelConnectionError) and not isinstance(error, ModelTimeoutError)
    return unreachable or getattr(error, "status_code", 0) >= 300
