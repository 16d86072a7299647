"""Turns harvested text into crucibles. The text is only ever matched against cues, stored and quoted."""

import re
from collections.abc import Sequence

from daemon.research.crucibles import MAX_CLAIM_CHARACTERS, Idea, Origin, Status, digest, plain, words
from daemon.research.ideas import cued_skills
from daemon.research.notebook import Notebook
from daemon.research.results import Discovery
from daemon.research.sources import Item, gather
from daemon.research.tasks import Kind
from daemon.research.turns import turn
from forven_core.errors import StrategyError
from forven_core.store import ApprovalKind
from forven_core.strategies.language import Strategy, parse

_MAX_PROSE = 100_000
_MAX_PROPOSED = 100  # waiting for a person at once


def discover(notebook: Notebook) -> Discovery:
    """One harvest, in the first slot that is free. It takes over any task that a crash left in that slot."""
    settings = notebook.settings.autonomous_discovery
    for number in range(1, settings.max_open_discovery_tasks + 1):
        with turn(notebook.store.home, f"harvest-{number}") as free:
            if not free:
                continue
            task = notebook.tasks.start(notebook.tasks.queue(Kind.DISCOVER, f"harvest-{number}")[0])
            items, problems = gather(notebook.store.home, settings)
            found = _unseen(notebook, items)
            with notebook.transaction():
                crucibles = [notebook.crucibles.get(id) for id in _admit(notebook, found)]
                summary = f"Items read: {len(items)}. New crucibles: {len(crucibles)}."
                notebook.tasks.finish(task, " ".join([summary, *problems]))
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


def _unseen(notebook: Notebook, items: Sequence[Item]) -> list[tuple[Item, Idea]]:
    database = notebook.store.database
    new = (
        item for item in items if not database.row("SELECT 1 FROM harvested WHERE digest = ?", _digest(item))
    )
    return [(item, idea) for item in new if (idea := _idea_in(item))]


def _admit(notebook: Notebook, found: Sequence[tuple[Item, Idea]]) -> list[str]:
    """The ids of the new crucibles. What is over the limit is left for the next harvest."""
    settings, ids = notebook.settings.autonomous_discovery, list[str]()
    status = Status.ACTIVE if settings.mode == "autonomous" else Status.PROPOSED
    with notebook.transaction():
        for item, idea in found:
            if (
                len(ids) == settings.max_crucibles
                or notebook.crucibles.count(Status.PROPOSED) >= _MAX_PROPOSED
            ):
                break
            notebook.store.database.write("INSERT OR IGNORE INTO harvested VALUES (?)", _digest(item))
            source = plain(item.source, 500)
            crucible, new = notebook.crucibles.add(idea, Origin.HARVEST, source, refined=False, status=status)
            if new:
                ids.append(crucible.id)
            if new and status is Status.PROPOSED:
                details = {"claim": idea.claim, "source": source, "rule": idea.rule}
                notebook.store.approvals.request(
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
