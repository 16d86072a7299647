"""What every request passes before a byte of its body is read: access, then the limit on its size."""

from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forven_core.errors import ForvenError
from serve_app.access import READING, SIGN_IN_PAGE, Access, UnauthorizedError
from serve_app.api.errors import answer
from serve_app.api.redaction import Redactor

MAX_BODY_BYTES = 1_000_000
MAX_UPLOAD_BYTES = 500_000_000
UPLOADS = (
    "/api/markets",
    "/api/markets/check",
    "/api/imprints",
    "/api/assessments",
    "/previews/upload",
    "/assess",
    "/api/chains",
    "/api/news",
)

_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "SAMEORIGIN"}


class Gate:
    def __init__(self, app: ASGIApp, access: Access, redact: Redactor) -> None:
        self._app, self._access, self._redact = app, access, redact

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        request, method = HTTPConnection(scope), scope["method"]
        path = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
        is_upload = path in UPLOADS and request.headers.get("content-type", "").startswith("multipart/")
        limit, received = MAX_UPLOAD_BYTES if is_upload else MAX_BODY_BYTES, 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, limit)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if path.startswith("/api/"):
                    headers.setdefault("Cache-Control", "no-store")
            await send(message)

        try:
            request.state.level = self._access.admit(request, method, path)
            declared = request.headers.get("content-length", "")
            _check_size(int(declared[:20]) if declared.isdecimal() else 0, limit)
        except (ForvenError, HTTPException) as error:
            return await self._refusal(error, method, path, request.url.query)(scope, receive, with_headers)
        await self._app(scope, counted, with_headers)

    def _refusal(self, error: Exception, method: str, path: str, query: str) -> Response:
        is_page = method in READING and not path.startswith("/api/") and path != SIGN_IN_PAGE
        if isinstance(error, UnauthorizedError) and is_page:
            wanted = quote(path) + f"?{query}" * bool(query)
            return RedirectResponse(SIGN_IN_PAGE + f"?{urlencode({'next': wanted})}" * (wanted != "/"), 303)
        return answer(error, self._redact)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The body is over {limit:,} bytes. Send less, or gzip a file.")
