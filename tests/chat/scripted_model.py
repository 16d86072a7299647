"""A server on loopback that speaks OpenAI's and Anthropic's streaming protocols, with scripted replies.

    with ScriptedModel("openai") as server:
        server.script(Say(calls=[("a_tool", {"x": 1})]), Refuse(429), Say("Done."))
        ...  # run the product with `server.environment`; then read `server.requests`

A script's entry may also be a function from the request's body to a reply. The last entry repeats.
"""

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
    truncated: bool = False
    pause: Callable[[], object] | None = None  # runs after the first word has been sent


@dataclass
class Refuse:
    status: int
    message: str = "Refused."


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
            if "messages" in body and (fault := _fault_in(body)):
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
    yield frame({}, "length" if reply.truncated else "tool_calls" if reply.calls else "stop")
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
    reason = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
    yield frame("message_delta", delta={"stop_reason": reason, "stop_sequence": None}, usage=usage)
    yield frame("message_stop")


def _responses(reply, calls):
    """OpenAI's newer protocol, which its client chooses for some of OpenAI's own models."""

    def frame(kind, **fields):
        return f"data: {json.dumps({'type': f'response.{kind}', **fields})}\n\n"

    response = {"id": "resp_1", "object": "response", "created_at": 0, "model": "m", "output": []}
    yield frame("created", response=response | {"status": "in_progress"})
    for word in _words(reply):
        yield frame("output_text.delta", item_id="msg_1", output_index=0, content_index=0, delta=word)
    for index, call_id, name, halves in calls:
        item = {
            "type": "function_call",
            "id": f"fc_{index}",
            "call_id": call_id,
            "name": name,
            "arguments": "",
        }
        yield frame("output_item.added", output_index=index + 1, item=item)
        for half in halves:
            yield frame(
                "function_call_arguments.delta", item_id=item["id"], output_index=index + 1, delta=half
            )
    if not reply.cut:
        names = ("input_tokens", "output_tokens", "total_tokens")
        usage = dict(zip(names, (*reply.usage, sum(reply.usage)), strict=True))
        yield frame("completed", response=response | {"status": "completed", "usage": usage})
