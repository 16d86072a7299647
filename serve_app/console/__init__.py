"""The web console: pages rendered from the store, whose controls call the HTTP API."""

from fastapi import FastAPI

from serve_app.console import (
    agents,
    assessing,
    assets,
    listings,
    markets,
    overview,
    research,
    settings,
    strategy,
    trading,
)
from serve_app.console.pages import Console, unknown_address


def install(app: FastAPI) -> None:
    """Adds the pages and their files to an app whose state holds the API's `backend` and `access`."""
    app.state.console = Console(app.state.backend)
    for part in (
        assets,
        agents,
        research,
        trading,
        overview,
        markets,
        listings,
        strategy,
        assessing,
        settings,
    ):
        app.include_router(part.router)
    for router in (markets.forms, assessing.forms, trading.forms):
        app.include_router(router)
    app.router.default = unknown_address(app.router.default)
