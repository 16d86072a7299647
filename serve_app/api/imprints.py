"""A rule learned from an uploaded file of a person's fills."""

from typing import Annotated, Any

from fastapi import APIRouter, File, UploadFile
from pydantic import Field

from forven_actors.operations.agents import LearnImprint
from forven_actors.operations.operation import Lane
from serve_app.api.backend import AppBackend
from serve_app.api.binding import fields_model
from serve_app.api.inputs import ReadingBody, saved
from swarm.imprint import StoredImprint

router = APIRouter(tags=["Swarm"])

_Fills = fields_model(
    LearnImprint, ReadingBody, file=(UploadFile, Field(description="An exchange's export of your fills."))
)


@router.post("/imprints", description=LearnImprint.__doc__)
async def learn_imprint(form: Annotated[_Fills, File()], backend: AppBackend) -> StoredImprint:  # type: ignore[valid-type]
    given: dict[str, Any] = dict(form)
    file, reading = given.pop("file"), {name: given.pop(name) for name in ReadingBody.model_fields}

    def run() -> StoredImprint:
        with saved([file]) as (path,):
            return backend.with_store(LearnImprint(fills=path, reading=reading, **given))

    return await backend.run(Lane.HEAVY, run)
