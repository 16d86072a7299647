"""Reads the operator's notes, feeds and pages, and turns their text into crucibles.

It fetches only what is listed. The text is only ever matched against cues, stored and quoted.
"""

import asyncio
import calendar
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import feedparser
import httpx
from lxml import etree

from daemon.research.context import ResearchContext
from daemon.research.ideas import cued_skills
from daemon.research.jobs import job_lock
from daemon.research.results import Discovery
from forven_core.clock import DAY_SECONDS
from forven_core.config.research import DiscoveryConfig
from forven_core.errors import ForvenError, StrategyError
from forven_core.markets.reader.headlines import Headline
from forven_core.store import ApprovalKind
from forven_core.store.crucibles import MAX_CLAIM_CHARACTERS, CrucibleStatus, Idea, Origin
from forven_core.store.research import Kind
from forven_core.strategies.language import Strategy, parse
from forven_core.text import digest, plain, words

MAX_NOTES = 1000
MAX_ENTRIES = 100  # of one feed
MAX_BLOCKS = 20  # of code, in one item
_MAX_REDIRECTS = 3
_SUFFIXES = (".md", ".txt", ".py", ".html", ".htm")
_FENCED = re.compile(r"^```[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)
_MAX_PROSE = 100_000
_MAX_PROPOSED = 100  # waiting for a person at once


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
    (content, kind, feed), source = _read_feed(url, config), _label(url)
    if feed.get("version"):
        return [_html(source, _entry(entry)) for entry in feed.entries[:MAX_ENTRIES]]
    if "html" not in kind and not kind.startswith("text/"):
        raise ForvenError(f"it is {kind or 'of no stated type'}, and not a feed, a page or text")
    return [_html(source, content) if "html" in kind else _text(source, content)]


def _read_feed(url: str, config: DiscoveryConfig) -> tuple[bytes, str, Any]:
    # Only cancellation bounds the whole exchange: httpx's timeouts start again with each byte.
    content, kind = asyncio.run(asyncio.wait_for(_download(url, config), config.timeout_seconds))
    # Given bytes or text, it would try them as a path. Only the entries' text is kept, so they need no cleaning.
    return (
        content,
        kind,
        feedparser.parse(io.BytesIO(content), sanitize_html=False, resolve_relative_uris=False),
    )


def feed_headlines(
    url: str, config: DiscoveryConfig, now: int, note: Callable[[str], None]
) -> list[Headline]:
    """A feed's titles, with their times of publication. Those with none, or one still to come, are left out."""
    try:
        with ThreadPoolExecutor(1) as pool:  # the caller may be inside an event loop, as in a notebook
            entries = pool.submit(_read_feed, url, config).result()[2].entries
    except (ForvenError, OSError, ValueError, httpx.HTTPError, httpx.InvalidURL) as error:
        cause = plain(str(error).rstrip(".") or type(error).__name__, 300)
        raise ForvenError(f"The feed {_label(url)} cannot be read: {cause}. Check its address.") from None
    found = []
    for entry in entries:
        if stamp := entry.get("published_parsed") or dict(entry).get("updated_parsed"):
            time = calendar.timegm(stamp)
            # A date alone does not say when in the day.
            has_clock = re.search(r"\d:\d", entry.get("published") or entry["updated"])
            if (time := time if has_clock else time + DAY_SECONDS) <= now:
                found.append(Headline(time, entry.get("title", "")))
    if not found:
        raise ForvenError(f"{_label(url)} has no dated entries. Give the address of an RSS or Atom feed.")
    if len(found) < len(entries):
        note(
            f"Left out {len(entries) - len(found):,} entries of {_label(url)} with no time, or one still to come."
        )
    return found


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


def discover(context: ResearchContext) -> Discovery:
    """One harvest, in the first slot that is free. It takes over any task that a crash left in that slot."""
    settings = context.settings.autonomous_discovery
    for number in range(1, settings.max_open_discovery_tasks + 1):
        with job_lock(context.store.home, f"harvest-{number}") as free:
            if not free:
                continue
            task = context.tasks.start(context.tasks.queue(Kind.DISCOVER, f"harvest-{number}")[0])
            items, problems = gather(context.store.home, settings)
            found = _unseen(context, items)
            with context.transaction():
                crucibles = [context.crucibles.get(id) for id in _admit(context, found)]
                summary = f"Items read: {len(items)}. New crucibles: {len(crucibles)}."
                context.tasks.finish(task, " ".join([summary, *problems]))
            return Discovery(
                created=True,
                task_id=task.id,
                mode=settings.mode,
                reason=summary,
                crucibles=crucibles,
                problems=problems,
            )
    reason = "A harvest is already under way. Wait, or raise max_open_discovery_tasks."
    return Discovery(created=False, mode=settings.mode, reason=reason)


def _idea_in(item: Item) -> Idea | None:
    """None if it neither holds a strategy nor speaks of any skill."""
    rule = next(filter(None, map(_strategy, item.blocks)), None)
    claim = plain(
        rule.hypothesis if rule and rule.source.strip() == item.text.strip() else item.text, _MAX_PROSE
    )
    if len(claim) > MAX_CLAIM_CHARACTERS:
        title, *sentences = re.split(r"(?<=[.!?]) ", claim)
        claim = plain(" ".join([title[:200], *filter(cued_skills, sentences)]))
    claim = claim.lstrip("# ")
    if rule:
        return Idea(claim=claim or f"The rule in {plain(item.source, 200)}.", rule=rule.source)
    return Idea(claim=claim) if cued_skills(claim) else None


def _unseen(context: ResearchContext, items: Sequence[Item]) -> list[tuple[Item, Idea]]:
    new = (item for item in items if not context.crucibles.is_harvested(_digest(item)))
    return [(item, idea) for item in new if (idea := _idea_in(item))]


def _admit(context: ResearchContext, found: Sequence[tuple[Item, Idea]]) -> list[str]:
    """The ids of the new crucibles. What is over the limit is left for the next harvest."""
    settings, ids = context.settings.autonomous_discovery, list[str]()
    status = CrucibleStatus.ACTIVE if settings.mode == "autonomous" else CrucibleStatus.PROPOSED
    with context.transaction():
        for item, idea in found:
            if (
                len(ids) == settings.max_crucibles
                or context.crucibles.count(CrucibleStatus.PROPOSED) >= _MAX_PROPOSED
            ):
                break
            context.crucibles.mark_harvested(_digest(item))
            source = plain(item.source, 500)
            crucible, new = context.crucibles.add(idea, Origin.HARVEST, source, refined=False, status=status)
            if new:
                ids.append(crucible.id)
            if new and status is CrucibleStatus.PROPOSED:
                details = {"claim": idea.claim, "source": source, "rule": idea.rule}
                context.store.approvals.request(
                    ApprovalKind.CRUCIBLE, crucible.id, f"Harvested from {source}.", details
                )
    return ids


def _digest(item: Item) -> str:
    return digest(words(item.text), item.blocks)


def _strategy(text: str) -> Strategy | None:
    try:
        return parse(text)
    except StrategyError:
        return None
