"""Real money: its risk, stopping it, and whether it trades as it was backtested."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter
from pydantic import Field

from daemon.floor import halting
from daemon.floor.parity import Parity, parity
from daemon.floor.status import FloorStatus, status
from forven_core.store import Halt, Store
from serve_app.api.backend import Backend, Hive, Lane
from serve_app.api.inputs import Body, Confirmation

router = APIRouter(tags=["Floor"])

_SOURCE = "operator"
_PATIENCE_SECONDS = 0.5
_UNDER_WAY = "It is not yet known that every position is closed. See /api/risk."

_log = logging.getLogger(__name__)
_flattening = ThreadPoolExecutor(thread_name_prefix="flatten")


class Stop(Body):
    reason: str = "The operator asked."


class Resume(Confirmation):
    halt: int | None = Field(
        None, strict=True, description="The id of the halt that you saw, if one is in force."
    )


@router.get("/risk")
def get_risk(hive: Hive) -> FloorStatus:
    """The halt, the floor's health, each feed's age, each account's risk, and live positions."""
    return hive.redact(status(hive.store, hive.config))


@router.post("/halt")
async def halt(hive: Hive, body: Stop | None = None) -> halting.Halting:
    """The halt is in force when this answers. Closing positions at a slow venue goes on afterwards."""
    reason, deadline = (body or Stop()).reason, time.monotonic() + _PATIENCE_SECONDS
    latched = await hive.act(Lane.HALT, halting.latch, reason, _SOURCE)
    closing = asyncio.wrap_future(_flattening.submit(_flatten, hive, latched))
    await asyncio.wait([closing], timeout=deadline - time.monotonic())
    finished = closing.result() if closing.done() else None
    return hive.redact(finished or halting.Halting(halt=latched, flat=False, remaining=[_UNDER_WAY]))


@router.post("/resume")
async def resume(body: Resume, hive: Hive) -> halting.Resumption:
    """Lifts the halt and any daily halt. If `halt` is not the id of the halt in force, the answer is a 409."""
    return await hive.act(Lane.WAITING, halting.resume, hive.config, body.confirm, body.halt)


@router.get("/parity/{id}")
async def get_parity(id: str, hive: Hive) -> Parity:
    """Why an agent's forward results differ from its backtest. `id` is the agent's, or its strategy's."""
    return await hive.act(Lane.HEAVY, parity, id, hive.config.floor)


def _flatten(hive: Backend, latched: Halt) -> halting.Halting | None:
    """The caller may have had its answer already, so what is left open also goes to the activity log."""
    try:
        with Store(hive.store.home) as store:
            result = halting.flatten(store, hive.config, latched)
            if not result.flat:
                store.events.add("halt_incomplete", f"Not flat after the halt. {' '.join(result.remaining)}")
            return result
    except Exception:
        _log.exception("Closing positions after a halt failed")
        return None
