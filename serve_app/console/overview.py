"""The first page, the box that finds a thing by name, and signing in."""

import re

import numpy as np
from fastapi import Response
from fastapi.responses import RedirectResponse

from daemon.floor.status import status
from forven_actors.operations.pipeline import ListEvents
from forven_actors.report.figures import Figure, capital_figure
from forven_core.clock import DAY_SECONDS
from forven_core.errors import NotFoundError
from forven_core.store.books import Books
from forven_core.store.roster import trips
from serve_app.access import SIGN_IN_PAGE
from serve_app.api.session import set_cookie
from serve_app.console.pages import PAGE, Visiting, page_router

router = page_router()


@router.get("/")
def overview(visit: Visiting, kind: str | None = None, offset: int = 0) -> Response:
    store = visit.store
    everyone = visit.console.roster.agents(retired=True)
    return visit.page(
        "overview.html",
        agents=[each for each in everyone if each.retired is None],
        everyone=everyone,
        equity=_equity(visit.console.books, visit.config.total_capital),
        strategies=store.strategies.count(),
        certified=[id for id in store.rulings.certified() if not visit.labels.uncertified(id)],
        looks=store.looks.total(),
        trips=trips(store),
        floor=visit.redact(status(store, visit.config)),
        events=visit.redact(
            visit.backend.reader.run(ListEvents(kind=kind, limit=PAGE, offset=offset)).events
        ),
        kind=kind,
        offset=offset,
    )


@router.get("/find")
def find(visit: Visiting, name: str = "") -> Response:
    if page := visit.labels.page_of(name.strip()):
        return RedirectResponse(page, 303)
    raise NotFoundError(
        f"No strategy, crucible, agent or market is called {name[:100]!r}. Give all of its name."
    )


@router.get(SIGN_IN_PAGE)
async def sign_in(visit: Visiting, token: str = "", next: str = "/") -> Response:
    """Anyone may fetch it, so it shows nothing of the workspace. `token` comes with a sign-in link."""
    # Browsers read // and /\ as another site, and drop tabs and line breaks first. A form fills in {braces}.
    next = next if re.fullmatch(r"/(?![/\\])[!-z|~]*", next) else "/"
    if (session := visit.request.app.state.access.follow_link(token)) is None:
        return visit.part("sign_in.html", link_refused=bool(token), next=next)
    set_cookie(visit.request, response := RedirectResponse(next, 303), session)
    return response


def _equity(books: Books, capital: float) -> Figure | None:
    if not (rows := books.daily_profit()):
        return None
    days, gains = zip(*rows, strict=True)
    return capital_figure(np.array([days[0] - DAY_SECONDS, *days]), capital + np.cumsum([0.0, *gains]))
