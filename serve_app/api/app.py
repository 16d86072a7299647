"""The application, with no Ray Serve in it."""

import os
from collections.abc import Mapping
from importlib import metadata
from typing import TYPE_CHECKING

from fastapi import FastAPI

from forven_core.config import HiveConfig
from serve_app import console
from serve_app.access import Access
from serve_app.api import (
    backtests,
    control,
    deepdive,
    docs,
    errors,
    events,
    exports,
    floor,
    imprints,
    jobs,
    markets,
    reports,
    routes,
    session,
)
from serve_app.api.backend import Backend
from serve_app.api.gate import Gate

if TYPE_CHECKING:
    from forven_actors.hosting.host import Host
    from forven_actors.hosting.remote import RemoteHost

_TOPICS = (
    control,
    floor,
    session,
    markets,
    backtests,
    jobs,
    reports,
    exports,
    imprints,
    deepdive,
    events,
)


def build_app(
    host: "Host | RemoteHost", config: HiveConfig, environment: Mapping[str, str] = os.environ
) -> FastAPI:
    """`app.state` has `store`, `config`, `host` and `access`; each request's `state.level` is its caller's."""
    app = FastAPI(
        title="forven-actors",
        version=metadata.version("forven-actors"),
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": errors.Failure, "description": "Refused, with the cause."}},
        generate_unique_id_function=lambda route: route.name,
    )
    backend = Backend(host, config, environment)
    access = Access(backend.keys, backend.store.clock)
    app.state.backend, app.state.access = backend, access
    app.state.store, app.state.config, app.state.host = backend.store, config, host
    for router in (*routes.ROUTERS, *(topic.router for topic in _TOPICS)):
        app.include_router(router, prefix="/api")
    errors.install(app, backend.redact)
    docs.install(app)
    console.install(app)
    app.add_middleware(Gate, access=access, redact=backend.redact)
    return app
