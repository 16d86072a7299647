"""The web console: pages rendered from the store, whose controls call the HTTP API."""

from fastapi import FastAPI

from serve_app.console import assets, listings, overview, strategy
from serve_app.console.pages import Console


def install(app: FastAPI) -> None:
    """Adds the pages and their files to an app whose state holds the API's `backend` and `access`."""
    app.state.console = Console(app.state.backend)
    for part in (assets, overview, listings, strategy):
        app.include_router(part.router)
