"""Scripts and styles. Their address changes with their content, so a browser keeps them for good."""

import gzip
import hashlib
import mimetypes
from functools import cache
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from forven_actors.report.page import plotly_script

router = APIRouter(include_in_schema=False)


@cache
def _contents() -> dict[str, bytes]:
    shared = files("forven_actors.report").joinpath("templates/parts.css")
    own = sorted(Path(__file__).with_name("static").iterdir())
    return {file.name: file.read_bytes() for file in (shared, plotly_script(), *own)}


@cache
def folder() -> str:
    return f"/static/{hashlib.sha256(b''.join(_contents().values())).hexdigest()[:12]}"


@cache
def _packed(name: str) -> bytes:
    return gzip.compress(_contents()[name], compresslevel=3)


@router.get("/static/{version}/{name}")
def asset(name: str, request: Request) -> Response:
    if name not in _contents():
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    # Some systems' tables call a script plain text, which a browser refuses to run as a module.
    kind = "text/javascript" if name.endswith(".js") else mimetypes.guess_type(name)[0]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_packed(name), headers=headers | {"Content-Encoding": "gzip"}, media_type=kind)
    return Response(_contents()[name], headers=headers, media_type=kind)
