"""Whether the hive is well, and a halt, which answers without waiting for a slow venue."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from fastapi import APIRouter, Request

from daemon.floor import halting
from forven_actors.hosting.records import Health
from forven_actors.operations.operation import Lane, Level
from forven_actors.operations.trading import HaltTrading
from forven_core.model import Model
from forven_core.store import Halt, Store
from serve_app.api.backend import AppBackend, Backend
from serve_app.api.binding import fields_model

router = APIRouter()
_SOURCE = "operator"
_PATIENCE_SECONDS = 0.5
_UNDER_WAY = "It is not yet known that every position is closed. See /api/risk."

_log = logging.getLogger(__name__)
_flattening = ThreadPoolExecutor(thread_name_prefix="flatten")


_Stop = fields_model(HaltTrading)


class Alive(Model):
    """All that is said to a caller who lacks the API key."""

    status: Literal["ok", "degraded"]


@router.get("/health", tags=["Control"])
async def get_health(request: Request, backend: AppBackend) -> Health | Alive:
    health = await backend.run(Lane.JOB, backend.host.health)
    return Alive(status=health.status) if request.state.level is Level.OPEN else backend.redact(health)


@router.post("/halt", tags=["Floor"])
async def halt(backend: AppBackend, body: _Stop | None = None) -> halting.Halting:  # type: ignore[valid-type]
    """The halt is in force when this answers. Closing positions at a slow venue goes on afterwards."""
    reason, deadline = HaltTrading(**dict(body or {})).reason, time.monotonic() + _PATIENCE_SECONDS
    latched = await backend.act(Lane.HALT, halting.latch, reason, _SOURCE)
    closing = asyncio.wrap_future(_flattening.submit(_flatten, backend, latched))
    await asyncio.wait([closing], timeout=deadline - time.monotonic())
    finished = closing.result() if closing.done() else None
    return backend.redact(finished or halting.Halting(halt=latched, flat=False, remaining=[_UNDER_WAY]))


def _flatten(backend: Backend, latched: Halt) -> halting.Halting | None:
    """The caller may have had its answer already, so what is left open also goes to the activity log."""
    try:
        with Store(backend.store.home) as store:
            result = halting.flatten(store, backend.config, latched)
            if not result.flat:
                store.events.add("halt_incomplete", f"Not flat after the halt. {' '.join(result.remaining)}")
            return result
    except Exception:
        _log.exception("Closing positions after a halt failed")
        return None
