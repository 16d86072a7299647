"""The settings page."""

from fastapi import Response

from forven_actors.operations.operation import Level
from forven_actors.operations.settings import flattened
from serve_app.api.settings import get_settings
from serve_app.console.pages import Visiting, page_router

router = page_router()
_MAY_HOLD_SECRETS = ("://", "url", "webhook")  # in a setting's name or its value


@router.get("/settings")
def settings(visit: Visiting) -> Response:
    everything = flattened(visit.config.model_dump(mode="json", exclude={"home"}))
    others = {
        name: "(hidden)" if value and any(word in f"{name} {value}" for word in _MAY_HOLD_SECRETS) else value
        for name, value in everything.items()
        if visit.request.state.level is Level.OPERATOR
    }
    return visit.page("settings.html", others=visit.redact(others), **dict(get_settings(visit.backend)))
