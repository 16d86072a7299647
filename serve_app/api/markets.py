"""Markets and series: uploads, checks and seals. A name may hold slashes."""

from typing import Annotated, Literal

from fastapi import APIRouter, File, UploadFile
from pydantic import Field

from forven_actors.operations import importing, inspecting
from forven_actors.operations.operation import Lane
from forven_core.markets.instrument import Instrument
from forven_core.model import Model
from forven_core.store import MarketInfo, SeriesInfo, Store
from serve_app.api.backend import Hive
from serve_app.api.inputs import MAX_PAGE, Body, Limit, Offset, ReadingBody, page, saved

router = APIRouter(tags=["Markets"])


class FileToCheck(ReadingBody):
    file: UploadFile
    instrument: Instrument | None = None
    dated: Literal["start", "end"] | None = None


class Upload(ReadingBody):
    file: list[UploadFile] = Field(description="CSV, JSON, Parquet, Feather or Excel; or a gzip or zip.")
    name: str = Field(description="The market or series to create or extend.")
    instrument: Instrument | None = None
    funding: list[UploadFile] = Field(default_factory=list, description="A perpetual's funding rates.")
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
    select: str | None = Field(None, description="One market, or a series' column.")


class Reseal(Body):
    since: str | None = Field(None, description="A date. By default, just after the last bar looked at.")
    dry_run: bool = False


class MarketPage(Model):
    markets: list[MarketInfo]
    total: int
    offset: int


class SeriesPage(Model):
    series: list[SeriesInfo]
    total: int
    offset: int


class Removed(Model):
    removed: str


@router.get("/markets")
def list_markets(hive: Hive, limit: Limit = 100, offset: Offset = 0) -> MarketPage:
    with hive.store.database.snapshot():
        found = page("markets", hive.store.markets.names(), limit, offset)
        return MarketPage(**found | {"markets": list(map(hive.store.markets.info, found["markets"]))})


@router.post("/markets")
async def upload(form: Annotated[Upload, File()], hive: Hive) -> importing.Imported:
    """Stores bars as a market and seals the last 35% of them, or stores a series or a calendar."""
    options = form.model_dump(exclude={"file", "funding"})
    funding = [each for each in form.funding if each.filename]  # A browser sends an empty field as a file.

    def run(store: Store) -> importing.Imported:
        with saved(form.file) as files, saved(funding) as rates:
            return importing.import_files(store, files, funding=rates, **options)

    return await hive.act(Lane.HEAVY, run)


@router.post("/markets/check")
async def check_upload(form: Annotated[FileToCheck, File()], hive: Hive) -> inspecting.CheckedFile:
    """Reports a file's holes, bad rows and jumps, and stores nothing."""

    def run() -> inspecting.CheckedFile:
        with saved([form.file]) as (path,):
            return inspecting.check_file(path, **form.model_dump(exclude={"file"}))

    return await hive.run(Lane.HEAVY, run)


@router.get("/markets/{name:path}")
async def check_market(name: str, hive: Hive) -> inspecting.CheckedMarket:
    """Its holes, jumps, funding, seal and latest looks, after verifying its files."""
    checked = await hive.act(Lane.HEAVY, inspecting.check_market, name)
    return checked.model_copy(update={"look_history": checked.look_history[-MAX_PAGE:]})


@router.post("/markets/{name:path}/reseal")
async def reseal(name: str, hive: Hive, body: Reseal | None = None) -> inspecting.Resealed:
    """Moves a seal later. It cannot be moved back."""
    return await hive.act(Lane.HEAVY, inspecting.reseal, name, **dict(body or Reseal()))


@router.delete("/markets/{name:path}")
async def remove_market(name: str, hive: Hive) -> Removed:
    """Undoes the import of a market that nothing has used yet."""
    await hive.act(Lane.QUICK, lambda store: store.markets.remove(name))
    return Removed(removed=name)


@router.get("/series")
def list_series(hive: Hive, limit: Limit = 100, offset: Offset = 0) -> SeriesPage:
    return SeriesPage(**page("series", hive.store.series.list(), limit, offset))


@router.delete("/series/{name:path}")
async def remove_series(name: str, hive: Hive) -> Removed:
    await hive.act(Lane.QUICK, lambda store: store.series.remove(name))
    return Removed(removed=name)
