"""Server-sent events, each one JSON object with a `type`."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from pydantic_core import to_json
from sse_starlette import EventSourceResponse

_STALLED_SECONDS = 60


def frame(document: Mapping[str, Any], id: int | None = None) -> bytes:
    data = to_json(document, inf_nan_mode="null", ensure_ascii=True)
    return (b"" if id is None else b"id: %d\n" % id) + b"data: %s\n\n" % data


def stream(frames: AsyncIterator[bytes]) -> EventSourceResponse:
    return EventSourceResponse(frames, sep="\n", send_timeout=_STALLED_SECONDS)
