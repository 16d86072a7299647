"""Markets, universes and series, and what an upload, a grouping or a reseal would do before it is done."""

from typing import Annotated, Any

from fastapi import File, Response

from forven_actors.cli import data_views
from forven_actors.operations.data import GroupMarkets, Reseal
from forven_actors.operations.inspecting import describe_market, seal_power
from forven_actors.operations.operation import Lane
from forven_actors.report.figures import price_figure
from forven_core.store import Store
from serve_app.api.binding import fields_model
from serve_app.api.inputs import Offset
from serve_app.api.markets import Upload, imported
from serve_app.console.pages import PAGE, Visiting, form_router, page_router

router, forms = page_router(), form_router()
_Group, _Reseal = fields_model(GroupMarkets), fields_model(Reseal)


@router.get("/markets")
def markets(visit: Visiting, name: str = "", job: str = "", offset: Offset = 0) -> Response:
    """One market or universe, if it is named. `job` is a fetch to follow."""
    store, host = visit.store, visit.backend.host
    if not name:
        fetch = visit.redact.job(host.job(job)) if job else None
        return visit.page("markets.html", series=store.series.list(), fetch=fetch, offset=offset)
    market = describe_market(store, name)
    shown = store.markets.members([name])[offset:][:PAGE] if market.member_count else []
    return visit.page(
        "market.html",
        market=market,
        report=data_views.stored_report(market),
        power=seal_power(market),
        members=store.markets.list(shown),
        terms=store.markets.terms(shown),
        columns=store.markets.columns(name),
        offset=offset,
    )


@router.get("/markets/prices")
async def prices(name: str, visit: Visiting) -> Response:
    def draw(store: Store) -> Response:
        bars, last_time = store.markets.open_bars(name).bars, store.markets.info(name).last_time
        return visit.part("prices.html", figure=price_figure(bars.timestamp, bars.close, last_time))

    return await visit.backend.act(Lane.DATA, draw)


@forms.post("/previews/upload")
async def preview_upload(form: Annotated[Upload, File()], visit: Visiting) -> Response:
    found: Any = await imported(form.model_copy(update={"dry_run": True}), visit.backend)
    lines = data_views.series_lines(found) if form.series or form.events else data_views.market_lines(found)
    return visit.part(
        "preview.html",
        lines=visit.redact([*lines, *data_views.left_out(found)]),
        rows=found.first_rows,
        warnings=getattr(found, "warnings", ()),
        verb="Store",
    )


@forms.post("/previews/group")
async def preview_group(body: _Group, visit: Visiting) -> Response:  # type: ignore[valid-type]
    found = await visit.backend.perform(GroupMarkets(**dict(body) | {"dry_run": True}))
    return visit.part(
        "preview.html", lines=data_views.group_lines(found), warnings=found.warnings, verb="Group"
    )


@forms.post("/previews/reseal")
async def preview_reseal(body: _Reseal, visit: Visiting) -> Response:  # type: ignore[valid-type]
    found = await visit.backend.perform(Reseal(**dict(body) | {"dry_run": True}))
    return visit.part(
        "preview.html",
        lines=[data_views.reseal_line(found)],
        ledger=found.markets,
        warnings=["A seal that has moved is fixed there, and cannot be moved back."],
        verb="Reseal",
    )
