"""The pages that research and replays have written."""

import re
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse

from forven_core.errors import NotFoundError
from forven_core.model import Model
from forven_core.store.market_info import Time
from serve_app.api.backend import AppBackend
from serve_app.api.inputs import Limit, Offset, page

router = APIRouter(prefix="/reports", tags=["Reports"])

# A report's scripts draw its charts. In a sandbox they cannot act with the reader's sign-in.
_POLICY = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads; connect-src 'none'"}


class Report(Model):
    name: str
    url: str
    written_at: Time


class ReportPage(Model):
    reports: list[Report]
    total: int
    offset: int


def report_url(path: str | Path) -> str:
    return f"/api/reports/{Path(path).name}"


@router.get("")
def list_reports(backend: AppBackend, limit: Limit = 100, offset: Offset = 0) -> ReportPage:
    """Newest first."""
    found = [
        Report(name=path.name, url=report_url(path), written_at=int(path.stat().st_mtime))
        for path in (backend.store.home / "reports").glob("*.html")
        if _is_report(path.parent, path.name)
    ]
    found.sort(key=lambda each: (each.written_at, each.name), reverse=True)
    return ReportPage(**page("reports", found, limit, offset))


@router.get("/{name}", response_class=HTMLResponse)
def get_report(name: str, backend: AppBackend) -> FileResponse:
    if not _is_report(folder := backend.store.home / "reports", name):
        raise NotFoundError(f"There is no report {name[:100]!r}. See /api/reports for their names.")
    return FileResponse(folder / name, media_type="text/html", headers=_POLICY)


def _is_report(folder: Path, name: str) -> bool:
    """A caller's name reaches the file system only if it is of the form that reports are given."""
    path = folder / name
    return (
        bool(re.fullmatch(r"[a-z]{1,20}-[0-9]{1,20}\.html", name))
        and path.is_file()
        and not path.is_symlink()
    )
