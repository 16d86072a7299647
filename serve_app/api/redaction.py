"""Messages are written for a terminal on the server. This makes them fit to send to a caller."""

import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from forven_actors.hosting.records import Job
from forven_core.store.threads import Message

T = TypeVar("T")

_SECRET_NAME = re.compile("KEY|SECRET|TOKEN|PASSWORD|PASSPHRASE|WEBHOOK")
_SHORTEST_SECRET = 8  # a shorter value would match ordinary words


class Redactor:
    """Takes the server's folders and the environment's secrets out of text, at any depth of a result."""

    def __init__(self, home: Path, environment: Mapping[str, str]) -> None:
        others = (tempfile.gettempdir(), sys.prefix, sys.base_prefix, Path.home(), Path(__file__).parents[2])
        folders = {str(each): "..." for each in others} | {str(home): "$FORVEN_HOME"}
        folders.pop("/", None)
        secrets = {
            value.strip(): f"${name}"
            for name, value in environment.items()
            if _SECRET_NAME.search(name) and len(value.strip()) >= _SHORTEST_SECRET
        }
        self._replacements = folders | secrets
        patterns = [
            re.escape(text) if text in secrets else rf"(?<![\w/]){re.escape(text)}(?![\w-])"
            for text in sorted(self._replacements, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join(patterns))

    def __call__(self, value: T) -> T:
        return cast(T, self._redacted(value))

    def job(self, job: Job) -> Job:
        """A search's result and live state are large, and hold no messages."""
        wordy = ["arguments", "error", "note"]
        if job.kind in ("cycles", "scheduled", "fetch"):
            wordy.append("result")
        return job.model_copy(update={name: self(getattr(job, name)) for name in wordy})

    def transcript(self, messages: list[Message]) -> list[Message]:
        """Only errors were written by the server."""
        return [self(each) if each.role == "error" else each for each in messages]

    def _redacted(self, value: object) -> Any:
        if type(value) is str:
            return self._pattern.sub(lambda found: self._replacements[found[0]], value)
        if isinstance(value, BaseModel):
            return value.model_copy(update=self._redacted(dict(value)))
        if isinstance(value, dict):
            return {key: self._redacted(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._redacted(each) for each in value]
        return value
