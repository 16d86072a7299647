"""Turns harvested text into crucibles. The text is only ever matched against cues, stored and quoted."""

import re
from collections.abc import Sequence

from daemon.research.context import ResearchContext
from daemon.research.ideas import cued_skills
from daemon.research.jobs import job_lock
from daemon.research.results import Discovery
from daemon.research.sources import Item, gather
from forven_core.errors import StrategyError
from forven_core.store import ApprovalKind
from forven_core.store.crucibles import MAX_CLAIM_CHARACTERS, CrucibleStatus, Idea, Origin
from forven_core.store.research import Kind
from forven_core.strategies.language import Strategy, parse
from forven_core.text import digest, plain, words

_MAX_PROSE = 100_000
_MAX_PROPOSED = 100  # waiting for a person at once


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
