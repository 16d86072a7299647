"""An HTTP server on loopback that plays a venue, keeps its requests, and fails on cue.

A venue (see venues.py) is an object whose `answer(request)` returns a JSON document or a Reply.
"""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    params: dict  # the query and the body together
    headers: dict

    @property
    def topic(self):
        """The path's last word or, where one path serves everything, the body's `type`."""
        return self.params["type"] if self.path.endswith("/info") else self.path.rsplit("/", 1)[-1]


@dataclass
class Reply:
    body: object = ""  # text is sent as it is, and anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


SILENCE = Reply()  # nothing is sent until the server stops
CUT_SHORT = Reply("[[", headers={"Content-Length": "1000", "Connection": "close"})


@dataclass
class _Fault:
    applies: Callable[[Request], bool]
    reply: Reply
    after: int
    times: float


class Loopback(ThreadingHTTPServer):
    def __init__(self, venue):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.venue = venue
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.faults = []
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def server_bind(self):
        """Binds without looking up the host's name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def stop(self):
        if not self.stopped.is_set():
            self.stopped.set()
            self.shutdown()
            self.server_close()

    def fail(self, reply, topic=None, after=0, times=float("inf")):
        """Sends `reply` to requests on `topic`, or to all, once `after` of them have been served."""
        self.faults.append(_Fault(lambda request: topic in (None, request.topic), reply, after, times))

    def asked(self, topic):
        return [request.params for request in self.requests if request.topic == topic]

    def reply_to(self, request):
        self.requests.append(request)
        for fault in self.faults:
            if fault.applies(request):
                fault.after -= 1
                if -fault.times <= fault.after < 0:
                    return fault.reply
        answer = self.venue.answer(request)
        return answer if isinstance(answer, Reply) else Reply(answer)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client gave up, or was killed
            super().handle()

    def _serve(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        is_json = "json" in self.headers.get("Content-Type", "")
        params = dict(parse_qsl(url.query)) | (
            json.loads(sent) if sent and is_json else dict(parse_qsl(sent))
        )
        reply = self.server.reply_to(Request(self.command, url.path, params, dict(self.headers)))
        if reply is SILENCE:
            self.server.stopped.wait()
            self.close_connection = True
            return
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        usual = {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            "Date": self.date_time_string(self.server.venue.now),
        }
        self.send_response_only(reply.status)
        for name, value in (usual | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = _serve
