"""The chat about one strategy."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable
from typing import Any

from fastapi import APIRouter, Request
from pydantic import Field
from sse_starlette import EventSourceResponse

from daemon.deepdive.chat import Deepdive
from forven_actors.operations.operation import Lane, Level
from forven_core.model import Model
from forven_core.store.edits import Edit
from forven_core.store.threads import Message, Thread
from serve_app.access import require
from serve_app.api.backend import AppBackend, Backend
from serve_app.api.errors import Failure
from serve_app.api.events import frame, stream
from serve_app.api.inputs import MAX_PAGE, Body, Limit, Offset

router = APIRouter(prefix="/deepdive", tags=["Deep-dive"])

_PAUSE_SECONDS_PER_TURN, _LONGEST_PAUSE_SECONDS = 0.02, 0.25


class NewThread(Body):
    strategy_id: str


class NewMessage(Body):
    user_text: str


class CostCap(Body):
    cap_usd: float = Field(description="For each thread. 0 stops all chat.")


class ThreadPage(Model):
    threads: list[Thread]
    total: int
    offset: int


class Transcript(Model):
    thread: Thread
    messages: list[Message] = Field(description="Oldest first.")
    total: int
    offset: int


class Changes(Model):
    diff: str = Field(description="From the strategy that the thread was opened on to its current version.")
    edits: list[Edit]
    total: int
    offset: int


@router.post("/threads")
async def open_thread(body: NewThread, request: Request, backend: AppBackend) -> Thread:
    """The strategy's active thread, made if there is none."""
    by_reader = request.state.level < Level.OPERATOR
    return await backend.run(Lane.QUICK, backend.deepdive.threads.open, body.strategy_id, by_reader)


@router.get("/threads")
def list_threads(strategy_id: str, backend: AppBackend, limit: Limit = 100, offset: Offset = 0) -> ThreadPage:
    """A strategy's threads, newest first."""
    threads = _reader(backend).threads
    found = threads.list(strategy_id, limit, offset)
    return ThreadPage(threads=found, total=threads.count(strategy_id), offset=offset)


@router.post(
    "/threads/{thread_id}/send",
    response_class=EventSourceResponse,
    responses={503: {"description": "No model is set.", "model": Failure}},
)
async def send_message(
    thread_id: str, body: NewMessage, request: Request, backend: AppBackend
) -> EventSourceResponse:
    """Streams the turn, which runs to its end and is stored even if the caller leaves.

    In the operator's thread, this takes the operator key.
    """
    await backend.run(Lane.READ, _require_owner, request, backend, thread_id)
    by_reader = request.state.level < Level.OPERATOR
    turn = await backend.run(Lane.QUICK, backend.deepdive.send, thread_id, body.user_text, by_reader)
    return stream(_frames(backend, turn))


@router.get("/threads/{thread_id}/messages")
def list_messages(
    thread_id: str, backend: AppBackend, limit: Limit = MAX_PAGE, offset: Offset = 0
) -> Transcript:
    threads = _reader(backend).threads
    backend.deepdive.threads.close_cut_off_turn(thread_id)
    found = backend.redact.transcript(threads.messages(thread_id, limit, offset))
    return Transcript(
        thread=threads.get(thread_id), messages=found, total=threads.length(thread_id), offset=offset
    )


@router.post("/threads/{thread_id}/archive")
async def archive_thread(thread_id: str, request: Request, backend: AppBackend) -> Thread:
    """Makes the thread read-only. If the operator opened it or wrote in it, this takes the operator key."""
    await backend.run(Lane.READ, _require_owner, request, backend, thread_id)
    return await backend.run(Lane.QUICK, backend.deepdive.threads.archive, thread_id)


@router.get("/threads/{thread_id}/edits")
def list_edits(thread_id: str, backend: AppBackend, limit: Limit = 100, offset: Offset = 0) -> Changes:
    edits = _reader(backend).edits
    found = edits.list(thread_id, limit, offset)
    return Changes(diff=edits.diff(thread_id), edits=found, total=edits.count(thread_id), offset=offset)


@router.post("/threads/{thread_id}/undo")
async def undo_edit(thread_id: str, request: Request, backend: AppBackend) -> Edit:
    """Takes back the thread's last edit. In the operator's thread, this takes the operator key."""
    await backend.run(Lane.READ, _require_owner, request, backend, thread_id)
    return await backend.run(Lane.QUICK, backend.deepdive.edits.undo, thread_id)


@router.get("/cost-cap")
def get_cost_cap(backend: AppBackend) -> CostCap:
    return CostCap(cap_usd=_reader(backend).cost_cap())


@router.put("/cost-cap")
async def set_cost_cap(body: CostCap, backend: AppBackend) -> CostCap:
    """It holds for every thread, so it takes the operator key."""
    return CostCap(cap_usd=await backend.run(Lane.QUICK, backend.deepdive.set_cost_cap, body.cap_usd))


def _require_owner(request: Request, backend: Backend, thread_id: str) -> None:
    if not _reader(backend).threads.is_readers(thread_id):
        require(request.state.level, Level.OPERATOR)


def _reader(backend: Backend) -> Deepdive:
    """On the store for reads, so that it does not queue behind turns that are being stored."""
    return Deepdive(backend.store, backend.config)


async def _frames(backend: Backend, turn: Iterable[dict[str, Any]]) -> AsyncIterator[bytes]:
    """Each write costs a message through Serve's proxy, so the more turns run, the more frames share one."""
    heard: deque[bytes] = deque()

    def listen() -> None:
        for event in turn:
            heard.append(frame(backend.redact(event) if event["type"] == "error" else event))

    listening = asyncio.create_task(backend.run(Lane.CHAT, listen))
    while heard or not listening.done():
        turns = max(backend.lanes[Lane.CHAT].borrowed_tokens, 1)
        await asyncio.wait([listening], timeout=min(turns * _PAUSE_SECONDS_PER_TURN, _LONGEST_PAUSE_SECONDS))
        if heard:
            yield b"".join(heard.popleft() for _ in range(len(heard)))
    await listening
