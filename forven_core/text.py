"""Text from users, files and models, made fit to show and to compare."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Sequence


def printable(text: str, keep: str = "") -> str:
    """A space for each control character but those in `keep`, so that no one's text can drive a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else " " for each in text)


def plain(text: str, limit: int = 2000) -> str:
    """One line, with no control characters."""
    return " ".join(printable(text[: 20 * limit]).split())[:limit]


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + more


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def as_cell(name: str) -> str:
    """For a CSV file. A spreadsheet would run `=A1`, and read `0700` as 700, but for the apostrophe."""
    return name if name[:1].isalpha() else f"'{name}"
