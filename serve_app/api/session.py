"""Signing in, so that a browser need not hold the keys."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from forven_core.model import Model
from serve_app.access import COOKIE, SESSION_SECONDS, Access, Level
from serve_app.api.inputs import Body

router = APIRouter(prefix="/session", tags=["Access"])


class SignIn(Body):
    api_key: str = ""
    operator_key: str = Field("", description="Leave it out to read, chat and backtest only.")


class Session(Model):
    level: Literal["open", "user", "operator"]
    api_key_set: bool
    operator_key_set: bool


@router.get("")
async def get_session(request: Request) -> Session:
    """What this caller may do, and which keys the server asks for."""
    return _session(request.app.state.access, request.state.level)


@router.post("")
async def sign_in(body: SignIn, request: Request, response: Response) -> Session:
    """Sets a cookie that stands in for the keys for a day."""
    access: Access = request.app.state.access
    token, level = access.sign_in(body.api_key, body.operator_key)
    access.sign_out(request.cookies.get(COOKIE, ""))
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, token, SESSION_SECONDS, secure=secure, httponly=True, samesite="strict")
    return _session(access, level)


@router.delete("")
async def sign_out(request: Request, response: Response) -> Session:
    access: Access = request.app.state.access
    access.sign_out(request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
    return _session(access, access.keys.level(b"", b""))


def _session(access: Access, level: Level) -> Session:
    keys = {"api_key_set": bool(access.keys.api), "operator_key_set": bool(access.keys.operator)}
    return Session.model_validate(keys | {"level": level.name.lower()})
