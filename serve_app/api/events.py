"""Server-sent events, each one JSON object with a `type`, and the activity log as a stream of them."""

from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Header, Query
from pydantic_core import to_json
from sse_starlette import EventSourceResponse

from forven_actors.operations.pipeline import ListEvents
from forven_core.store.rows import MAX_INTEGER
from serve_app.api.backend import AppBackend

_STALLED_SECONDS = 60
router = APIRouter(prefix="/events", tags=["Events"])

_POLL_SECONDS = 0.25  # Any process may add an event, and SQLite tells no one.
_BATCH = 200
_After = Annotated[int | None, Query(ge=0, le=MAX_INTEGER, description="An event's id.")]


def frame(document: Mapping[str, Any], id: int | None = None) -> bytes:
    data = to_json(document, inf_nan_mode="null", ensure_ascii=True)
    return (b"" if id is None else b"id: %d\n" % id) + b"data: %s\n\n" % data


def stream(frames: AsyncIterator[bytes]) -> EventSourceResponse:
    return EventSourceResponse(frames, sep="\n", send_timeout=_STALLED_SECONDS)


@router.get("/stream", response_class=EventSourceResponse)
def stream_events(
    backend: AppBackend,
    after: _After = None,
    kind: str | None = None,
    subject: str | None = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_INTEGER)] = None,
) -> EventSourceResponse:
    """A `ready` frame, then an `event` frame for each event from now on, or after the one named."""
    start = next(each for each in (last_event_id, after, backend.store.events.last_id()) if each is not None)
    following = partial(ListEvents, kind=kind, subject=subject, limit=_BATCH)

    async def frames(last: int) -> AsyncIterator[bytes]:
        yield frame({"type": "ready", "last_id": last}, last)
        while True:
            found = backend.redact(await backend.perform(following(after=last)))
            last = found.last_id
            for event in found.events:
                yield frame({"type": "event", **event.model_dump(mode="json")}, event.id)
            if len(found.events) < _BATCH:
                await anyio.sleep(_POLL_SECONDS)

    return stream(frames(start))
