"""Uploads of markets, series and fills, and checks. A name may hold slashes."""

from typing import Annotated, Any, Literal, cast

from fastapi import APIRouter, File, UploadFile
from pydantic import Field

from forven_actors.operations import importing, inspecting
from forven_actors.operations.agents import LearnImprint
from forven_actors.operations.data import CheckMarket
from forven_actors.operations.news import ImportNews
from forven_actors.operations.operation import Lane, Operation
from forven_actors.operations.options import ImportChain, ImportedChain
from forven_core.markets.instrument import Instrument
from forven_core.store import Store
from serve_app.api.backend import AppBackend, Backend
from serve_app.api.binding import fields_model
from serve_app.api.inputs import MAX_PAGE, ReadingBody, saved
from swarm.imprint import StoredImprint

router = APIRouter()
_Fills = fields_model(
    LearnImprint, ReadingBody, file=(UploadFile, Field(description="An exchange's export of your fills."))
)


_ChainFiles = fields_model(
    ImportChain, ReadingBody, file=(list[UploadFile], Field(description="A row for each option and time."))
)
_NewsFiles = fields_model(
    ImportNews, ReadingBody, file=(list[UploadFile], Field([], description="Dated headlines."))
)


class FileToCheck(ReadingBody):
    file: UploadFile
    instrument: Instrument | None = None
    dated: Literal["start", "end"] | None = None


class Upload(ReadingBody):
    file: list[UploadFile] = Field(description="CSV, JSON, Parquet, Feather or Excel; or a gzip or zip.")
    name: str = Field(description="The market or series to create or extend.")
    instrument: Instrument | None = None
    funding: list[UploadFile] = Field(default_factory=list, description="A perpetual's funding rates.")
    members: list[UploadFile] = Field(default_factory=list, max_length=1, description="A members file.")
    outcome: Literal["yes", "no"] | None = Field(None, description="How a binary market resolved.")
    timeframe: str | None = Field(None, description="The length of a bar, such as 1h.")
    dated: Literal["start", "end"] | None = Field(None, description="Which day of its period a date is.")
    jumps: Literal["keep", "splice"] | None = Field(None, description="For a jump in price that is in doubt.")
    replace: bool = Field(False, description="Put these bars in place of the stored ones.")
    series: bool = Field(False, description="The file is an outside series.")
    events: bool = Field(False, description="The file is a calendar of events.")
    lag: str | None = Field(None, description="How long after its stamp a row was known.")
    notice: str | None = Field(None, description="How long before, an event was known.")
    sum_by: str | None = Field(None, description="Add up a series' rows by this period.")
    by_member: bool = Field(False, description="Each event counts only for the market in its symbol column.")
    select: str | None = Field(None, description="One market, or a series' column.")
    dry_run: bool = Field(False, description="Store nothing, and give the first rows too.")


@router.post("/markets", tags=["Markets"])
async def upload(form: Annotated[Upload, File()], backend: AppBackend) -> importing.Imported:
    """Stores bars as a market and seals the last 35% of them, or stores a series or a calendar."""
    return await imported(form, backend)


async def imported(form: Upload, backend: Backend) -> importing.Imported:
    options = form.model_dump(exclude={"file", "funding", "members"})
    # A browser sends an empty field as a file.
    funding, members = ([each for each in field if each.filename] for field in (form.funding, form.members))

    def run(store: Store) -> importing.Imported:
        with saved(form.file) as files, saved(funding) as rates, saved(members) as terms:
            return importing.import_files(
                store, files, funding=rates, members=next(iter(terms), None), **options
            )

    return await backend.act(Lane.HEAVY, run)


@router.post("/markets/check", tags=["Markets"])
async def check_upload(form: Annotated[FileToCheck, File()], backend: AppBackend) -> inspecting.CheckedFile:
    """Reports a file's holes, bad rows and jumps, and stores nothing."""

    def run() -> inspecting.CheckedFile:
        with saved([form.file]) as (path,):
            return inspecting.check_file(path, **form.model_dump(exclude={"file"}))

    return await backend.run(Lane.HEAVY, run)


@router.get("/markets/{name:path}", tags=["Markets"])
async def check_market(name: str, backend: AppBackend) -> inspecting.CheckedMarket:
    """Its holes, jumps, funding, seal and latest looks, after verifying its files."""
    checked = await backend.perform(CheckMarket(name=name))
    return checked.model_copy(update={"look_history": checked.look_history[-MAX_PAGE:]})


@router.post("/chains", tags=["Markets"], description=ImportChain.__doc__)
async def import_chain(form: Annotated[_ChainFiles, File()], backend: AppBackend) -> ImportedChain:  # type: ignore[valid-type]
    return cast(ImportedChain, await _import(ImportChain, dict(form), backend))


@router.post("/news", tags=["Markets"], description=ImportNews.__doc__)
async def import_news(form: Annotated[_NewsFiles, File()], backend: AppBackend) -> importing.ImportedSeries:  # type: ignore[valid-type]
    return cast(importing.ImportedSeries, await _import(ImportNews, dict(form), backend))


async def _import(operation: type[Operation], given: dict[str, Any], backend: AppBackend) -> object:
    uploads = [each for each in given.pop("file") if each.filename]
    reading = {name: given.pop(name) for name in ReadingBody.model_fields}

    def run() -> object:
        with saved(uploads) as paths:
            return backend.with_store(operation(**given | {"source": paths or None, "reading": reading}))

    return await backend.run(Lane.HEAVY, run)


@router.post("/imprints", tags=["Swarm"], description=LearnImprint.__doc__)
async def learn_imprint(form: Annotated[_Fills, File()], backend: AppBackend) -> StoredImprint:  # type: ignore[valid-type]
    given: dict[str, Any] = dict(form)
    file, reading = given.pop("file"), {name: given.pop(name) for name in ReadingBody.model_fields}

    def run() -> StoredImprint:
        with saved([file]) as (path,):
            return backend.with_store(LearnImprint(fills=path, reading=reading, **given))

    return await backend.run(Lane.HEAVY, run)
