"""The web console: pages rendered from the store, whose controls call the HTTP API."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    """Add the console's pages and static files to `app`."""
