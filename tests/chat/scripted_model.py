"""A server on loopback that speaks OpenAI's and Anthropic's streaming protocols, with scripted replies.

    with ScriptedModel("openai") as server:
        server.script(Say(calls=[("a_tool", {"x": 1})]), Refuse(429), Say("Done."))
        ...  # run the product with `server.environment`; then read `server.requests`

A script's entry may also be a function from the request's body to a reply. The last entry repeats.
"""

import itertools
import json
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROVIDERS = ("openai", "anthropic")


@dataclass
class Say:
    """A call is (name, arguments), or (name, arguments, id); arguments given as text are sent as they are."""

    text: str = ""
    calls: Sequence[tuple] = ()
    usage: tuple[int, int] | None = (1000, 100)
    cut: str | None = None  # before the reply's end: "close" ends the body properly, and "drop" does not
    reason: str | None = None  # for stopping, in the protocol's own word, if not the usual one
    pause: Callable[[], object] | None = None  # runs after the first word has been sent


@dataclass
class Refuse:
    status: int
    message: str = "Refused."
    location: str | None = None


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, provider="openai", name="scripted"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.label = provider, f"{provider}:{name}"
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {
            "FORVEN_LLM_MODEL": self.label,
            "FORVEN_LLM_BASE_URL": self.url + ("/v1" if provider == "openai" else ""),
            f"{provider.upper()}_API_KEY": "scripted-key",
        }
        self.requests, self.paths = [], []
        self._replies, self._lock = [Say("Hello.")], threading.Lock()

    def script(self, *replies):
        self._replies = list(replies)

    def reply_to(self, path, body):
        with self._lock:
            self.paths.append(path)
            self.requests.append(body)
            number = len(self.requests)
            check = _fault_in_items if "input" in body else _fault_in
            if body.keys() & {"input", "messages"} and (fault := check(body)):
                return number, Refuse(400, fault)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        return number, reply(body) if callable(reply) else reply

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def tool_results(body):
    """(call id, text) of each tool result in a request, in either protocol."""
    found = [(each["tool_call_id"], each["content"]) for each in body["messages"] if each["role"] == "tool"]
    return found + [(each["tool_use_id"], each["content"]) for each in _blocks(body, "tool_result")]


def tool_names(body):
    return [tool.get("function", tool)["name"] for tool in body.get("tools", [])]


def _blocks(body, kind):
    lists = (each["content"] for each in body["messages"] if isinstance(each["content"], list))
    return [block for blocks in lists for block in blocks if block["type"] == kind]


def _fault_in(body):
    """The providers refuse a history with an unanswered call, or with an empty message."""
    calls = [call for each in body["messages"] for call in each.get("tool_calls", [])]
    if [call["id"] for call in calls + _blocks(body, "tool_use")] != [each for each, _ in tool_results(body)]:
        return "Each tool call needs one result."
    if not all(each["content"] or each.get("tool_calls") for each in body["messages"]):
        return "A message is empty."
    return None


def _fault_in_items(body):
    """What the Responses API refuses. With `store` off, it knows no earlier item by its id alone."""
    calls, results = (
        [each["call_id"] for each in body["input"] if each.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    if calls != results:
        return "Each function call needs one output."
    if body.keys() & {"max_tokens", "max_completion_tokens"} or "include_usage" in body.get(
        "stream_options", {}
    ):
        return "Unknown parameter."
    if not all("name" in tool for tool in body.get("tools", [])):
        return "A tool has no name."
    reasoning = [each for each in body["input"] if each.get("type") == "reasoning"]
    if body.get("store") is False and not all(each.get("encrypted_content") for each in reasoning):
        return "A reasoning item was not found."
    return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        number, reply = self.server.reply_to(self.path, body)
        refused = isinstance(reply, Refuse)
        self.send_response(reply.status if refused else 200)
        self.send_header("Content-Type", "application/json" if refused else "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.send_header("Retry-After-Ms", "1")
        if refused and reply.location:
            self.send_header("Location", reply.location)
        self.end_headers()
        try:
            if refused:
                self._send(
                    json.dumps({"type": "error", "error": {"type": "error", "message": reply.message}})
                )
            else:
                protocols = {"completions": _openai, "responses": _responses, "messages": _anthropic}
                frames = protocols[self.path.rpartition("/")[2]]
                for frame in frames(reply, _calls(reply, number)):
                    self._send(frame)
            if refused or reply.cut != "drop":
                self._send("")
        except ConnectionError:
            pass  # The client has left.

    def _send(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


def _calls(reply, number):
    for index, (name, arguments, *given) in enumerate(reply.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        halves = text[: len(text) // 2], text[len(text) // 2 :]
        yield index, given[0] if given else f"call_{number}_{index}", name, halves


def _words(reply):
    for index, word in enumerate(re.findall(r"\S+\s*|\s+", reply.text)):
        yield word
        if reply.pause and not index:
            reply.pause()


def _openai(reply, calls):
    def frame(delta, finish=None, **more):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": choices}
        return f"data: {json.dumps(chunk | more)}\n\n"

    yield frame({"role": "assistant", "content": ""})
    for word in _words(reply):
        yield frame({"content": word})
    for index, call_id, name, (first, rest) in calls:
        opening = {"id": call_id, "type": "function", "function": {"name": name, "arguments": first}}
        yield frame({"tool_calls": [{"index": index, **opening}]})
        yield frame({"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
    if reply.cut:
        return
    yield frame({}, reply.reason or ("tool_calls" if reply.calls else "stop"))
    if reply.usage:
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        yield frame(None, usage=dict(zip(names, (*reply.usage, sum(reply.usage)), strict=True)))
    yield "data: [DONE]\n\n"


def _anthropic(reply, calls):
    def frame(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    def block(index, opening, deltas):
        yield frame("content_block_start", index=index, content_block=opening)
        for delta in deltas:
            yield frame("content_block_delta", index=index, delta=delta)
        yield frame("content_block_stop", index=index)

    usage = dict(zip(("input_tokens", "output_tokens"), reply.usage or (0, 0), strict=True))
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    yield frame("message_start", message=message | {"usage": usage | {"output_tokens": 0}})
    if reply.text:
        words = ({"type": "text_delta", "text": word} for word in _words(reply))
        yield from block(0, {"type": "text", "text": ""}, words)
    for index, call_id, name, halves in calls:
        opening = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        parts = ({"type": "input_json_delta", "partial_json": half} for half in halves)
        yield from block(index + bool(reply.text), opening, parts)
    if reply.cut:
        return
    reason = reply.reason or ("tool_use" if reply.calls else "end_turn")
    yield frame("message_delta", delta={"stop_reason": reason, "stop_sequence": None}, usage=usage)
    yield frame("message_stop")


def _responses(reply, calls):
    """OpenAI's Responses API: a reasoning item, a message, and an item for each call."""
    numbers, output = itertools.count(), []

    def frame(kind, **fields):
        event = {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"

    def item(opening, events, closing):
        yield frame("output_item.added", output_index=len(output), item=opening)
        for kind, fields in events:
            yield frame(kind, item_id=opening["id"], output_index=len(output), **fields)
        yield frame("output_item.done", output_index=len(output), item=opening | closing)
        output.append(opening | closing)

    def text_events(part):
        yield "content_part.added", {"content_index": 0, "part": part | {"text": ""}}
        for word in _words(reply):
            yield "output_text.delta", {"content_index": 0, "delta": word, "logprobs": []}
        yield "output_text.done", {"content_index": 0, "text": reply.text, "logprobs": []}
        yield "content_part.done", {"content_index": 0, "part": part}

    response = {"id": "resp_1", "object": "response", "created_at": 0, "model": "m", "output": []}
    begun, ended = {"status": "in_progress"}, {"status": "completed"}
    yield frame("created", response=response | begun)
    yield frame("in_progress", response=response | begun)
    yield from item({"type": "reasoning", "id": "rs_1", "summary": []}, [], {"encrypted_content": "sealed"})
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        yield from item(message | begun, text_events(part), ended | {"content": [part]})
    for index, call_id, name, halves in calls:
        call = {
            "type": "function_call",
            "id": f"fc_{index}",
            "call_id": call_id,
            "name": name,
            "arguments": "",
        }
        whole = {"arguments": "".join(halves)}
        events = [("function_call_arguments.delta", {"delta": half}) for half in halves]
        yield from item(call | begun, [*events, ("function_call_arguments.done", whole)], ended | whole)
    if reply.cut:
        return
    response["output"] = output
    if reply.usage:
        names = ("input_tokens", "output_tokens", "total_tokens")
        details = {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        response["usage"] = dict(zip(names, (*reply.usage, sum(reply.usage)), strict=True)) | details
    if reply.reason == "server_error":
        error = {"code": reply.reason, "message": "The model failed."}
        yield frame("failed", response=response | {"status": "failed", "error": error})
    elif reply.reason:
        why = {"status": "incomplete", "incomplete_details": {"reason": reply.reason}}
        yield frame("incomplete", response=response | why)
    else:
        yield frame("completed", response=response | ended)
