"""One process for each agent. It imports nothing that trading does not need."""

import os
from typing import Any

import ray

from swarm.agent import Agent

# An assignment carries the stored state, so one whose actor died can simply be sent again.
_OPTIONS: dict[str, Any] = {
    "num_cpus": 0,
    "max_restarts": -1,
    "max_task_retries": 3,
    "enable_task_events": False,  # Ray would otherwise record every step of every agent
}


@ray.remote(**_OPTIONS)
class AgentActor(Agent):
    def pid(self) -> int:
        return os.getpid()
