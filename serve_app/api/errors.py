"""Every failure as JSON: a code for programs, and one line for people."""

import reprlib
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import Field
from starlette.exceptions import HTTPException

from daemon.models.endpoint import NoModelError, OverBudgetError
from forven_actors.hosting.remote import HiveUnavailableError
from forven_core.errors import ForvenError, NotFoundError, WorkspaceError
from forven_core.model import Model
from forven_core.promotion import RefusedError, UnconfirmedError
from forven_core.store.threads import ArchivedError, ThreadBusyError
from forven_core.text import printable
from serve_app.access import ForbiddenError, UnauthorizedError
from serve_app.api.redaction import Redactor

_MAX_CHARACTERS = 2000
_ANSWERS: dict[type[Exception], tuple[int, str]] = {
    UnauthorizedError: (401, "unauthorized"),
    OverBudgetError: (402, "cost_cap"),
    ForbiddenError: (403, "forbidden"),
    NotFoundError: (404, "not_found"),
    ArchivedError: (409, "archived"),
    ThreadBusyError: (409, "busy"),
    UnconfirmedError: (409, "unconfirmed"),
    RefusedError: (409, "refused"),
    NoModelError: (503, "no_model"),
    HiveUnavailableError: (503, "unavailable"),
    WorkspaceError: (503, "workspace"),
    ForvenError: (400, "bad_request"),
}
_CODES = {404: "not_found", 405: "wrong_method", 413: "too_large"}


class Failure(Model):
    code: str
    detail: str = Field(description="The cause and the next step, in one line.")


def install(app: FastAPI, redact: Redactor) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        return answer(error, redact)

    for kind in (ForvenError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, handle)


def answer(error: Exception, redact: Redactor) -> JSONResponse:
    status, code, cause = explained(error)
    line = printable(redact(cause)[:_MAX_CHARACTERS])
    headers = error.headers if isinstance(error, HTTPException) else None
    if status == HTTPStatus.UNAUTHORIZED:
        headers = {"WWW-Authenticate": "APIKey"}
    return JSONResponse(Failure(code=code, detail=line).model_dump(), status, headers)


def explained(error: Exception) -> tuple[int, str, str]:
    """The status, the code and the cause."""
    for kind, (status, code) in _ANSWERS.items():
        if isinstance(error, kind):
            return status, code, str(error)
    if isinstance(error, RequestValidationError):
        return 422, "invalid", _invalid(error)
    if isinstance(error, HTTPException):
        bare = error.detail == HTTPStatus(error.status_code).phrase
        cause = f"{error.detail}. See /docs for the routes." if bare else str(error.detail)
        return error.status_code, _CODES.get(error.status_code, "bad_request"), cause
    return 500, "internal", f"The server failed with {type(error).__name__}. See its log."


def _invalid(error: RequestValidationError) -> str:
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"][1:]))[:100] or f"The {first['loc'][0]}"
    if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
        return "The body is not JSON. Send JSON, with Content-Type: application/json."
    if first["type"] == "missing":
        return f"{name} is missing. See /docs for the fields."
    if first["type"] == "extra_forbidden":
        return f"There is no field {name!r}. See /docs for the fields."
    # What was typed for a key is not repeated, and the body as a whole may hold one.
    hidden = name.endswith("_key") or len(first["loc"]) == 1
    found = "not valid" if hidden else reprlib.repr(first.get("input"))
    return f"{name} is {found}. {first['msg'].replace('Input', 'It', 1)}."
