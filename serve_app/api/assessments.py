"""A verdict on an uploaded file of returns. Nothing is stored."""

from typing import Annotated, Any

from fastapi import APIRouter, File, UploadFile
from pydantic import Field

from forven_actors.operations.assessing import Assess
from forven_actors.operations.operation import Lane
from gauntlet.assessment import Assessment
from serve_app.api.backend import AppBackend
from serve_app.api.binding import fields_model
from serve_app.api.inputs import ReadingBody, saved

router = APIRouter()
AssessForm = fields_model(
    Assess,
    ReadingBody,
    file=(UploadFile, Field(description="Dates, and a column of returns or equity for each variant.")),
    benchmark_file=(list[UploadFile], Field([], max_length=1, description="A benchmark that is no column.")),
)


@router.post("/assessments", tags=["Backtests"], description=Assess.__doc__)
async def assess(form: Annotated[AssessForm, File()], backend: AppBackend) -> Assessment:  # type: ignore[valid-type]
    return await backend.run(Lane.HEAVY, assess_upload, form)


def assess_upload(form: Any) -> Assessment:
    given: dict[str, Any] = dict(form)
    reading = {name: given.pop(name) for name in ReadingBody.model_fields}
    beside = [each for each in given.pop("benchmark_file") if each.filename]  # A browser sends an empty one.
    with saved([given.pop("file"), *beside]) as (path, *benchmark):
        return Assess(data=path, benchmark_data=benchmark or None, reading=reading, **given).run()
