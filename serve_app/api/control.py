"""Whether the hive is well."""

from typing import Literal

from fastapi import APIRouter, Request

from forven_actors.hosting.records import Health
from forven_actors.operations.operation import Lane, Level
from forven_core.model import Model
from serve_app.api.backend import AppBackend

router = APIRouter(tags=["Control"])


class Alive(Model):
    """All that is said to a caller who lacks the API key."""

    status: Literal["ok", "degraded"]


@router.get("/health")
async def get_health(request: Request, backend: AppBackend) -> Health | Alive:
    health = await backend.run(Lane.JOB, backend.host.health)
    return Alive(status=health.status) if request.state.level is Level.OPEN else backend.redact(health)
