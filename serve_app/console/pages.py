"""What every page shares: its templates, the control strip, its headers, and how a refusal is shown."""

import hashlib
import json
import math
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from forven_actors.hosting.records import Health
from forven_actors.operations.operation import Level
from forven_actors.operations.pipeline import GetMode
from forven_actors.operations.settings import with_saved
from forven_actors.report import wording
from forven_actors.report.page import environment
from forven_core.clock import Clock
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.markets.timeframe import timeframe_label
from forven_core.store import ApprovalStatus, MarketInfo, Store, StrategyRecord
from forven_core.store.books import Books
from forven_core.store.crucibles import Crucibles
from forven_core.store.roster import Roster
from serve_app.api.backend import Backend
from serve_app.api.errors import explained
from serve_app.console import assets
from serve_app.console.calls import allows, consequence

PAGE = 50
NAVIGATION = (
    "overview",
    "markets",
    "evolution",
    "pipeline",
    "crucibles",
    "approvals",
    "swarm",
    "trials",
    "assess",
    "settings",
)
_HEALTH_SECONDS = 1.5
_HEADERS = {
    # Styles may be inline because plotly.js writes its own. None can fetch anything from elsewhere.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Labels:
    """What must be said beside a market or a strategy, and where a name leads. For one rendering of one page."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def markets(self) -> list[MarketInfo]:
        """Without those that were imported as a universe's members."""
        markets = self._store.markets
        hidden = {
            each
            for name in markets.universes()
            for each in markets.members([name])
            if each.startswith(f"{name}/")
        }
        return markets.list([name for name in markets.names() if name not in hidden])

    @cached_property
    def generated(self) -> set[str]:
        return self._store.markets.generated()

    @cached_property
    def _market_names(self) -> set[str]:
        return set(self._store.markets.names())

    def record(self, strategy_id: str) -> StrategyRecord:
        return self._store.strategies.get(strategy_id)

    def on_generated(self, strategy_id: str) -> bool:
        return not self.generated.isdisjoint(self.record(strategy_id).markets)

    def uncertified(self, strategy_id: str) -> bool:
        return self._store.evidence.certificate_fault(strategy_id) is not None

    def page_of(self, name: str) -> str:
        """The page of the strategy, crucible, agent or market of that name; empty if there is none."""
        if name in self._store.strategies:
            return f"/strategies/{name}"
        if name in Crucibles(self._store):
            return f"/crucibles/{name}"
        if name in Roster(self._store):
            return f"/agents/{name}"
        return f"/markets?{urlencode({'name': name})}" if name in self._market_names else ""


class Console:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.templates = _templates(backend.store.clock)
        # The overview's, kept because they remember the retired agents, who never change.
        self.roster, self.books = Roster(backend.store), Books(backend.store)
        self.verdicts: dict[str, str | None] = {}  # of jobs that are done, whose results are bulky to fetch
        self._asker, self._lock = ThreadPoolExecutor(1, "console-health"), threading.Lock()
        self._asked: Future[Health] | None = None

    def health(self) -> Health | None:
        """None if the hive does not answer soon: that is when the halt button is most needed."""
        with self._lock:
            if self._asked is None or self._asked.done():
                self._asked = self._asker.submit(self.backend.host.health)
            asked = self._asked
        try:
            return self.backend.redact(asked.result(_HEALTH_SECONDS))
        except (ForvenError, TimeoutError):
            return None


class Visit:
    """One request for one page."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.console: Console = request.app.state.console
        self.backend: Backend = self.console.backend
        self.store, self.redact = self.backend.store, self.backend.redact
        self.labels = Labels(self.store)

    @cached_property
    def config(self) -> HiveConfig:
        return with_saved(self.store, self.backend.config)

    def page(self, template: str, code: int = 200, /, **values: Any) -> Response:
        """With the control strip. A page that asks again, and has not changed, is answered with a 304."""
        return self.part(
            template,
            code,
            mode=self.backend.reader.run(GetMode()).mode,
            halt=self.redact(self.store.control.halted()),
            health=self.console.health(),
            waiting=self.store.approvals.count(ApprovalStatus.PENDING),
            may_operate=self.request.state.level is Level.OPERATOR,
            **values,
        )

    def part(self, template: str, code: int = 200, /, **values: Any) -> Response:
        shared = {
            "url": self.request.url,
            "level": self.request.state.level,
            "labels": self.labels,
            "config": self.config,
        }
        text = self.console.templates.get_template(template).render(shared | values, static=assets.folder())
        body = text.encode(errors="replace")
        tag = f'"{hashlib.sha256(body).hexdigest()[:24]}"'
        if code == 200 and self.request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers={"ETag": tag})
        return HTMLResponse(body, code, _HEADERS | {"ETag": tag})


Visiting = Annotated[Visit, Depends()]


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_refusals(request: Request) -> Response:
            try:
                return await handle(request)
            except ForvenError as error:
                code, _, cause = explained(error)
            except RequestValidationError as error:
                first = error.errors()[0]
                code, cause = 400, f"The address has a bad {first['loc'][-1]}. {first['msg']}."
            visit = Visit(request)
            return await run_in_threadpool(visit.page, "refusal.html", code, cause=visit.redact(cause))

        return handle_refusals


def unknown_address(otherwise: ASGIApp) -> ASGIApp:
    """For a request that no route takes: a page if it is a person's, and `otherwise` if it is a program's."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["method"] != "GET"
            or scope["path"].startswith("/api/")
            or scope["state"]["level"] < Level.USER
        ):
            return await otherwise(scope, receive, send)
        cause = f"There is no page at {scope['path'][:100]!r}. Choose one above."
        page = await run_in_threadpool(Visit(Request(scope)).page, "refusal.html", 404, cause=cause)
        await page(scope, receive, send)

    return answer


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)


def form_router() -> APIRouter:
    """For what a form calls to have a result drawn. Like the API, it refuses in JSON."""
    return APIRouter(include_in_schema=False)


def _templates(clock: Clock) -> Environment:
    templates = environment("serve_app.console")
    templates.globals.update(PAGE=PAGE, NAVIGATION=NAVIGATION, loads=json.loads, now=clock.now)
    templates.globals.update(allows=allows, consequence=consequence)
    templates.filters.update(
        whole=lambda value: f"{value:,.0f}",
        money=lambda value, sign="": f"{value:{sign},.2f}",
        minute=lambda time, style="%Y-%m-%d %H:%M": wording.date(int(time), style),
        span=timeframe_label,
        figure=_figure,
    )
    return templates


def _figure(value: float | None, style: str) -> str:
    return wording.MISSING if value is None or math.isnan(value) else format(value, style)
