"""Outside weights: an uploaded file, and a model that pushes them."""

from typing import Annotated, Any

from fastapi import APIRouter, File, UploadFile
from pydantic import Field

from forven_actors.operations.operation import Lane
from forven_actors.operations.weights import CheckedWeights, CheckWeights, PushWeights, RegisterModel
from serve_app.api.backend import AppBackend
from serve_app.api.binding import bind, fields_model
from serve_app.api.inputs import ReadingBody, saved

router = APIRouter(tags=["Outside weights"])
_Upload = fields_model(CheckWeights, ReadingBody, file=(UploadFile, Field(description="Long or wide.")))

bind(router, "POST /weights", RegisterModel)
bind(router, "POST /weights/{name:path}/pushes", PushWeights)


@router.post("/weights/check", description=CheckWeights.__doc__)
async def check_weights(form: Annotated[_Upload, File()], backend: AppBackend) -> CheckedWeights:  # type: ignore[valid-type]
    given: dict[str, Any] = dict(form)
    file, reading = given.pop("file"), {name: given.pop(name) for name in ReadingBody.model_fields}

    def run() -> CheckedWeights:
        with saved([file]) as (path,):
            return backend.with_store(CheckWeights(weights=path, reading=reading, **given))

    return await backend.run(Lane.HEAVY, run)
