"""What requests share: bodies, pages, and strategies and files given so that no server path is ever read."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Query, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from forven_core.errors import NotFoundError, did_you_mean
from forven_core.scratch import scratch_folder
from forven_core.store import Store
from forven_core.store.rows import MAX_INTEGER
from forven_core.strategies.language import parse

MAX_PAGE = 1000
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Query(ge=0, le=MAX_INTEGER)]


class Body(BaseModel):
    # A limit on length also makes pydantic refuse lone surrogates, which JSON can spell and SQLite cannot store.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_max_length=100_000, defer_build=False)


class ReadingBody(Body):
    """How to read an uploaded file."""

    columns: str | None = Field(
        None, max_length=2000, description="Which column is which: close=PX_LAST,volume=Qty."
    )
    timezone: str | None = Field(None, description="Of times that name none. Default UTC.")
    day_first: bool | None = Field(None, description="How to read 03/04/2024.")
    decimal: Literal["point", "comma"] | None = None
    encoding: str = Field("utf-8-sig", pattern=r"^[A-Za-z0-9_-]{1,40}$")
    drop_bad_rows: bool = False


def no_file(store: Store, strategy: str, names: Collection[str] = ()) -> str:
    """One of `names`, a stored id, or text, in a form that `resolve` never takes for a file."""
    if strategy in names:
        return strategy
    if not re.search(r"[=<>(\n]", strategy.strip()):
        if hint := did_you_mean(strategy[:100], names):
            raise NotFoundError(f"{strategy[:100]!r} is no archetype, agent or stored strategy.{hint}")
        return store.strategies.get(strategy.strip()).id
    parse(strategy)  # so that a mistake is refused now, and not by a job
    return strategy if "\n" in strategy else f"{strategy}\n"


@contextmanager
def saved(uploads: Sequence[UploadFile]) -> Iterator[list[Path]]:
    """Scratch copies. Of a caller's file name only the end is kept, for its format and for messages."""
    with scratch_folder("upload") as scratch:
        paths = []
        for number, upload in enumerate(uploads):
            last = re.split(r"[/\\]", upload.filename or "")[-1]
            name = re.sub(r"[^\w .()+-]", "_", last)[-60:].lstrip(". ") or "upload"
            paths.append(scratch / str(number) / name)
            paths[-1].parent.mkdir()
            with paths[-1].open("wb") as file:
                shutil.copyfileobj(upload.file, file)
        yield paths
