"""The HTTP API: one router a topic, over the functions that the command line calls."""

from serve_app.api.app import build_app

__all__ = ["build_app"]
