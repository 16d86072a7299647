"""What comes before real money: forward trials, positions for a broker of one's own, and an account's checkup."""

import io
from typing import Annotated

from fastapi import Body, Form, Response, UploadFile

from forven_actors.operations.operation import Lane
from forven_actors.operations.positions import GetPositions
from forven_actors.operations.trading import CheckAccount
from forven_core.errors import ForvenError
from forven_core.markets.reader.holdings import read_holdings
from forven_core.store.rows import check_page
from forven_core.store.trials import TrialLog
from gauntlet.trials import ForwardTrial
from serve_app.api.inputs import no_file, saved
from serve_app.console.pages import PAGE, Visiting, form_router, page_router

router, forms = page_router(), form_router()


@router.get("/trials")
def trials(visit: Visiting, offset: int = 0) -> Response:
    check_page("trials", PAGE, offset)
    ids = TrialLog(visit.store).ids()[::-1]
    reports = [ForwardTrial(visit.store, id).report() for id in ids[offset : offset + PAGE]]
    pushes = visit.store.pushes
    models = {pushes.model(name).strategy_id: (name, pushes.last_stamp(name)) for name in pushes.names()}
    return visit.page(
        "trials.html", models=models, trials=visit.redact(reports), pages=(offset, PAGE, len(ids))
    )


@router.get("/strategies/{id}/positions")
def positions_form(id: str, visit: Visiting) -> Response:
    return visit.page("positions.html", record=visit.store.strategies.get(id))


@forms.post("/strategies/{id}/positions")
async def positions(
    id: str,
    visit: Visiting,
    capital: Annotated[float, Form()],
    holdings: Annotated[str, Form()] = "",
    file: UploadFile | None = None,
) -> Response:
    """It reads sealed bars, and as a POST it takes the operator key."""
    sources = [file] if file and file.filename else []
    if holdings.strip():
        sources.append(UploadFile(io.BytesIO(holdings.strip().encode()), filename="Holdings"))
    if len(sources) > 1:
        raise ForvenError("Holdings were both pasted and chosen as a file. Give one or the other.")

    def draw() -> Response:
        with saved(sources) as paths:
            held = read_holdings(paths[0]) if paths else None
        request = GetPositions(strategy=no_file(visit.store, id), capital=capital, holdings=held)
        return visit.part("positions_found.html", id=id, found=visit.backend.with_store(request))

    return await visit.backend.run(Lane.HEAVY, draw)


@router.get("/doctor")
def doctor_form(visit: Visiting, venue: str = "") -> Response:
    return visit.page("doctor.html", venue=venue or visit.config.floor.live_venue)


@forms.post("/doctor")
async def doctor(visit: Visiting, venue: Annotated[str, Body(embed=True)]) -> Response:
    found = await visit.backend.perform(CheckAccount(venue=venue.strip()))
    return visit.part("diagnosis.html", found=visit.redact(found))
