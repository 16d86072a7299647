"""Reads the operator's notes, feeds and pages into plain text. It fetches only what is listed."""

import asyncio
import io
import itertools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import feedparser
import httpx
from lxml import etree

from forven_core.config.research import DiscoveryConfig
from forven_core.errors import ForvenError
from forven_core.text import plain

MAX_NOTES = 1000
MAX_ENTRIES = 100  # of one feed
MAX_BLOCKS = 20  # of code, in one item
_MAX_REDIRECTS = 3
_SUFFIXES = (".md", ".txt", ".py", ".html", ".htm")
_FENCED = re.compile(r"^```[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Item(NamedTuple):
    source: str
    text: str
    blocks: list[str]  # of code, any of which may be a strategy


def gather(home: Path, config: DiscoveryConfig) -> tuple[list[Item], list[str]]:
    """What could be read, and a line on each source that could not."""
    folder = home / config.notes.expanduser()
    paths = sorted(itertools.islice(_notes(folder), MAX_NOTES + 1))
    problems = [f"{folder} has over {MAX_NOTES:,} notes, and the rest were left."] * (len(paths) > MAX_NOTES)
    if not folder.is_dir() and ("notes" in config.model_fields_set or not config.sources):
        problems.append(
            f"There is no folder {folder}. Put notes there, or list research.autonomous_discovery.sources."
        )
    items: list[Item] = []
    with ThreadPoolExecutor(4) as pool:
        pending = [(path.name, pool.submit(_note, path, config)) for path in paths[:MAX_NOTES]]
        pending += [(_label(url), pool.submit(_web, url, config)) for url in config.sources]
        for name, reading in pending:
            try:
                items += reading.result()
            except TimeoutError:
                problems.append(f"{name} was skipped: it took over {config.timeout_seconds:g} seconds.")
            except (
                ForvenError,
                OSError,
                ValueError,
                httpx.HTTPError,
                httpx.InvalidURL,
                etree.LxmlError,
            ) as error:
                problems.append(
                    plain(f"{name} was skipped: {str(error).rstrip('.') or type(error).__name__}.", 500)
                )
    return items, problems


def _notes(folder: Path) -> Iterator[Path]:
    # A link could lead out of the folder, to a file that is not meant for a model's eyes.
    return (
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and not path.is_symlink() and path.is_file()
    )


def _note(path: Path, config: DiscoveryConfig) -> list[Item]:
    with path.open("rb") as file:
        content = file.read(config.max_bytes + 1)
    _check_size(content, config)
    if path.suffix.lower().startswith(".htm"):
        return [_html(path.name, content)]
    return [_text(path.name, content)]


def _web(url: str, config: DiscoveryConfig) -> list[Item]:
    # Only cancellation bounds the whole exchange: httpx's timeouts start again with each byte.
    content, kind = asyncio.run(asyncio.wait_for(_download(url, config), config.timeout_seconds))
    source = _label(url)
    # Given bytes or text, it would try them as a path. Only the entries' text is kept, so they need no cleaning.
    feed = feedparser.parse(io.BytesIO(content), sanitize_html=False, resolve_relative_uris=False)
    if feed.get("version"):
        return [_html(source, _entry(entry)) for entry in feed.entries[:MAX_ENTRIES]]
    if "html" not in kind and not kind.startswith("text/"):
        raise ForvenError(f"it is {kind or 'of no stated type'}, and not a feed, a page or text")
    return [_html(source, content) if "html" in kind else _text(source, content)]


def _entry(entry: dict[str, Any]) -> bytes:
    body = entry.get("content", [{}])[0].get("value") or entry.get("summary", "")
    return f"{entry.get('title', '')}. {body}".encode(errors="replace")


async def _download(url: str, config: DiscoveryConfig) -> tuple[bytes, str]:
    address = httpx.URL(url)
    # Uncompressed, so that the limit on size is also one on memory.
    async with httpx.AsyncClient(timeout=None, headers={"Accept-Encoding": "identity"}) as client:
        for _ in range(_MAX_REDIRECTS + 1):
            async with client.stream("GET", address) as response:
                if response.next_request:
                    address = _same_site(address, response.next_request.url)
                    continue
                if not response.is_success:
                    raise ForvenError(f"it answered {response.status_code}")
                if response.headers.get("Content-Encoding", "identity") != "identity":
                    raise ForvenError("it was sent compressed, though asked not to be")
                content = bytearray()
                async for chunk in response.aiter_raw():
                    content += chunk
                    _check_size(content, config)
                return bytes(content), response.headers.get("Content-Type", "").lower()
    raise ForvenError(f"it redirects over {_MAX_REDIRECTS} times")


def _same_site(old: httpx.URL, new: httpx.URL) -> httpx.URL:
    if (new.host, new.port) != (old.host, old.port) or new.scheme not in (old.scheme, "https"):
        raise ForvenError(f"it redirects to {_label(str(new))}. List that address if you trust it")
    return new


def _check_size(content: bytes | bytearray, config: DiscoveryConfig) -> None:
    if len(content) > config.max_bytes:
        raise ForvenError(f"it is over {config.max_bytes:,} bytes")


def _label(url: str) -> str:
    """Without the password or query, which may hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _text(source: str, content: bytes) -> Item:
    text = content.decode("utf-8-sig", errors="replace")
    return Item(source, _FENCED.sub(" ", text), [*_FENCED.findall(text)[:MAX_BLOCKS], text])


def _html(source: str, content: bytes) -> Item:
    try:
        content.decode()
        encoding = "utf-8"
    except UnicodeDecodeError:
        encoding = None  # as the page declares
    page = etree.fromstring(content, etree.HTMLParser(encoding=encoding, remove_comments=True))
    if page is None:
        return Item(source, "", [])
    blocks = ["".join(each.itertext()) for each in itertools.islice(page.iter("pre"), MAX_BLOCKS)]
    etree.strip_elements(page, "pre", "script", "style", "nav", "footer", "aside", "form", with_tail=False)
    return Item(source, " ".join(page.itertext()), blocks)
