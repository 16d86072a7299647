"""The application, with no Ray Serve in it."""

import os
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from forven_actors.operations.operation import Level
from forven_core.config import HiveConfig
from serve_app import console
from serve_app.access import API_HEADER, OPERATOR_HEADER, Access, needed
from serve_app.api import (
    assessments,
    backtests,
    control,
    deepdive,
    errors,
    events,
    jobs,
    markets,
    routes,
    session,
    settings,
    weights,
)
from serve_app.api.backend import Backend
from serve_app.api.gate import Gate

if TYPE_CHECKING:
    from forven_actors.hosting.host import Host
    from forven_actors.hosting.remote import RemoteHost


_TOPICS = (control, session, markets, backtests, assessments, jobs, deepdive, events, settings, weights)
_HEADERS = {Level.OPEN: [], Level.USER: [API_HEADER], Level.OPERATOR: [API_HEADER, OPERATOR_HEADER]}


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
    settings.renew_chat(backend)
    access = Access(backend.keys, backend.store.clock)
    app.state.backend, app.state.access = backend, access
    app.state.store, app.state.config, app.state.host = backend.store, config, host
    for router in (*routes.ROUTERS, *(topic.router for topic in _TOPICS)):
        app.include_router(router, prefix="/api")
    errors.install(app, backend.redact)
    _add_docs(app)
    console.install(app)
    app.add_middleware(Gate, access=access, redact=backend.redact)
    return app


def _add_docs(app: FastAPI) -> None:
    """The OpenAPI document, with the keys that each route takes, and a page for it that needs no network."""
    plain = app.openapi

    @cache
    def with_keys() -> dict[str, Any]:
        document = plain()
        document["components"]["securitySchemes"] = {
            name: {"type": "apiKey", "in": "header", "name": name} for name in _HEADERS[Level.OPERATOR]
        }
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                names = _HEADERS[needed(method.upper(), path)]
                operation["security"] = [{name: [] for name in names}] if names else []
        return document

    app.openapi = with_keys  # type: ignore[method-assign]
    app.add_api_route("/docs", _docs_page, include_in_schema=False)
    app.mount("/docs", StaticFiles(packages=[("fastapi_swagger", "resources")]))


async def _docs_page() -> HTMLResponse:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="forven-actors API",
        swagger_js_url="/docs/swagger-ui-bundle.js",
        swagger_css_url="/docs/swagger-ui.css",
        swagger_favicon_url="/docs/favicon-32x32.png",
        swagger_ui_parameters={"validatorUrl": None, "filter": True},
    )
