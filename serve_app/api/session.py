"""Signing in, so that a browser need not hold the keys."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from forven_actors.operations.operation import Level
from forven_core.model import Model
from serve_app.access import COOKIE, SESSION_SECONDS, Access
from serve_app.api.inputs import Body

router = APIRouter(prefix="/session", tags=["Access"])


class SignIn(Body):
    api_key: str = ""
    operator_key: str = Field("", description="Leave it out to read, chat and backtest only.")


class Session(Model):
    level: Literal["open", "user", "operator"]


@router.get("")
async def get_session(request: Request) -> Session:
    """What this caller may do."""
    return _session(request.state.level)


@router.post("")
async def sign_in(body: SignIn, request: Request, response: Response) -> Session:
    """Sets a cookie that stands in for the keys for a day."""
    access: Access = request.app.state.access
    token, level = access.sign_in(body.api_key, body.operator_key)
    set_cookie(request, response, token)
    return _session(level)


def set_cookie(request: Request, response: Response, token: str) -> None:
    """It takes the place of any earlier sign-in."""
    request.app.state.access.sign_out(request.cookies.get(COOKIE, ""))
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, token, SESSION_SECONDS, secure=secure, httponly=True, samesite="strict")


@router.delete("")
async def sign_out(request: Request, response: Response) -> Session:
    access: Access = request.app.state.access
    access.sign_out(request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
    return _session(Level.OPEN)


def _session(level: Level) -> Session:
    return Session.model_validate({"level": level.name.lower()})
