"""The manual's pages, read as a Markdown renderer reads them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]

_KINDS = {
    "": "shell",
    "sh": "shell",
    "console": "shell",
    "python": "python",
    "yaml": "yaml",
    "text": "output",
}
_SETS_AN_ENTRY = re.compile(r"^(long_entry|short_entry|bid|ask|weight) = ", re.MULTILINE)


class Example(NamedTuple):
    """A block of Python, YAML or output, a strategy, or one line of shell."""

    kind: str
    text: str
    place: str

    @property
    def words(self):
        return shlex.split(self.text, comments=True)


@dataclass(frozen=True)
class Page:
    path: Path
    examples: list[Example]
    spans: list[str]  # inline code
    links: list[str]
    anchors: set[str]


def _read(path):
    blocks = MarkdownIt("js-default").parse(path.read_text(encoding="utf-8"))
    inline = [child for block in blocks for child in block.children or ()]
    headings = [blocks[at + 1].content for at, block in enumerate(blocks) if block.type == "heading_open"]
    return Page(
        path,
        [
            each
            for block in blocks
            if block.type in ("fence", "code_block")
            for each in _examples(path, block)
        ],
        [each.content for each in inline if each.type == "code_inline"],
        [
            each.attrs.get("href") or each.attrs["src"]
            for each in inline
            if each.type in ("link_open", "image")
        ],
        {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings},
    )


def _examples(path, block):
    kind, text, place = _KINDS[block.info], block.content, f"{path.name}:{block.map[0] + 1}"
    if kind == "python" and _SETS_AN_ENTRY.search(text):
        kind = "strategy"
    if block.type == "code_block" and not text.startswith(("forven ", "ray ", "python ", "make ", "curl ")):
        kind = "output"
    if kind != "shell":
        return [Example(kind, text, place)]
    lines = re.findall(r"^\$ (.+)", text, re.MULTILINE) if block.info == "console" else text.splitlines()
    return [Example(kind, line, place) for line in lines if line.strip()]


PAGES = {path.stem: _read(path) for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def examples(kind):
    return [each for page in PAGES.values() for each in page.examples if each.kind == kind]
