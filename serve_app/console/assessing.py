"""The page that judges a file of returns made elsewhere."""

from typing import Annotated

from fastapi import File, Response

from forven_actors.operations.operation import Lane
from serve_app.api.assessments import AssessForm, assess_upload
from serve_app.console.pages import Visiting, form_router, page_router

router, forms = page_router(), form_router()


@router.get("/assess")
def assess(visit: Visiting) -> Response:
    return visit.page("assess.html")


@forms.post("/assess")
async def assessed(form: Annotated[AssessForm, File()], visit: Visiting) -> Response:
    return await visit.backend.run(Lane.HEAVY, lambda: visit.part("assessed.html", found=assess_upload(form)))
