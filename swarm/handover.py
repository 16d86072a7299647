"""What each agent's process already holds, so that it is sent only what is new."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from forven_core.errors import ForvenError
from swarm.books import Books
from swarm.crew import Crew
from swarm.feed import Ends, Feed, Reach
from swarm.rules import Rule
from swarm.steps import Assignment, Job, Origin, Step


class Task(NamedTuple):
    assignment: Assignment
    rule: Rule
    born: int


class Handover:
    """A process that is new, or out of step with the store, is sent its stored state and all of the history.

    So is one whose history has changed, since its indicators would otherwise differ from its backtest's.
    """

    def __init__(self, crew: Crew, books: Books) -> None:
        self._crew, self._books = crew, books
        self._held: dict[str, tuple[int, Ends]] = {}  # a revision, and how far its inputs went
        self._sent: dict[str, Ends] = {}

    def work(self, tasks: Sequence[Task], feed: Feed) -> dict[str, Step | ForvenError]:
        """Say which steps were `stored` afterwards."""
        whole = cache(feed.within)
        ends = cache(lambda reach: whole(reach).ends())
        news = cache(lambda reach, held: whole(reach).after(held))

        def job(task: Task, revision: int) -> Job:
            assignment, (strategy, costs), name = task.assignment, task.rule, task.assignment.agent_id
            reach = Reach.of(assignment.entry_scales, strategy)
            held, self._sent[name] = self._held.pop(name, None), ends(reach)
            if held and held[0] == revision and (added := news(reach, held[1])):
                return Job(assignment, revision, None, added)
            revision, state = self._books.state(name)
            return Job(assignment, revision, Origin(strategy.source, costs, task.born, state), whole(reach))

        revisions, done = self._books.revisions(), {}
        waiting = {task.assignment.agent_id: task for task in tasks}
        while waiting:  # twice at most, since a job with an origin is always answered
            jobs = [job(task, revisions.get(name, 0)) for name, task in waiting.items()]
            for name, outcome in zip(list(waiting), self._crew.work(jobs), strict=True):
                if outcome is not None:
                    done[name] = outcome
                    del waiting[name]
        return done

    def stored(self, outcomes: Mapping[str, Step | ForvenError]) -> None:
        for name, step in outcomes.items():
            ends = self._sent.pop(name)
            if isinstance(step, Step):
                self._held[name] = step.revision + 1, ends

    def keep(self, agent_ids: Collection[str]) -> None:
        """Runs these agents, and no others."""
        self._crew.muster(agent_ids)
        for name in self._held.keys() - agent_ids:
            del self._held[name]
