"""An agent's process. It imports nothing that trading does not need."""

import os
import pickle
import sys
from typing import Any

import ray

from swarm.crew import InProcessCrew
from swarm.feed import Feed
from swarm.steps import Job

# A new process asks for the stored state, so a job whose actor died can simply be sent again.
_OPTIONS: dict[str, Any] = {
    "num_cpus": 0,
    "max_restarts": -1,
    "max_task_retries": 3,
    "enable_task_events": False,  # Ray would otherwise record every step of every agent
}


@ray.remote(**_OPTIONS)
class AgentActor:
    """It takes and gives plain pickles, which cost a fraction of what Ray's own serialising does."""

    def __init__(self) -> None:
        # Ray's serialiser loads these if it can, for types that no agent meets. They are a fifth of its memory.
        for name in ("pyarrow", "starlette"):
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
        self._crew = InProcessCrew()

    def work(self, call: bytes, *histories: Feed) -> bytes:
        """`call` has the agents that live here, their jobs and the short feeds. A job's feed is an index."""
        agent_ids, jobs, short = pickle.loads(call)
        feeds = [*map(pickle.loads, short), *histories]
        self._crew.muster(agent_ids)
        return pickle.dumps(self._crew.work([Job._make((*job, feeds[at])) for *job, at in jobs]))

    def pid(self) -> int:
        return os.getpid()
