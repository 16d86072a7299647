"""Whether the hive is well, and how much it does unasked."""

from typing import Literal

from fastapi import APIRouter, Request
from pydantic import Field

from forven_actors.hosting.records import Health
from forven_actors.operations.listings import ModeResult, autonomy
from forven_core.model import Model
from serve_app.access import Level
from serve_app.api.backend import Hive, Lane
from serve_app.api.inputs import Body

router = APIRouter(tags=["Control"])


class Alive(Model):
    """All that is said to a caller who lacks the API key."""

    status: Literal["ok", "degraded"]


class NewMode(Body):
    mode: str = Field(description="observe (or manual), semi or auto.", examples=["semi"])


@router.get("/health")
async def get_health(request: Request, hive: Hive) -> Health | Alive:
    health = await hive.run(Lane.JOBS, hive.host.health)
    return Alive(status=health.status) if request.state.level is Level.OPEN else hive.redact(health)


@router.get("/mode")
def get_mode(hive: Hive) -> ModeResult:
    return autonomy(hive.store, hive.config)


@router.put("/mode")
async def set_mode(body: NewMode, hive: Hive) -> ModeResult:
    return await hive.act(Lane.QUICK, autonomy, hive.config, body.mode)
