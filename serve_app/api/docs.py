"""The OpenAPI document, with the keys that each route takes, and a page for it that needs no network."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from forven_actors.operations.operation import Level
from serve_app.access import API_HEADER, OPERATOR_HEADER, needed

_HEADERS = {Level.OPEN: [], Level.USER: [API_HEADER], Level.OPERATOR: [API_HEADER, OPERATOR_HEADER]}


def install(app: FastAPI) -> None:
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
    app.add_api_route("/docs", _page, include_in_schema=False)
    app.mount("/docs", StaticFiles(packages=[("fastapi_swagger", "resources")]))


async def _page() -> HTMLResponse:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="forven-actors API",
        swagger_js_url="/docs/swagger-ui-bundle.js",
        swagger_css_url="/docs/swagger-ui.css",
        swagger_favicon_url="/docs/favicon-32x32.png",
        swagger_ui_parameters={"validatorUrl": None, "filter": True},
    )
